#include "server/api/jobs.h"

#include "absl/strings/str_cat.h"
#include "engine/monero/block.h"
#include "server/api/convert.h"
#include "server/api/errors.h"
#include "server/api/validate.h"
#include "server/base/text.h"

namespace rxhash::server {
namespace {

std::string Stored(ByteSpan bytes) { return std::string(AsText(bytes)); }

std::string_view Inherited(std::string_view own, std::string_view fallback) { return own.empty() ? fallback : own; }

absl::StatusOr<monero::Target> OrInherited(const absl::StatusOr<monero::Target>& own,
                                           const absl::StatusOr<monero::Target>& fallback) {
  return own.ok() && !own->is_given() ? fallback : own;
}

// An item with its algorithm and key. They come from `own`, or else from `fallback`.
template <typename Own, typename Fallback>
absl::StatusOr<scheduler::Item> KeyedItem(const Own& own, const Fallback& fallback, const Limits& limits) {
  const auto algorithm = AlgorithmNamed(Inherited(own.algorithm(), fallback.algorithm()));
  if (!algorithm.ok()) return algorithm.status();
  if (!own.has_key() && !fallback.has_key()) return Refuse(v1::ERROR_REASON_KEY_MISSING, "no key is given");
  const std::string& key = own.has_key() ? own.key() : fallback.key();
  if (absl::Status status = CheckKey(key, limits); !status.ok()) return status;
  return scheduler::Item{.algorithm = *algorithm, .key = AsBytes(key)};
}

absl::Status SetInput(const std::string& input, const Limits& limits, scheduler::Item& item) {
  item.input = AsBytes(input);
  return CheckInput(input, limits);
}

// Makes the hashing blob, which `result` owns, the item's input.
absl::Status SetBlock(const std::string& blob, bool algorithm_named, const Limits& limits, scheduler::Item& item,
                      v1::VerifyResult& result) {
  const absl::StatusOr<monero::Block> block = service::ReadBlock(blob, limits);
  if (!block.ok()) return block.status();
  v1::BlockInfo& info = *result.mutable_block();
  info.set_id(Stored(block->id));
  info.set_height(block->height);
  info.set_previous_id(Stored(block->previous_id));
  info.set_major_version(block->major_version);
  info.set_hashing_blob(Stored(block->hashing_blob));
  info.set_nonce_offset(block->nonce_offset);
  if (const auto own = monero::AlgorithmForVersion(block->major_version); own.ok()) {
    info.set_algorithm(std::string((*own)->name));
  }

  const auto algorithm = service::AlgorithmOf(*block, algorithm_named ? item.algorithm : nullptr);
  if (!algorithm.ok()) return algorithm.status();
  item.algorithm = *algorithm;
  item.input = AsBytes(info.hashing_blob());
  return absl::OkStatus();
}

class HashItems {
 public:
  HashItems(const v1::HashRequest& request, const Limits& limits) : request_(request), limits_(limits) {}

  absl::StatusOr<scheduler::Item> Read(const v1::HashItem& given, v1::HashResult& /*result*/) const {
    absl::StatusOr<scheduler::Item> item = KeyedItem(given, request_, limits_);
    if (!item.ok()) return item;
    if (absl::Status status = SetInput(given.input(), limits_, *item); !status.ok()) return status;
    return item;
  }

  bool NeedsCommitment(const scheduler::Item& /*item*/) const { return request_.include_commitments(); }

 private:
  const v1::HashRequest& request_;
  const Limits& limits_;
};

class VerifyItems {
 public:
  VerifyItems(const v1::VerifyRequest& request, const Limits& limits) : request_(request), limits_(limits) {}

  absl::StatusOr<scheduler::Item> Read(const v1::VerifyItem& given, v1::VerifyResult& result) const {
    absl::StatusOr<scheduler::Item> item = KeyedItem(given, request_, limits_);
    if (!item.ok()) return item;
    if (absl::Status status = SetTargets(given, *item); !status.ok()) return status;
    if (absl::Status status = SetProof(given, *item, result); !status.ok()) return status;
    return item;
  }

