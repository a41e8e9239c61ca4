// The time that one call takes.
#include "client/bench/load.h"
#include "engine/system/status.h"

namespace rxhash::bench {

absl::StatusOr<Times> MeasureLatency(const Subject& subject, int64_t batch_size, int64_t run_count) {
  RXHASH_ASSIGN_OR_RETURN(v1::HashRequest request, RequestFor(subject));
  RXHASH_RETURN_IF_ERROR(PrepareEverywhere(subject.client, request));
  std::vector<double> seconds;
  ExecutionTally tally;
  uint64_t seed = 0;
  for (int64_t run = 0; run <= run_count; ++run) {
    request.clear_items();
    while (request.items_size() < batch_size) request.add_items()->set_input(SyntheticBlob(++seed));
    const Time start = Clock::Steady().Now();
    RXHASH_ASSIGN_OR_RETURN(const v1::HashResponse response, subject.client.Hash(request));
    if (run == 0) continue;  // The warm-up.
    seconds.push_back(SecondsSince(start));
    for (const v1::HashResult& result : response.results()) RXHASH_RETURN_IF_ERROR(tally.Add(result));
  }
  return Times{seconds, request.routing().mode(), tally.ToString()};
}

absl::StatusOr<Times> MeasureNewKey(const Subject& subject, int64_t run_count) {
  RXHASH_ASSIGN_OR_RETURN(v1::HashRequest request, RequestFor(subject));
  Times times{.mode = request.routing().mode()};
  for (int64_t run = 0; run < run_count; ++run) {
    request.set_key(FreshKey());
    const Time start = Clock::Steady().Now();
    RXHASH_RETURN_IF_ERROR(PrepareEverywhere(subject.client, request));
    times.seconds.push_back(SecondsSince(start));
  }
  return times;
}

}  // namespace rxhash::bench
