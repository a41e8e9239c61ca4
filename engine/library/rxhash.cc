// The functions of rxhash.h. Each does its work inside Guard, so that no exception reaches the caller.
#include "rxhash.h"

#include "engine/library/work.h"

namespace rxhash::library {
namespace {

rxhash_code RunCall(rxhash_engine* engine, const rxhash_call* options, rxhash_error* error,
                    absl::FunctionRef<absl::Status(Call&)> work) {
  return Guard(error, [&] { return Call::Run(engine, options, work); });
}

rxhash_code AnswerBatch(Asked asked, rxhash_engine* engine, const rxhash_call* options, const rxhash_item* items,
                        size_t count, rxhash_result* results, rxhash_error* error) {
  std::optional<Array<rxhash_result>> out;
  bool has_begun = false;
  absl::Status first_failure;
  const rxhash_code ending = Guard(error, [&] {
    const auto usable = Array<rxhash_result>::Of(results, count);
    RXHASH_TRY(usable);
    out = *usable;
    // Nothing slow may come before this, since rxhash_close waits only for the calls that have got here.
    return Call::Run(engine, options, [&](Call& call) {
      for (size_t i = 0; i < count; ++i) out->Write(i, {.code = kUnanswered});
      has_begun = true;
      const auto in = Array<const rxhash_item>::Of(items, count);
      return in.ok() ? RunBatch(call, asked, *in, *out, first_failure) : in.status();
    });
  });
  if (ending == RXHASH_OK) return Guard(error, [&] { return first_failure; });
  for (size_t i = 0; out && i < count; ++i) {
    if (!has_begun || out->Read(i)->code == kUnanswered) out->Write(i, {.code = ending});
  }
  return ending;
}

absl::Status DescribeDevice(const Call& call, size_t index, rxhash_device_info* to) {
  const scheduler::EngineSnapshot snapshot = call.scheduler().GetSnapshot();
  if (index >= snapshot.devices.size()) {
    return scheduler::Error(scheduler::Reason::kNoSuchDevice, "there is no device " + std::to_string(index));
  }
  const scheduler::DeviceSnapshot& device = snapshot.devices[index];
  const DeviceInfo& info = *device.info;
  return Write(to, {.name = info.name.c_str(),
                    .model = info.model.c_str(),
                    .kind = info.kind == DeviceKind::kGpu ? RXHASH_DEVICE_GPU : RXHASH_DEVICE_CPU,
                    .best_mode = device.best_mode == Mode::kFast ? RXHASH_MODE_FAST : RXHASH_MODE_LIGHT,
                    .in_service = device.state == scheduler::DeviceState::kHealthy,
                    .checks_only = device.checks_only,
                    .full_batch_size = info.in(device.best_mode).full_batch_size * info.worker_count,
                    .hash_count = device.hash_count,
                    .key_budget_bytes = device.memory.budget_bytes,
                    .key_used_bytes = device.memory.cache_bytes + device.memory.dataset_bytes});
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

rxhash_code rxhash_open(const rxhash_options* options, rxhash_engine** engine, rxhash_error* error) {
  return Guard(error, [&] { return Open(options, engine); });
}

rxhash_code rxhash_close(rxhash_engine* engine, rxhash_error* error) {
  return Guard(error, [&] { return Close(engine); });
}

rxhash_code rxhash_get_engine_info(rxhash_engine* engine, rxhash_engine_info* info, rxhash_error* error) {
  return RunCall(engine, nullptr, error, [&](Call&) {
    return Write(info,
                 {.device_count = engine->at_start.devices.size(), .device_reason = engine->device_reason.c_str()});
  });
}

rxhash_code rxhash_get_device_info(rxhash_engine* engine, size_t index, rxhash_device_info* info, rxhash_error* error) {
  return RunCall(engine, nullptr, error, [&](Call& call) { return DescribeDevice(call, index, info); });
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
  return AnswerBatch(Asked::kHashes, engine, call, items, count, results, error);
}

rxhash_code rxhash_verify(rxhash_engine* engine, const rxhash_call* call, const rxhash_item* items, size_t count,
                          rxhash_result* results, rxhash_error* error) {
  return AnswerBatch(Asked::kVerdicts, engine, call, items, count, results, error);
}

rxhash_code rxhash_search(rxhash_engine* engine, const rxhash_call* call, const rxhash_item* item,
                          rxhash_search_range* range, rxhash_result* matches, size_t capacity, rxhash_error* error) {
  std::optional<rxhash_search_range> progress;
  const rxhash_code code = Guard(error, [&] {
    const absl::StatusOr<rxhash_search_range> asked = Read(range);
    RXHASH_TRY(asked);
    progress = *asked;
    progress->searched_count = progress->match_count = 0;
    return Call::Run(engine, call, [&](Call& started) {
      const absl::StatusOr<rxhash_item> given = Read(item);
      RXHASH_TRY(given);
      const auto out = Array<rxhash_result>::Of(matches, capacity);
      return out.ok() ? Search(started, *given, *progress, *out) : out.status();
    });
  });
  if (progress) Write(range, *progress).IgnoreError();
  return code;
}

rxhash_code rxhash_prepare_key(rxhash_engine* engine, const rxhash_call* call, const rxhash_key* key,
                               rxhash_error* error) {
  return RunCall(engine, call, error, [&](Call& started) {
    const absl::StatusOr<rxhash_key> given = Read(key);
    return given.ok() ? PrepareKey(started, *given) : given.status();
  });
}

rxhash_code rxhash_release_key(rxhash_engine* engine, const rxhash_key* key, rxhash_error* error) {
  return RunCall(engine, nullptr, error, [&](Call& started) {
    const absl::StatusOr<rxhash_key> given = Read(key);
    return given.ok() ? ReleaseKey(started, *given) : given.status();
  });
}

}  // extern "C"
}  // namespace rxhash::library