  static bool NeedsCommitment(const scheduler::Item& item) { return item.algorithm->proves_by_commitment; }

 private:
  absl::Status SetTargets(const v1::VerifyItem& given, scheduler::Item& item) const {
    const auto target = OrInherited(OptionalTarget(given.difficulty(), given.target()), target_);
    if (!target.ok()) return target.status();
    if (!target->is_given()) return Refuse(v1::ERROR_REASON_INVALID_DIFFICULTY, "no difficulty is given");
    const auto block_target =
        OrInherited(OptionalTarget(given.block_difficulty(), given.block_target(), "block "), block_target_);
    if (!block_target.ok()) return block_target.status();
    item.target = *target;
    item.block_target = *block_target;

    const std::string& claim = given.claimed_hash();
    if (claim.empty()) return absl::OkStatus();
    if (claim.size() != sizeof(Hash256)) {
      return Refuse(v1::ERROR_REASON_INVALID_CLAIMED_HASH,
                    absl::StrCat("the claimed hash has ", claim.size(), " bytes, not 32"));
    }
    item.claimed_hash = LoadBytes<Hash256>(claim.data());
    return absl::OkStatus();
  }

  absl::Status SetProof(const v1::VerifyItem& given, scheduler::Item& item, v1::VerifyResult& result) const {
    if (given.has_input()) return SetInput(given.input(), limits_, item);
    if (!given.has_block()) return Refuse(v1::ERROR_REASON_INPUT_MISSING, "neither an input nor a block is given");
    const bool algorithm_named = !Inherited(given.algorithm(), request_.algorithm()).empty();
    return SetBlock(given.block(), algorithm_named, limits_, item, result);
  }

  const v1::VerifyRequest& request_;
  const Limits& limits_;
  const absl::StatusOr<monero::Target> target_ = OptionalTarget(request_.difficulty(), request_.target());
  const absl::StatusOr<monero::Target> block_target_ =
      OptionalTarget(request_.block_difficulty(), request_.block_target(), "block ");
};

// Where an item's result goes, and what is needed of the item to write it.
struct Gap {
  int index;
  const randomx::Algorithm* algorithm;
  std::optional<std::string> input;  // Kept only to compute a commitment.
};

template <typename Result>
void FillHash(const scheduler::ItemResult& computed, const Gap& gap, Result& result) {
  result.set_hash(Stored(computed.hash));
  if (gap.input) result.set_commitment(Stored(randomx::Commitment(AsBytes(*gap.input), computed.hash)));
  FillExecution(computed.execution, *result.mutable_execution());
}

void FillResult(const scheduler::ItemResult& computed, const Gap& gap, v1::HashResult& result) {
  FillHash(computed, gap, result);
}

void FillResult(const scheduler::ItemResult& computed, const Gap& gap, v1::VerifyResult& result) {
  constexpr std::array kVerdicts = {v1::VERDICT_UNSPECIFIED, v1::VERDICT_VALID, v1::VERDICT_LOW_DIFFICULTY,
                                    v1::VERDICT_HASH_MISMATCH};
  result.set_verdict(kVerdicts[static_cast<size_t>(computed.verdict)]);
  if (!computed.has_hash()) return;
  FillHash(computed, gap, result);
  const Hash256 proof =
      randomx::ProofValue(*gap.algorithm, gap.input ? AsBytes(*gap.input) : ByteSpan(), computed.hash);
  result.set_reached_difficulty(monero::FormatDifficulty(monero::ReachedDifficulty(proof)));
  result.set_meets_block_difficulty(computed.meets_block_difficulty);
  result.set_rechecked(computed.rechecked);
}

// A response whose well-formed items are with the engine.
template <typename Response>
struct Draft {
  void Fail(int index, const absl::Status& status) {
    FillError(status, *response.mutable_results(index)->mutable_error());
    context.ReportItemError(status);
  }

  Response Complete(std::span<const scheduler::ItemResult> results) {
    for (size_t i = 0; i < results.size(); ++i) {
      if (results[i].status.ok()) {
        FillResult(results[i], gaps[i], *response.mutable_results(gaps[i].index));
      } else {
        Fail(gaps[i].index, results[i].status);
      }
    }
    return std::move(response);
  }

