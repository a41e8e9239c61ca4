// The functions of rxhash.h. Each does its work inside Guard, so that no exception reaches the caller.
#include "rxhash.h"

#include "engine/library/convert.h"
#include "engine/library/item_run.h"

namespace rxhash::library {
namespace {

rxhash_code RunCall(rxhash_engine* engine, const rxhash_call* options, rxhash_error* error,
                    absl::FunctionRef<absl::Status(BlockingCall&)> work) {
  return Guard(error, [&] { return BlockingCall::Run(engine, options, work); });
}

// Keeps the counts of `range` up to date as it goes.
absl::Status Search(BlockingCall& call, const rxhash_item& given, rxhash_search_range& range,
                    const Array<rxhash_result>& matches) {
  if (matches.size() == 0) return absl::InvalidArgumentError("a search needs room for at least one match");
  RXHASH_RETURN_IF_ERROR(CheckFlags("rxhash_search_range.flags", range.flags, RXHASH_NONCE_AT_START));
  const auto clamped = [](uint64_t number) { return static_cast<int64_t>(std::min<uint64_t>(number, INT64_MAX)); };
  service::GivenRange asked{.first = clamped(range.first_nonce), .count = clamped(range.nonce_count)};
  if (range.nonce_offset != 0 || range.flags == RXHASH_NONCE_AT_START) asked.offset = range.nonce_offset;
  RXHASH_ASSIGN_OR_RETURN(const service::GivenItem item, ItemOf(given, service::Asked::kVerdicts));
  RXHASH_ASSIGN_OR_RETURN(const scheduler::NonceRange nonces, CheckRange(item, asked, call.service().limits()));
  RXHASH_ASSIGN_OR_RETURN(auto search, service::NonceSearch::Start(call.service().engine(), nonces, call.options(),
                                                                   /*with_commitments=*/true));
  while (range.searched_count < range.nonce_count) {
    RXHASH_RETURN_IF_ERROR(call.Interruption());
    const auto slot = std::make_shared<Slot<scheduler::NonceChunk>>();
    search.stream().Next(call.Filler(slot));
    RXHASH_RETURN_IF_ERROR(call.Await(slot->filled));
    RXHASH_ASSIGN_OR_RETURN(const scheduler::NonceChunk chunk, *std::move(slot->answer));
    for (const scheduler::NonceMatch& found : chunk.matches) {
      rxhash_result match = ResultOf(search.ResultOf(found), {});
      match.nonce = found.nonce;
      matches.Write(range.match_count++, match);
      range.searched_count = found.nonce - range.first_nonce + 1;
      if (range.match_count == matches.size()) return absl::OkStatus();
    }
    range.searched_count = chunk.first_nonce - range.first_nonce + chunk.count;
  }
  return absl::OkStatus();
}

absl::Status PrepareKey(BlockingCall& call, const rxhash_key& given) {
  RXHASH_ASSIGN_OR_RETURN(const service::GivenItem key, KeyOf(given.algorithm, given.key, given.key_size));
  RXHASH_RETURN_IF_ERROR(CheckFlags("rxhash_key.flags", given.flags, RXHASH_KEY_PIN | RXHASH_KEY_NO_WAIT));
  service::Preparation asked{.pin = (given.flags & RXHASH_KEY_PIN) != 0,
                             .wait = (given.flags & RXHASH_KEY_NO_WAIT) == 0};
  if (given.pin_seconds != 0) asked.pin_seconds = given.pin_seconds;
  const auto slot = std::make_shared<Slot<keys::KeyInfo>>();
  RXHASH_ASSIGN_OR_RETURN(const scheduler::Handle wait,
                          call.service().PrepareKey(key, asked, call.options(), call.Filler(slot)));
  absl::Status waited = call.Await(slot->filled);
  if (waited.ok()) return slot->answer->status();
  wait.Cancel();
  return waited;
}

}  // namespace

// A function with C linkage is the same one in every namespace.
extern "C" {

const char* rxhash_code_name(rxhash_code code) {
  static constexpr std::array kNames = {"ok",
                                        "invalid_argument",
                                        "unknown_algorithm",
                                        "too_long",
                                        "malformed_block",
                                        "unsupported_block",
                                        "no_such_device",
                                        "mode_unavailable",
                                        "key_does_not_fit",
                                        "out_of_memory",
                                        "busy",
                                        "device_failed",
                                        "timed_out",
                                        "cancelled",
                                        "closed",
                                        "internal"};
  static_assert(kNames.size() == RXHASH_INTERNAL + 1);
  return code >= 0 && code < std::ssize(kNames) ? kNames[code] : "unknown";
}

const char* rxhash_version() { return RXHASH_VERSION; }

rxhash_code rxhash_load_algorithm_file(const char* path, const char** name, rxhash_error* error) {
  return Guard(error, [&]() -> absl::Status {
    if (path == nullptr) return absl::InvalidArgumentError("the path is NULL");
    RXHASH_ASSIGN_OR_RETURN(const randomx::Algorithm* algorithm, LoadAlgorithm(path));
    if (name != nullptr) *name = algorithm->name.data();  // The registry keeps it with a NUL after it.
    return absl::OkStatus();
  });
}

rxhash_code rxhash_open(const rxhash_options* options, rxhash_engine** engine, rxhash_error* error) {
  return Guard(error, [&] { return Open(options, engine); });
}

rxhash_code rxhash_close(rxhash_engine* engine, rxhash_error* error) {
  return Guard(error, [&] { return Close(engine); });
}

rxhash_code rxhash_get_engine_info(rxhash_engine* engine, rxhash_engine_info* info, rxhash_error* error) {
  return RunCall(engine, nullptr, error, [&](BlockingCall&) {
    return Write(info, {.device_count = engine->at_start.devices.size(),
                        .device_reason = engine->service->device_reason().c_str()});
  });
}

rxhash_code rxhash_get_device_info(rxhash_engine* engine, size_t index, rxhash_device_info* info, rxhash_error* error) {
  return RunCall(engine, nullptr, error, [&](BlockingCall& call) {
    const std::vector<scheduler::DeviceSnapshot> devices = call.service().engine().GetSnapshot().devices;
    if (index >= devices.size()) return Error(Reason::kNoSuchDevice, "there is no device " + std::to_string(index));
    return Write(info, InfoOf(devices[index]));
  });
}

rxhash_code rxhash_new_canceller(rxhash_canceller** canceller, rxhash_error* error) {
  return Guard(error, [&] {
    if (canceller == nullptr) return absl::InvalidArgumentError("the place for the canceller is NULL");
    *canceller = nullptr;
    *canceller = new rxhash_canceller;
    return absl::OkStatus();
  });
}

rxhash_code rxhash_cancel(rxhash_canceller* canceller, rxhash_error* error) {
  return Guard(error, [&] {
    if (canceller == nullptr) return absl::InvalidArgumentError("the canceller is NULL");
    // A copy, since the thread whose call this ends may free the canceller before this one has returned.
    std::stop_source(canceller->source).request_stop();
    return absl::OkStatus();
  });
}

rxhash_code rxhash_free_canceller(rxhash_canceller* canceller, rxhash_error* error) {
  delete canceller;
  return Guard(error, absl::OkStatus);
}

rxhash_code rxhash_hash(rxhash_engine* engine, const rxhash_call* call, const rxhash_item* items, size_t count,
                        rxhash_result* results, rxhash_error* error) {
  return AnswerItems(service::Asked::kHashes, engine, call, items, count, results, error);
}

rxhash_code rxhash_verify(rxhash_engine* engine, const rxhash_call* call, const rxhash_item* items, size_t count,
                          rxhash_result* results, rxhash_error* error) {
  return AnswerItems(service::Asked::kVerdicts, engine, call, items, count, results, error);
}

rxhash_code rxhash_search(rxhash_engine* engine, const rxhash_call* call, const rxhash_item* item,
                          rxhash_search_range* range, rxhash_result* matches, size_t capacity, rxhash_error* error) {
  std::optional<rxhash_search_range> progress;
  const rxhash_code code = Guard(error, [&]() -> absl::Status {
    RXHASH_ASSIGN_OR_RETURN(progress, Read(range));
    progress->searched_count = progress->match_count = 0;
    return BlockingCall::Run(engine, call, [&](BlockingCall& started) -> absl::Status {
      RXHASH_ASSIGN_OR_RETURN(const rxhash_item given, Read(item));
      RXHASH_ASSIGN_OR_RETURN(const auto out, Array<rxhash_result>::Of(matches, capacity));
      return Search(started, given, *progress, out);
    });
  });
  if (progress) Write(range, *progress).IgnoreError();
  return code;
}

rxhash_code rxhash_prepare_key(rxhash_engine* engine, const rxhash_call* call, const rxhash_key* key,
                               rxhash_error* error) {
  return RunCall(engine, call, error, [&](BlockingCall& started) {
    const absl::StatusOr<rxhash_key> given = Read(key);
    return given.ok() ? PrepareKey(started, *given) : given.status();
  });
}

rxhash_code rxhash_release_key(rxhash_engine* engine, const rxhash_key* key, rxhash_error* error) {
  return RunCall(engine, nullptr, error, [&](BlockingCall& started) -> absl::Status {
    RXHASH_ASSIGN_OR_RETURN(const rxhash_key given, Read(key));
    RXHASH_ASSIGN_OR_RETURN(const service::GivenItem item, KeyOf(given.algorithm, given.key, given.key_size));
    return started.service().ReleaseKey(item).status();
  });
}

}  // extern "C"
}  // namespace rxhash::library
