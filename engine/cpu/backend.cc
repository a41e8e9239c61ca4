#include "engine/cpu/backend.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "engine/cpu/argon2.h"
#include "engine/cpu/host.h"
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
    if (control.should_stop && control.should_stop()) return absl::CancelledError("the key's build was cancelled");
    absl::StatusOr<ItemComputer> computer = ItemComputer::Compile(std::move(cache), tuning_.shapes);
    if (!computer.ok()) return computer.status();
    if (absl::Status status = computer->Check(); !status.ok()) return status;
    if (mode == Mode::kLight) return std::make_unique<CpuKey>(*std::move(computer));

    absl::StatusOr<Mapping> dataset = AllocateDataset(tuning_, ChooseAes(options_.hardware_aes), options_.huge_pages);
    if (!dataset.ok()) return dataset.status();
    const std::span items(reinterpret_cast<randomx::Item*>(dataset->get()), randomx::kDatasetItemCount);
    if (absl::Status status = computer->FillDataset(items, info_.worker_count, control); !status.ok()) return status;
    return std::make_unique<CpuKey>(*std::move(dataset));
  }

  absl::StatusOr<std::unique_ptr<Worker>> NewWorker() override {
    if (tuning_.shapes.empty()) return NewInterpretingWorker(options_.huge_pages);
    return NewJitWorker(tuning_, ChooseAes(options_.hardware_aes), options_.huge_pages);
  }

 private:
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
  const absl::StatusOr<ChosenPath> chosen = ChoosePath(options, ChooseAes(options.hardware_aes));
  if (!chosen.ok()) return chosen.status();
  return std::make_unique<CpuBackend>(*chosen, options);
}

absl::StatusOr<std::shared_ptr<const randomx::Cache>> BuildCache(const randomx::CacheParams& params, ByteSpan key) {
  RXHASH_ASSIGN_OR_RETURN(Mapping pages, AllocateCache());
  return BuildCacheIn(ShareAs<crypto::Argon2Block>(std::move(pages)), params, key);
}

absl::StatusOr<Mapping> AllocateCache() { return AllocatePages(randomx::kCacheSize, {.shared = true}, "a cache"); }

std::shared_ptr<const randomx::Cache> BuildCacheIn(std::shared_ptr<crypto::Argon2Block[]> memory,
                                                   const randomx::CacheParams& params, ByteSpan key) {
  static const crypto::Argon2Compress compress = BestArgon2Compress();
  return std::make_shared<const randomx::Cache>(randomx::BuildCache(params, key, std::move(memory), compress));
}

}  // namespace rxhash::cpu
