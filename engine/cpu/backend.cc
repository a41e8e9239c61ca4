#include "engine/cpu/backend.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "engine/cpu/argon2.h"
#include "engine/cpu/hardware.h"
#include "engine/cpu/key.h"
#include "engine/cpu/self_check.h"
#include "engine/cpu/workers.h"
#include "engine/system/status.h"

namespace rxhash::cpu {
namespace {

// Enough for nearly every fill to overlap with the hash before it.
constexpr size_t kFastBatchSize = 8;

// Above what any path's compiled SuperscalarHash takes.
constexpr size_t kLightKeyBytes = 256 << 10;

std::string DescribePath(const ChosenPath& chosen, const Options& options) {
  std::vector<std::string> notes;
  if (!chosen.reason.empty()) notes.push_back(chosen.reason);
  if (chosen.path != CodePath::kInterpreter && !ChooseAes(options.hardware_aes).hardware) {
    notes.emplace_back(options.hardware_aes ? "AES by table: the processor lacks AES instructions"
                                            : "AES by table: forced");
  }
  const std::string name = ToString(chosen.path);
  const std::string title = chosen.path > CodePath::kJit ? "jit with " + name : name;
  return notes.empty() ? title : absl::StrCat(title, " (", absl::StrJoin(notes, "; "), ")");
}

DeviceInfo DescribeCpu(const ChosenPath& chosen, const Options& options) {
  const Tuning tuning = TuningFor(chosen.path);
  const size_t cores = UsableCores();
  const size_t threads = options.threads != 0 ? options.threads : cores;
  const double build_seconds = tuning.item_seconds * randomx::kDatasetItemCount / std::min(threads, cores);
  return {.name = "cpu",
          .kind = DeviceKind::kCpu,
          .model = ProcessorModel(),
          .code_path = DescribePath(chosen, options),
          .worker_count = threads,
          .scratchpad_bytes = threads * ScratchpadBytes(tuning),
          .light = {.available = true,
                    .placement = "computed from the cache, in " + DescribeMemory(randomx::kCacheSize, true),
                    .key_cost = {.host_bytes = tuning.shapes.empty() ? 0 : kLightKeyBytes, .build_seconds = 0.01},
                    .full_batch_size = tuning.lanes(),
                    .hashes_per_second = 1 / tuning.light_hash_seconds,
                    .min_batch_seconds = tuning.lone_light_hash_seconds},
          .fast = {.available = true,
                   .placement = "host memory, in " + DescribeMemory(randomx::kDatasetSize, options.huge_pages),
                   .key_cost = {.host_bytes = randomx::kDatasetSize, .build_seconds = build_seconds},
                   .full_batch_size = tuning.shapes.empty() ? 1 : kFastBatchSize,
                   .hashes_per_second = 1 / tuning.fast_hash_seconds,
                   .min_batch_seconds = tuning.fast_hash_seconds}};
}

class CpuBackend : public Backend {
 public:
  CpuBackend(const ChosenPath& chosen, const Options& options)
      : options_(options), tuning_(TuningFor(chosen.path)), info_(DescribeCpu(chosen, options)) {}

  const DeviceInfo& info() const override { return info_; }

  absl::StatusOr<std::unique_ptr<DeviceKey>> LoadKey(std::shared_ptr<const randomx::Cache> cache, Mode mode,
                                                     const BuildControl& control) override {
    if (mode == Mode::kFast) return BuildDatasetIn(nullptr, std::move(cache), control);
    RXHASH_ASSIGN_OR_RETURN(ItemComputer computer, Compile(std::move(cache), control));
    return std::make_unique<CpuKey>(std::move(computer));
  }

  std::shared_ptr<const randomx::Cache> ReplaceCache(const std::shared_ptr<crypto::Argon2Block[]>& memory,
                                                     const randomx::CacheParams& params, ByteSpan key) override {
    return BuildCacheIn(memory, params, key);
  }

  absl::StatusOr<std::unique_ptr<DeviceKey>> ReplaceDataset(std::unique_ptr<DeviceKey> old,
                                                            std::shared_ptr<const randomx::Cache> cache,
                                                            const BuildControl& control) override {
    return BuildDatasetIn(static_cast<CpuKey&>(*old).TakeDataset(), std::move(cache), control);
  }

