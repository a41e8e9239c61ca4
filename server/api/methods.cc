#include "server/api/methods.h"

#include "absl/strings/str_cat.h"
#include "engine/system/status.h"
#include "server/api/info.h"

namespace rxhash::server {
namespace {

std::string Stored(ByteSpan bytes) { return std::string(AsText(bytes)); }

// The algorithm and the key of a message, or else those of its request.
template <typename Message>
service::GivenItem KeyOf(const Message& message, const service::GivenItem& shared = {}) {
  return {.algorithm = message.algorithm().empty() ? shared.algorithm : message.algorithm(),
          .key = message.has_key() ? message.key() : shared.key};
}

// The same with the targets.
template <typename Message>
service::GivenItem GoalOf(const Message& message, const service::GivenItem& shared = {}) {
  service::GivenItem item = KeyOf(message, shared);
  item.target = message.difficulty().empty() && message.target().empty()
                    ? shared.target
                    : service::ReadTarget(message.difficulty(), message.target());
  item.block_target = message.block_difficulty().empty() && message.block_target().empty()
                          ? shared.block_target
                          : service::ReadTarget(message.block_difficulty(), message.block_target(), "block ");
  return item;
}

void FillExecution(const scheduler::Execution& execution, v1::Execution& message) {
  message.set_device(execution.device->name);
  message.set_mode(ModeMessage(execution.mode));
  if (execution.mode == Mode::kLight) message.set_mode_reason(std::string(Name(execution.reason)));
}

template <typename Message>
void FillHash(const service::Result& result, Message& message) {
  if (!result.status.ok()) *message.mutable_error() = ErrorMessage(result.status);
  if (!result.has_hash()) return;
  message.set_hash(Stored(result.hash));
  if (result.commitment) message.set_commitment(Stored(*result.commitment));
  FillExecution(result.execution, *message.mutable_execution());
}

void FillBlock(const monero::Block& block, v1::BlockInfo& message) {
  message.set_id(Stored(block.id));
  message.set_height(block.height);
  message.set_previous_id(Stored(block.previous_id));
  message.set_major_version(block.major_version);
  message.set_hashing_blob(Stored(block.hashing_blob));
  message.set_nonce_offset(block.nonce_offset);
  if (const auto own = monero::AlgorithmForVersion(block.major_version); own.ok()) {
    message.set_algorithm(std::string((*own)->name));
  }
}

void FillVerdict(const service::Result& result, v1::VerifyResult& message) {
  static_assert(static_cast<int>(scheduler::Verdict::kHashMismatch) == v1::VERDICT_HASH_MISMATCH);
  FillHash(result, message);
  message.set_verdict(static_cast<v1::Verdict>(result.verdict));
  if (result.has_hash()) message.set_reached_difficulty(monero::FormatDifficulty(result.reached_difficulty));
  message.set_meets_block_difficulty(result.meets_block_difficulty);
  message.set_rechecked(result.rechecked);
  if (result.block != nullptr) FillBlock(*result.block, *message.mutable_block());
}

// Gives `done` a response in which `fill` has written each result.
template <typename Response, typename Fill>
Done<service::Results> Responding(const Done<Response>& done, Fill fill) {
  return [done, fill](const absl::StatusOr<service::Results>& results) {
    if (!results.ok()) return done(results.status());
    Response response;
    for (size_t i = 0; i < results->size(); ++i) fill((*results)[i], *response.add_results());
    done(std::move(response));
  };
}

template <typename Response>
Started AnswerAtOnce(const Done<Response>& done, Response response) {
  done(std::move(response));
  return scheduler::Handle();
}

}  // namespace

Started Serve(const Call& call, const v1::VerifyRequest& request, const Done<v1::VerifyResponse>& done) {
  RXHASH_ASSIGN_OR_RETURN(const scheduler::JobOptions options, Routed(call, request.routing()));
  const service::GivenItem shared = GoalOf(request);
  service::Request items(service::Asked::kVerdicts, call.service().limits());
  for (const v1::VerifyItem& message : request.items()) {
    service::GivenItem item = GoalOf(message, shared);
    if (message.has_input()) item.input = message.input();
    if (message.has_block()) item.block = message.block();
    item.claimed_hash = message.claimed_hash();
    items.Add(std::move(item));
  }
  return call.Submit(items, options, Responding(done, FillVerdict));
}

Started Serve(const Call& call, const v1::HashRequest& request, const Done<v1::HashResponse>& done) {
  RXHASH_ASSIGN_OR_RETURN(scheduler::JobOptions options, Routed(call, request.routing()));
  // A pool that asks for a few hashes compares them with its miners' claims, and bans on a difference. The server
  // cannot know which hash that will be, so it cannot recheck it as it does a verdict. Fast mode is left out because
  // the CPU may have no room for a dataset.
  const bool is_for_shares = std::cmp_less_equal(request.items_size(), scheduler::kInteractiveItemCount) &&
                             options.priority != scheduler::Priority::kBulk && options.mode != Mode::kFast;
  if (is_for_shares && !options.device) options.device = DeviceKind::kCpu;

  const service::GivenItem shared = KeyOf(request);
  service::Request items(service::Asked::kHashes, call.service().limits(), request.include_commitments());
  for (const v1::HashItem& message : request.items()) {
    service::GivenItem item = KeyOf(message, shared);
    item.input = message.input();
    items.Add(std::move(item));
  }
  return call.Submit(items, options, Responding(done, FillHash<v1::HashResult>));
}

Started Serve(const Call& call, const v1::PrepareKeyRequest& request, const Done<v1::PrepareKeyResponse>& done) {
  v1::Routing routing;
  routing.set_mode(request.mode());
  routing.set_device_kind(request.device_kind());
  RXHASH_ASSIGN_OR_RETURN(const scheduler::JobOptions options, Routed(call, routing));
  service::Preparation asked{.pin = request.pin(), .wait = request.wait()};
  if (request.has_pin_duration()) {
    asked.pin_seconds = static_cast<double>(request.pin_duration().seconds()) + 1e-9 * request.pin_duration().nanos();
  }
  return call.service().PrepareKey(KeyOf(request), asked, options, [done](const absl::StatusOr<keys::KeyInfo>& key) {
    if (!key.ok()) return done(key.status());
    v1::PrepareKeyResponse response;
    FillKey(*key, *response.mutable_key());
    done(std::move(response));
  });
}

Started Serve(const Call& call, const v1::ReleaseKeyRequest& request, const Done<v1::ReleaseKeyResponse>& done) {
  RXHASH_ASSIGN_OR_RETURN(const bool found, call.service().ReleaseKey(KeyOf(request)));
  v1::ReleaseKeyResponse response;
  response.set_found(found);
  return AnswerAtOnce(done, std::move(response));
}

Started Serve(const Call& call, const v1::ListKeysRequest& /*request*/, const Done<v1::ListKeysResponse>& done) {
  v1::ListKeysResponse response;
  for (const keys::KeyInfo& key : call.service().engine().ListKeys()) FillKey(key, *response.add_keys());
  return AnswerAtOnce(done, std::move(response));
}

Started Serve(const Call& call, const v1::GetServerInfoRequest& /*request*/,
              const Done<v1::GetServerInfoResponse>& done) {
  return AnswerAtOnce(done, ServerInfo(call.context()));
}

absl::StatusOr<service::NonceSearch> StartSearch(const Call& call, const v1::HashNoncesRequest& request) {
  service::GivenItem item = KeyOf(request);
  item.input = request.input();
  item.target = service::ReadTarget(request.difficulty(), request.target());
  service::GivenRange given{.first = request.first_nonce(), .count = request.nonce_count()};
  if (request.has_nonce_offset()) given.offset = request.nonce_offset();
  RXHASH_ASSIGN_OR_RETURN(const scheduler::NonceRange range, CheckRange(item, given, call.service().limits()));
  RXHASH_ASSIGN_OR_RETURN(const scheduler::JobOptions options, Routed(call, request.routing()));
  return service::NonceSearch::Start(call.service().engine(), range, options, request.include_commitments());
}

v1::HashNoncesResponse ReportChunk(service::NonceSearch& search, const scheduler::NonceChunk& chunk) {
  v1::HashNoncesResponse response;
  response.set_next_nonce(int64_t{chunk.first_nonce} + chunk.count);
  for (const auto& [execution, count] : chunk.hash_counts) FillExecution(execution, *response.add_executions());
  for (const scheduler::NonceMatch& match : chunk.matches) {
    const service::Result result = search.ResultOf(match);
    v1::NonceResult& message = *response.add_results();
    message.set_nonce(match.nonce);
    message.set_hash(Stored(result.hash));
    if (result.commitment) message.set_commitment(Stored(*result.commitment));
    if (result.verdict == scheduler::Verdict::kValid) {
      message.set_reached_difficulty(monero::FormatDifficulty(result.reached_difficulty));
    }
  }
  return response;
}

absl::StatusOr<scheduler::JobOptions> Routed(const Call& call, const v1::Routing& routing) {
  const auto unknown = [](const char* field, int value) {
    return Error(Reason::kInvalidRouting, absl::StrCat("unknown ", field, " ", value));
  };
  if (!v1::Mode_IsValid(routing.mode())) return unknown("mode", routing.mode());
  if (!v1::DeviceKind_IsValid(routing.device_kind())) return unknown("device kind", routing.device_kind());
  if (!v1::Priority_IsValid(routing.priority())) return unknown("priority", routing.priority());
  scheduler::JobOptions options = call.job_options();
  if (routing.mode() == v1::MODE_LIGHT) options.mode = Mode::kLight;
  if (routing.mode() == v1::MODE_FAST) options.mode = Mode::kFast;
  if (routing.device_kind() == v1::DEVICE_KIND_CPU) options.device = DeviceKind::kCpu;
  if (routing.device_kind() == v1::DEVICE_KIND_GPU) options.device = DeviceKind::kGpu;
  if (routing.priority() == v1::PRIORITY_INTERACTIVE) options.priority = scheduler::Priority::kInteractive;
  if (routing.priority() == v1::PRIORITY_BULK) options.priority = scheduler::Priority::kBulk;
  return options;
}

v1::Error ErrorMessage(const absl::Status& failure) {
  static_assert(kReasons.size() == v1::ErrorReason_MAX);
  const Reason reason = Classify(failure);
  v1::Error message;
  message.set_reason(static_cast<v1::ErrorReason>(reason));
  message.set_message(std::string(failure.message()));
  message.set_retryable(StatusCodeOf(reason) == absl::StatusCode::kUnavailable);
  return message;
}

}  // namespace rxhash::server
