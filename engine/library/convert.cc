#include "engine/library/convert.h"

#include "absl/strings/str_cat.h"

namespace rxhash::library {
namespace {

// NULL leaves `target` as it is.
template <typename T>
absl::Status ParseField(T& target, const char* field, const char* text, absl::StatusOr<T> (*parse)(std::string_view)) {
  if (text == nullptr) return absl::OkStatus();
  absl::StatusOr<T> value = parse(text);
  if (!value.ok()) return absl::InvalidArgumentError(absl::StrCat(field, ": ", value.status().message()));
  target = *std::move(value);
  return absl::OkStatus();
}

std::string_view BytesAt(const void* bytes, size_t size) {
  return {static_cast<const char*>(bytes), bytes != nullptr ? size : 0};
}

absl::StatusOr<monero::Target> TargetOf(const rxhash_difficulty& given, const uint8_t* target, const char* prefix) {
  return service::ReadTarget(monero::Difficulty{{given.low, given.high}}, BytesAt(target, sizeof(Hash256)), prefix);
}

int32_t NumberOf(Mode mode) { return mode == Mode::kFast ? RXHASH_MODE_FAST : RXHASH_MODE_LIGHT; }

}  // namespace

absl::StatusOr<service::EngineSettings> SettingsOf(const rxhash_options& given) {
  using scheduler::ModePolicy;
  using service::BackendChoice;
  constexpr uint32_t kMostThreads = 4096;
  service::EngineSettings settings;
  scheduler::Options& engine = settings.engine;
  RXHASH_RETURN_IF_ERROR(Choose(settings.backend, "rxhash_options.device", given.device,
                                {BackendChoice::kAuto, BackendChoice::kCpu, BackendChoice::kCuda}));
  RXHASH_RETURN_IF_ERROR(Choose(engine.mode, "rxhash_options.mode", given.mode,
                                {ModePolicy::kAuto, ModePolicy::kLight, ModePolicy::kFast}));
  RXHASH_RETURN_IF_ERROR(CheckFlags("rxhash_options.flags", given.flags,
                                    RXHASH_NO_SELF_TEST | RXHASH_NO_RECHECK_REJECTED | RXHASH_NO_RECHECK_BLOCKS |
                                        RXHASH_NO_AUDITS | RXHASH_NO_HUGE_PAGES | RXHASH_NO_GPU_ASSEMBLER |
                                        RXHASH_NO_CPU_SELF_TEST));
  RXHASH_RETURN_IF_ERROR(ParseField(settings.gpu.gpus, "rxhash_options.gpus", given.gpus, cuda::ParseGpus));
  RXHASH_RETURN_IF_ERROR(
      ParseField(settings.gpu.placement, "rxhash_options.gpu_placement", given.gpu_placement, cuda::ParsePlacement));
  if (!settings.gpu.gpus.empty() && !settings.NeedsGpu()) {
    return absl::InvalidArgumentError("rxhash_options.gpus names a GPU, which RXHASH_DEVICE_CPU would not use");
  }
  if (given.cpu_threads > kMostThreads) {
    return absl::InvalidArgumentError(absl::StrCat("rxhash_options.cpu_threads is more than ", kMostThreads));
  }

  const auto has = [&given](uint32_t flag) { return (given.flags & flag) != 0; };
  settings.cpu.threads = given.cpu_threads;
  settings.cpu.huge_pages = !has(RXHASH_NO_HUGE_PAGES);
  settings.gpu.memory_bytes = given.gpu_memory_bytes;
  settings.gpu.assemble_keys = !has(RXHASH_NO_GPU_ASSEMBLER);
  engine.host_memory_bytes = given.host_memory_bytes;
  engine.recheck_rejected = !has(RXHASH_NO_RECHECK_REJECTED);
  engine.recheck_blocks = !has(RXHASH_NO_RECHECK_BLOCKS);
  if (given.audit_fraction != 0) engine.spot_check_fraction = given.audit_fraction;
  if (has(RXHASH_NO_AUDITS)) engine.spot_check_fraction = 0;
  if (has(RXHASH_NO_SELF_TEST)) engine.known_answers.clear();
  if (given.max_key_size != 0) settings.item_limits.key_bytes = given.max_key_size;
  if (given.max_input_size != 0) settings.item_limits.input_bytes = given.max_input_size;
  if (given.max_block_size != 0) settings.item_limits.block_bytes = given.max_block_size;
  return settings;
}

// Taking NULL for the empty key would call the proofs of a forgotten key invalid.
absl::StatusOr<service::GivenItem> KeyOf(const char* algorithm, const void* key, size_t key_size) {
  if (key == nullptr) return absl::InvalidArgumentError("no key is given; the empty key is \"\", not NULL");
  return service::GivenItem{.algorithm = algorithm != nullptr ? algorithm : "", .key = BytesAt(key, key_size)};
}

absl::StatusOr<service::GivenItem> ItemOf(const rxhash_item& given, service::Asked asked) {
  RXHASH_ASSIGN_OR_RETURN(service::GivenItem item, KeyOf(given.algorithm, given.key, given.key_size));
  if (given.input != nullptr) item.input = BytesAt(given.input, given.input_size);
  if (given.block != nullptr) item.block = BytesAt(given.block, given.block_size);
  if (item.input && item.block) return absl::InvalidArgumentError("give an input or a block, not both");
  if (!item.block && given.block_size != 0) {
    return absl::InvalidArgumentError(absl::StrCat("the block is NULL, but its size is ", given.block_size));
  }
  if (!item.input && !item.block) {
    return absl::InvalidArgumentError("neither an input nor a block is given; the empty input is \"\", not NULL");
  }
  if (asked == service::Asked::kHashes) return item;
  item.target = TargetOf(given.difficulty, given.target, "");
  item.block_target = TargetOf(given.block_difficulty, given.block_target, "block ");
  item.claimed_hash = BytesAt(given.claimed_hash, sizeof(Hash256));
  return item;
}

rxhash_result ResultOf(const service::Result& result, std::span<const scheduler::DeviceSnapshot> devices) {
  static_assert(static_cast<int>(scheduler::Verdict::kHashMismatch) == RXHASH_VERDICT_HASH_MISMATCH);
  rxhash_result out = {.verdict = static_cast<int32_t>(result.verdict),
                       .reached_difficulty = {result.reached_difficulty.words[0], result.reached_difficulty.words[1]},
                       .device_index = -1,
                       .has_hash = result.commitment.has_value(),
                       .meets_block_difficulty = result.meets_block_difficulty,
                       .rechecked = result.rechecked};
  if (result.commitment) {
    StoreBytes(out.hash, result.hash);
    StoreBytes(out.commitment, *result.commitment);
  }
  if (const DeviceInfo* device = result.execution.device) {
    out.device_index = std::ranges::find(devices, device, &scheduler::DeviceSnapshot::info) - devices.begin();
    out.mode = NumberOf(result.execution.mode);
  }
  if (result.block != nullptr) {
    StoreBytes(out.block_id, result.block->id);
    out.block_height = result.block->height;
  }
  return out;
}

rxhash_device_info InfoOf(const scheduler::DeviceSnapshot& device) {
  const DeviceInfo& info = *device.info;
  return {.name = info.name.c_str(),
          .model = info.model.c_str(),
          .kind = info.kind == DeviceKind::kGpu ? RXHASH_DEVICE_GPU : RXHASH_DEVICE_CPU,
          .best_mode = NumberOf(device.best_mode),
          .in_service = device.state == scheduler::DeviceState::kHealthy,
          .checks_only = device.checks_only,
          .full_batch_size = info.in(device.best_mode).full_batch_size * info.worker_count,
          .hash_count = device.hash_count,
          .key_budget_bytes = device.memory.budget_bytes,
          .key_used_bytes = device.memory.cache_bytes + device.memory.dataset_bytes};
}

}  // namespace rxhash::library
