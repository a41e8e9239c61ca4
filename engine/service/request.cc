#include "engine/service/request.h"

#include "engine/system/status.h"

namespace rxhash::service {

void Result::SetHash(const randomx::Algorithm& algorithm, std::optional<ByteSpan> input, const Hash256& computed) {
  hash = computed;
  if (input) commitment = randomx::Commitment(*input, hash);
  if (!input && algorithm.proves_by_commitment) return;
  reached_difficulty = monero::ReachedDifficulty(randomx::ProofValue(algorithm, input.value_or(ByteSpan()), hash));
}

scheduler::ItemResult Results::Outcome(size_t index) const {
  const Entry& entry = (*entries_)[index];
  return entry.status.ok() ? computed_[entry.place_in_job] : scheduler::ItemResult{.status = entry.status};
}

Result Results::operator[](size_t index) const {
  const Entry& entry = (*entries_)[index];
  Result result{Outcome(index)};
  result.block = entry.block.get();
  if (result.has_hash()) {
    result.SetHash(*entry.algorithm, entry.input ? std::optional(AsBytes(*entry.input)) : std::nullopt, result.hash);
  }
  return result;
}

void Request::Add(const absl::StatusOr<GivenItem>& given) {
  Results::Entry& entry = entries_->emplace_back();
  const auto item = given.ok() ? CheckItem(*given, asked_, limits_, entry.block) : given.status();
  entry.status = item.status();
  first_failure_.Update(entry.status);
  if (!item.ok()) return;
  entry.place_in_job = job_.size();
  entry.algorithm = item->algorithm;
  if (with_commitments_ || (asked_ == Asked::kVerdicts && item->algorithm->proves_by_commitment)) {
    entry.input = AsText(item->input);
  }
  job_.push_back(*item);
}

absl::StatusOr<scheduler::Handle> Request::Submit(scheduler::Engine& engine, const scheduler::JobOptions& options,
                                                  Done<Results> done) const {
  auto answer = [entries = entries_, done = std::move(done)](scheduler::JobResult computed) {
    if (!computed.ok()) return done(computed.status());
    Results results;
    results.entries_ = entries;
    results.computed_ = *std::move(computed);
    done(std::move(results));
  };
  if (!job_.empty()) return engine.Submit(job_, options, std::move(answer));
  answer(std::vector<scheduler::ItemResult>());
  return scheduler::Handle();
}

absl::StatusOr<NonceSearch> NonceSearch::Start(scheduler::Engine& engine, const scheduler::NonceRange& range,
                                               const scheduler::JobOptions& options, bool with_commitments) {
  NonceSearch search;
  RXHASH_ASSIGN_OR_RETURN(search.stream_, engine.HashNonces(range, options));
  search.range_ = range;
  if (with_commitments || range.algorithm->proves_by_commitment) {
    search.input_.assign(range.blob.begin(), range.blob.end());
  }
  return search;
}

Result NonceSearch::ResultOf(const scheduler::NonceMatch& match) {
  if (!input_.empty()) StoreBytes(&input_[range_.nonce_offset], match.nonce);
  Result result;
  result.SetHash(*range_.algorithm, input_.empty() ? std::nullopt : std::optional<ByteSpan>(input_), match.hash);
  if (range_.target.is_given()) result.verdict = scheduler::Verdict::kValid;
  return result;
}

}  // namespace rxhash::service
