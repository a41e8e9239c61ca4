// The memory and time that `rxhash verify --summary-by` takes for each share, with made-up hashes in place of RandomX.
//
//   summary_bench [ROWS]
#include <sys/resource.h>

#include <cstdio>
#include <ctime>
#include <random>

#include "absl/strings/numbers.h"
#include "client/tables/summary.h"

namespace {

double PeakBytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return 1024.0 * static_cast<double>(usage.ru_maxrss);
}

}  // namespace

int main(int argc, char** argv) {
  constexpr int64_t kMinerCount = 10'000;
  constexpr int64_t kRowsPerRepeat = 1000;
  int64_t row_count = 10'000'000;
  if (argc > 1 && (!absl::SimpleAtoi(argv[1], &row_count) || row_count < 1)) return 2;

  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed): runs are to be compared.
  rxhash::tables::Judgement share{.hashes = {{}}, .work = {{100'000}}};
  share.result.set_verdict(rxhash::v1::VERDICT_VALID);
  const double bytes_before = PeakBytes();
  rxhash::tables::Summary summary;
  for (int64_t row = 1; row <= row_count; ++row) {
    const std::array<uint64_t, 4> words = {random(), random(), random(), random() >> 17};
    if (row % kRowsPerRepeat != 0) share.hashes[0] = rxhash::LoadBytes<rxhash::Hash256>(words.data());
    summary.Add("miner-" + std::to_string(random() % kMinerCount), share);
  }
  int64_t repeat_count = 0;
  for (const auto& [miner, tally] : summary.WorstFirst()) repeat_count += tally.repeated;

  const double bytes = PeakBytes() - bytes_before;
  std::printf("%ld rows, %ld repeats: %.0f MiB at the peak, %.1f bytes a row, %.1f s of processor time\n", row_count,
              repeat_count, bytes / (1 << 20), bytes / static_cast<double>(row_count),
              static_cast<double>(std::clock()) / CLOCKS_PER_SEC);
  return repeat_count == row_count / kRowsPerRepeat ? 0 : 1;
}
