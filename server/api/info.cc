#include "server/api/info.h"

#include <google/protobuf/util/time_util.h>

#include <cmath>

#include "absl/strings/str_cat.h"

namespace rxhash::server {
namespace {

v1::KeyState ToMessage(keys::State state) {
  if (state == keys::State::kReady) return v1::KEY_STATE_ACTIVE;
  return state == keys::State::kFailed ? v1::KEY_STATE_FAILED : v1::KEY_STATE_PREPARING;
}

v1::DeviceState ToMessage(scheduler::DeviceState state) {
  if (state == scheduler::DeviceState::kHealthy) return v1::DEVICE_STATE_ACTIVE;
  return state == scheduler::DeviceState::kFailed ? v1::DEVICE_STATE_FAILED : v1::DEVICE_STATE_STARTING;
}

v1::ServerState StateOf(const Context& context) {
  if (context.draining) return v1::SERVER_STATE_DRAINING;
  if (context.Readiness().ok()) return v1::SERVER_STATE_SERVING;
  return context.Liveness().ok() ? v1::SERVER_STATE_STARTING : v1::SERVER_STATE_FAILED;
}

void FillDeviceMode(const scheduler::DeviceSnapshot& device, Mode mode, uint64_t hash_count, v1::DeviceMode& message) {
  // The settings or the budget may rule out what the back end offers.
  const bool is_ruled_out = mode == Mode::kFast && device.best_mode == Mode::kLight;
  const ModeInfo info = is_ruled_out ? ModeInfo{.placement = device.best_mode_reason} : device.info->in(mode);
  message.set_available(info.available);
  message.set_placement(info.placement);
  message.set_full_batch_size(info.full_batch_size);
  message.set_hashes_per_second(info.hashes_per_second * static_cast<double>(device.info->worker_count));
  message.set_hash_count(hash_count);
}

void FillStages(const cuda::StageSeconds& stages, v1::GpuStages& message) {
  message.set_seed_seconds(stages.seed);
  message.set_fill_seconds(stages.fill);
  message.set_generate_seconds(stages.generate);
  message.set_compile_seconds(stages.compile);
  message.set_execute_seconds(stages.execute);
  message.set_final_hash_seconds(stages.final_hash);
  message.set_longest_launch_seconds(stages.longest_launch);
}

void FillKeyKernels(const cuda::KeyKernels& counts, v1::KeyKernels& message) {
  message.set_assembled_count(counts.assembled_count);
  message.set_compiled_count(counts.compiled_count);
  message.set_failed_count(counts.failed_count);
  message.set_last_failure(counts.last_failure);
}

void FillDevice(const scheduler::DeviceSnapshot& device, const Context& context, v1::Device& message) {
  const DeviceInfo& info = *device.info;
  const DeviceTotals totals = context.metrics->TotalsOf(info);
  message.set_name(info.name);
  message.set_kind(info.kind == DeviceKind::kGpu ? v1::DEVICE_KIND_GPU : v1::DEVICE_KIND_CPU);
  message.set_model(info.model);
  message.set_uuid(info.uuid);
  message.set_pci_address(info.pci_address);
  message.set_state(ToMessage(device.state));
  message.set_failure(std::string(device.fault.message()));
  message.set_code_path(info.code_path);
  message.set_worker_count(info.worker_count);
  FillDeviceMode(device, Mode::kLight, totals.light_hash_count, *message.mutable_light());
  FillDeviceMode(device, Mode::kFast, totals.fast_hash_count, *message.mutable_fast());
  message.set_key_memory_limit_bytes(device.memory.budget_bytes);
  message.set_key_memory_used_bytes(device.memory.cache_bytes + device.memory.dataset_bytes);
  message.set_scratchpad_bytes(device.scratchpad_bytes);
  message.set_hash_count(totals.light_hash_count + totals.fast_hash_count);
  message.set_batch_count(totals.batch_count);
  message.set_busy_seconds(totals.busy_seconds);
  message.set_mismatch_count(totals.mismatch_count);
  if (const cuda::GpuBackend* gpu = context.service->GpuOf(info)) {
    FillStages(gpu->stage_seconds(), *message.mutable_stages());
    FillKeyKernels(gpu->key_kernels(), *message.mutable_key_kernels());
  }
  message.set_standby(device.checks_only);
  message.set_best_mode(ModeMessage(device.best_mode));
  message.set_best_mode_reason(device.best_mode_reason);
  message.set_recent_hashes_per_second(device.hashes_per_second);
}

void FillMode(scheduler::ModePolicy policy, const scheduler::EngineSnapshot& snapshot,
              v1::GetServerInfoResponse& message) {
  bool some_fast = false;
  std::string why_light;
  for (const scheduler::DeviceSnapshot& device : snapshot.devices) {
    if (device.checks_only) continue;
    some_fast |= device.best_mode == Mode::kFast;
    absl::StrAppend(&why_light, why_light.empty() ? "" : "; ", device.info->name, ": ", device.best_mode_reason);
  }
  if (policy == scheduler::ModePolicy::kLight || !some_fast) {
    message.set_mode(v1::MODE_LIGHT);
    message.set_mode_reason(policy == scheduler::ModePolicy::kLight ? "--mode light" : why_light);
  } else if (policy == scheduler::ModePolicy::kFast) {
    message.set_mode(v1::MODE_FAST);
    message.set_mode_reason("--mode fast: a key is served in light mode only until its dataset is ready");
  } else {
    message.set_mode_reason("--mode auto: a key gets a dataset when asked for, or when its traffic pays for one");
  }
}

void FillLimits(const Options& options, v1::Limits& message) {
  message.set_max_key_bytes(options.item_limits.key_bytes);
  message.set_max_input_bytes(options.item_limits.input_bytes);
  message.set_max_block_bytes(options.item_limits.block_bytes);
  message.set_max_item_count(options.limits.item_count);
  message.set_max_request_bytes(options.limits.request_bytes);
}

void FillQueue(scheduler::Priority priority, const scheduler::QueueSnapshot& queue, v1::Queue& message) {
  message.set_priority(priority == scheduler::Priority::kBulk ? v1::PRIORITY_BULK : v1::PRIORITY_INTERACTIVE);
  message.set_hash_count(queue.hash_count);
  message.set_size_bytes(queue.bytes);
  message.set_max_hash_count(queue.max_hash_count);
  message.set_max_size_bytes(queue.max_bytes);
}

}  // namespace

void FillKey(const keys::KeyInfo& key, v1::Key& message) {
  message.set_key(key.id.bytes);
  for (const randomx::Algorithm& algorithm : randomx::Algorithms()) {
    if (algorithm.cache == key.id.params) message.add_algorithms(std::string(algorithm.name));
  }
  message.set_state(ToMessage(key.state));
  message.set_pinned(key.pinned);
  message.set_failure(std::string(key.error.message()));
  message.set_hash_count(key.hash_count);
  if (key.pin_seconds_left) {
    *message.mutable_pin_time_left() = google::protobuf::util::TimeUtil::MillisecondsToDuration(
        static_cast<int64_t>(std::ceil(*key.pin_seconds_left * 1000)));
  }
  for (const keys::CopyInfo& held : key.copies) {
    v1::KeyCopy& copy = *message.add_copies();
    copy.set_device(held.device->name);
    copy.set_mode(ModeMessage(held.mode));
    copy.set_state(ToMessage(held.state));
    copy.set_progress(held.progress);
    if (message.failure().empty()) message.set_failure(std::string(held.error.message()));
  }
}

v1::GetServerInfoResponse ServerInfo(const Context& context) {
  using google::protobuf::util::TimeUtil;
  const auto nanoseconds = [](auto span) { return std::chrono::nanoseconds(span).count(); };
  const scheduler::EngineSnapshot snapshot = context.service->engine().GetSnapshot();
  v1::GetServerInfoResponse info;
  info.set_version(RXHASH_VERSION);
  info.set_state(StateOf(context));
  *info.mutable_start_time() = TimeUtil::NanosecondsToTimestamp(nanoseconds(context.start_date.time_since_epoch()));
  *info.mutable_uptime() = TimeUtil::NanosecondsToDuration(nanoseconds(Clock::Steady().Now() - context.start));
  for (const randomx::Algorithm& algorithm : randomx::Algorithms()) {
    v1::Algorithm& message = *info.add_algorithms();
    message.set_name(std::string(algorithm.name));
    message.set_proves_by_commitment(algorithm.proves_by_commitment);
    message.set_default_nonce_offset(algorithm.nonce_offset ? static_cast<int32_t>(*algorithm.nonce_offset) : -1);
    message.set_big_endian(algorithm.big_endian);
  }
  FillLimits(context.options, *info.mutable_limits());
  FillMode(context.options.engine.mode, snapshot, info);
  info.set_backend_reason(context.service->device_reason());
  for (const scheduler::DeviceSnapshot& device : snapshot.devices) {
    FillDevice(device, context, *info.add_devices());
  }
  for (const scheduler::Priority priority : scheduler::kPriorities) {
    FillQueue(priority, snapshot.queues[static_cast<size_t>(priority)], *info.add_queues());
  }
  for (const Problem& problem : context.Problems()) {
    v1::Problem& message = *info.add_problems();
    message.set_code(std::string(problem.code));
    message.set_message(problem.message);
    message.set_advice(problem.advice);
  }
  return info;
}

}  // namespace rxhash::server