  absl::StatusOr<std::unique_ptr<Worker>> NewWorker() override {
    if (tuning_.shapes.empty()) return NewInterpretingWorker(options_.huge_pages);
    return NewJitWorker(tuning_, ChooseAes(options_.hardware_aes), options_.huge_pages);
  }

 private:
  absl::StatusOr<ItemComputer> Compile(std::shared_ptr<const randomx::Cache> cache, const BuildControl& control) const {
    if (control.should_stop && control.should_stop()) return absl::CancelledError("the key's build was cancelled");
    RXHASH_ASSIGN_OR_RETURN(ItemComputer computer, ItemComputer::Compile(std::move(cache), tuning_.shapes));
    RXHASH_RETURN_IF_ERROR(computer.Check());
    return computer;
  }

  // Allocates the memory if it is null.
  absl::StatusOr<std::unique_ptr<DeviceKey>> BuildDatasetIn(Mapping memory, std::shared_ptr<const randomx::Cache> cache,
                                                            const BuildControl& control) const {
    RXHASH_ASSIGN_OR_RETURN(const ItemComputer computer, Compile(std::move(cache), control));
    if (memory == nullptr) {
      RXHASH_ASSIGN_OR_RETURN(memory, AllocateDataset(tuning_, ChooseAes(options_.hardware_aes), options_.huge_pages));
    }
    const std::span items(reinterpret_cast<randomx::Item*>(memory.get()), randomx::kDatasetItemCount);
    RXHASH_RETURN_IF_ERROR(computer.FillDataset(items, info_.worker_count, control));
    return std::make_unique<CpuKey>(std::move(memory));
  }

  const Options options_;
  const Tuning tuning_;
  const DeviceInfo info_;
};

}  // namespace

absl::StatusOr<ChosenPath> ChoosePath(const Options& options, const AesFunctions& aes) {
  if (options.path) {
    absl::Status status = CheckCodePath(*options.path, aes);
    if (status.ok()) return ChosenPath{*options.path, "forced"};
    if (absl::IsResourceExhausted(status)) return status;
    return absl::FailedPreconditionError(
        absl::StrCat("the CPU cannot use code path ", ToString(*options.path), ": ", status.message()));
  }
  std::string reason;
  for (auto i = static_cast<size_t>(kFastestPath);; --i) {
    absl::Status status = CheckCodePath(kCodePaths[i], aes);
    if (status.ok() && kCodePaths[i] == CodePath::kAvx2) status = CheckVectorsPay(kCodePaths[i]);
    if (status.ok()) return ChosenPath{kCodePaths[i], reason};
    // A passing shortage must not condemn the server to a slow path for life.
    if (absl::IsResourceExhausted(status)) return status;
    reason = absl::StrCat("no ", ToString(kCodePaths[i]), ": ", status.message());
  }
}

absl::StatusOr<std::unique_ptr<Backend>> OpenCpu(const Options& options) {
  RXHASH_ASSIGN_OR_RETURN(const ChosenPath chosen, ChoosePath(options, ChooseAes(options.hardware_aes)));
  return std::make_unique<CpuBackend>(chosen, options);
}

absl::StatusOr<std::shared_ptr<const randomx::Cache>> BuildCache(const randomx::CacheParams& params, ByteSpan key) {
  RXHASH_ASSIGN_OR_RETURN(Mapping pages, AllocateCache());
  return BuildCacheIn(ShareAs<crypto::Argon2Block>(std::move(pages)), params, key);
}

absl::StatusOr<Mapping> AllocateCache() { return AllocatePages(randomx::kCacheSize, {.shared = true}, "a cache"); }

std::shared_ptr<const randomx::Cache> BuildCacheIn(std::shared_ptr<crypto::Argon2Block[]> memory,
                                                   const randomx::CacheParams& params, ByteSpan key) {
  static const randomx::Argon2Fill fill = BestArgon2Fill();
  return std::make_shared<const randomx::Cache>(randomx::BuildCache(params, key, std::move(memory), fill));
}

}  // namespace rxhash::cpu