  const Context& context;
  Response response{};
  std::vector<Gap> gaps;
};

template <typename Response>
scheduler::Handle HandleOrFail(const absl::StatusOr<scheduler::Handle>& handle, const Done<Response>& done) {
  if (handle.ok()) return *handle;
  done(handle.status());
  return {};
}

template <typename Items, typename Request, typename Response>
absl::StatusOr<scheduler::Handle> SubmitItems(const Context& context, const Request& request,
                                              scheduler::JobOptions& options, const Done<Response>& done) {
  if (absl::Status status = ApplyRouting(request.routing(), options); !status.ok()) return status;
  const Items reader(request, context.options.limits);
  const auto draft = std::make_shared<Draft<Response>>(Draft<Response>{context});
  std::vector<scheduler::Item> items;
  items.reserve(request.items_size());
  for (int i = 0; i < request.items_size(); ++i) {
    const absl::StatusOr<scheduler::Item> item = reader.Read(request.items(i), *draft->response.add_results());
    if (!item.ok()) {
      draft->Fail(i, item.status());
      continue;
    }
    items.push_back(*item);
    draft->gaps.push_back(
        {i, item->algorithm, reader.NeedsCommitment(*item) ? std::optional(Stored(item->input)) : std::nullopt});
  }
  if (items.empty()) {
    done(draft->Complete({}));
    return scheduler::Handle();
  }
  return context.engine->Submit(items, options, [draft, done](scheduler::JobResult results) {
    results.ok() ? done(draft->Complete(*results)) : done(results.status());
  });
}

// A pool that asks for a few hashes compares them with its miners' claims, and bans on a difference. The server cannot
// know which hash that will be, so it cannot recheck it as it does a verdict. Fast mode is left out because the CPU may
// have no room for a dataset.
bool AsksForShares(const v1::HashRequest& request) {
  return static_cast<size_t>(request.items_size()) <= scheduler::kInteractiveItemCount &&
         request.routing().priority() != v1::PRIORITY_BULK && request.routing().mode() != v1::MODE_FAST;
}

absl::StatusOr<scheduler::Handle> SubmitKey(const Context& context, const v1::PrepareKeyRequest& request,
                                            scheduler::JobOptions& options, const Done<v1::PrepareKeyResponse>& done) {
  const absl::StatusOr<scheduler::Item> item = KeyedItem(request, request, context.options.limits);
  if (!item.ok()) return item.status();
  v1::Routing routing;
  routing.set_mode(request.mode());
  routing.set_device_kind(request.device_kind());
  if (absl::Status status = ApplyRouting(routing, options); !status.ok()) return status;

  scheduler::KeyRequest key{keys::KeyId(*item->algorithm, item->key), options.mode, options.device, request.pin()};
  key.client = options.client;
  if (request.has_pin_duration()) {
    const double seconds =
        static_cast<double>(request.pin_duration().seconds()) + 1e-9 * request.pin_duration().nanos();
    const absl::StatusOr<Duration> pin_time = service::PinTime(request.pin(), seconds);
    if (!pin_time.ok()) return pin_time.status();
    key.pin_time = *pin_time;
  }
  const auto answer = [done](const absl::StatusOr<keys::KeyInfo>& info) {
    if (!info.ok()) return done(info.status());
    v1::PrepareKeyResponse response;
    FillKey(*info, *response.mutable_key());
    done(std::move(response));
  };
  if (request.wait()) return context.engine->PrepareKeyAndWait(key, options.deadline, answer);
  answer(context.engine->PrepareKey(key));
  return scheduler::Handle();
}

absl::StatusOr<scheduler::NonceRange> ReadNonceRange(const v1::HashNoncesRequest& request, const Limits& limits) {
  absl::StatusOr<scheduler::Item> item = KeyedItem(request, request, limits);
  if (!item.ok()) return item.status();
  if (absl::Status status = SetInput(request.input(), limits, *item); !status.ok()) return status;
  const absl::StatusOr<monero::Target> target = OptionalTarget(request.difficulty(), request.target());
  if (!target.ok()) return target.status();
  item->target = *target;
  const auto offset = request.has_nonce_offset() ? std::optional<int64_t>(request.nonce_offset()) : std::nullopt;
  return service::NonceRangeOf(*item, offset, request.first_nonce(), request.nonce_count());
}

}  // namespace

scheduler::Handle Submit(const Context& context, const v1::HashRequest& request, scheduler::JobOptions options,
                         const Done<v1::HashResponse>& done) {
  if (AsksForShares(request)) options.device = DeviceKind::kCpu;  // Unless the request's routing names a device.
  return HandleOrFail(SubmitItems<HashItems>(context, request, options, done), done);
}

scheduler::Handle Submit(const Context& context, const v1::VerifyRequest& request, scheduler::JobOptions options,
                         const Done<v1::VerifyResponse>& done) {
  return HandleOrFail(SubmitItems<VerifyItems>(context, request, options, done), done);
}

scheduler::Handle Submit(const Context& context, const v1::PrepareKeyRequest& request, scheduler::JobOptions options,
                         const Done<v1::PrepareKeyResponse>& done) {
  return HandleOrFail(SubmitKey(context, request, options, done), done);
}

scheduler::Handle SubmitOne(const Context& context, const absl::StatusOr<v1::HashRequest>& request,
                            scheduler::JobOptions options, const Done<std::string>& done) {
  if (!request.ok()) return HandleOrFail(request.status(), done);
  options.device = DeviceKind::kCpu;
  return Submit(context, *request, std::move(options), [done](const absl::StatusOr<v1::HashResponse>& response) {
    if (!response.ok()) return done(response.status());
    const v1::HashResult& result = response->results(0);
    result.has_error() ? done(Refuse(result.error().reason(), result.error().message())) : done(result.hash());
  });
}

absl::StatusOr<v1::ReleaseKeyResponse> ReleaseKey(const Context& context, const v1::ReleaseKeyRequest& request) {
  const absl::StatusOr<scheduler::Item> item = KeyedItem(request, request, context.options.limits);
  if (!item.ok()) return item.status();
  v1::ReleaseKeyResponse response;
  response.set_found(context.engine->ReleaseKey(keys::KeyId(*item->algorithm, item->key)));
  return response;
}

absl::StatusOr<NonceJob> NonceJob::Start(const Context& context, const v1::HashNoncesRequest& request,
                                         scheduler::JobOptions options) {
  const absl::StatusOr<scheduler::NonceRange> range = ReadNonceRange(request, context.options.limits);
  if (!range.ok()) return range.status();
  if (absl::Status status = ApplyRouting(request.routing(), options); !status.ok()) return status;
  auto stream = context.engine->HashNonces(*range, options);
  if (!stream.ok()) return stream.status();
  NonceJob job;
  job.range_ = *range;
  job.with_commitments_ = request.include_commitments() || range->algorithm->proves_by_commitment;
  job.stream_ = *std::move(stream);
  return job;
}

v1::HashNoncesResponse NonceJob::Report(const scheduler::NonceChunk& chunk) const {
  v1::HashNoncesResponse response;
  response.set_next_nonce(int64_t{chunk.first_nonce} + chunk.count);
  for (const auto& [execution, count] : chunk.hash_counts) FillExecution(execution, *response.add_executions());
  std::vector<uint8_t> input(range_.blob.begin(), range_.blob.end());
  for (const auto& [nonce, hash] : chunk.matches) {
    StoreBytes(&input[range_.nonce_offset], nonce);
    v1::NonceResult& result = *response.add_results();
    result.set_nonce(nonce);
    result.set_hash(Stored(hash));
    if (with_commitments_) result.set_commitment(Stored(randomx::Commitment(input, hash)));
    if (!range_.target.is_given()) continue;
    const Hash256 proof = randomx::ProofValue(*range_.algorithm, input, hash);
    result.set_reached_difficulty(monero::FormatDifficulty(monero::ReachedDifficulty(proof)));
  }
  return response;
}

}  // namespace rxhash::server
