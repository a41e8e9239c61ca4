// The items that a caller asks about together, and their results.
#pragma once

#include "engine/scheduler/engine.h"
#include "engine/service/items.h"

namespace rxhash::service {

// Called once, on any thread, and possibly before the call that took it returns. It must not block.
template <typename T>
using Done = std::function<void(absl::StatusOr<T>)>;

// What the scheduler found for an item, and what follows from its hash.
struct Result : scheduler::ItemResult {
  // `input` is needed only for a commitment.
  void SetHash(const randomx::Algorithm& algorithm, std::optional<ByteSpan> input, const Hash256& computed);

  std::optional<Hash256> commitment;      // If it was asked for, or is the proof that was judged.
  monero::Difficulty reached_difficulty;  // Zero without a hash, or without the commitment that is the proof.
  const monero::Block* block = nullptr;   // Of a whole block that could be parsed. It lives as long as the Results.
};

// One result for each item of a request, in order. Each is worked out as it is read, on the reader's thread.
class Results {
 public:
  size_t size() const { return entries_->size(); }
  Result operator[](size_t index) const;

  // The part of a result that takes no working out.
  scheduler::ItemResult Outcome(size_t index) const;

 private:
  friend class Request;

  // What is kept of an item while the scheduler has it.
  struct Entry {
    absl::Status status;  // If not OK, it broke a rule and is not in the job.
    size_t place_in_job = 0;
    const randomx::Algorithm* algorithm = nullptr;
    std::unique_ptr<monero::Block> block;
    std::optional<std::string> input;  // Only to compute a commitment.
  };

  std::shared_ptr<const std::vector<Entry>> entries_;
  std::vector<scheduler::ItemResult> computed_;
};

class Request {
 public:
  Request(Asked asked, const ItemLimits& limits, bool with_commitments = false)
      : asked_(asked), limits_(limits), with_commitments_(with_commitments) {}

  // Checks an item, whose bytes must last until Submit returns. One that breaks a rule, or that its protocol could not
  // read, gets that error as its result, and the others go on.
  void Add(const absl::StatusOr<GivenItem>& given);

  // The error of the first such item.
  const absl::Status& first_failure() const { return first_failure_; }

  // Queues the sound items as one job. If the job is refused, `done` is not called, and Submit may be tried again.
  absl::StatusOr<scheduler::Handle> Submit(scheduler::Engine& engine, const scheduler::JobOptions& options,
                                           Done<Results> done) const;

 private:
  const Asked asked_;
  const ItemLimits limits_;
  const bool with_commitments_;
  const std::shared_ptr<std::vector<Results::Entry>> entries_ = std::make_shared<std::vector<Results::Entry>>();
  std::vector<scheduler::Item> job_;
  absl::Status first_failure_;
};

// A range of nonces that the scheduler is hashing. Dropping it cancels the rest.
class NonceSearch {
 public:
  // `range` comes from CheckRange.
  static absl::StatusOr<NonceSearch> Start(scheduler::Engine& engine, const scheduler::NonceRange& range,
                                           const scheduler::JobOptions& options, bool with_commitments);

  scheduler::NonceStream& stream() const { return *stream_; }

  // For a match in one of the stream's chunks. It has a verdict if the range has a target, and no execution.
  Result ResultOf(const scheduler::NonceMatch& match);

 private:
  scheduler::NonceRange range_;  // Its key and blob are not used after Start.
  std::vector<uint8_t> input_;   // Empty unless commitments are computed.
  std::shared_ptr<scheduler::NonceStream> stream_;
};

}  // namespace rxhash::service
