#include "engine/cuda/keys/gpu_cache.h"

#include "engine/cuda/keys/cache_kernel.h"

namespace rxhash::cuda {
namespace {

// About 15 ms on an H100. Loading a key's code waits for the launches that are queued, so they are short.
constexpr uint32_t kColumnsPerLaunch = 16384;

}  // namespace

// Keeps one launch queued behind the running one.
absl::Status RunArgon2d(std::span<const crypto::Argon2Params> params, std::span<crypto::Argon2Block* const> memories,
                        uint32_t block_count, const Stream& stream, const BuildControl& control) {
  if (params.empty()) return absl::OkStatus();
  const uint32_t passes = params[0].passes;
  const crypto::Argon2Shape shape{params[0].lanes, block_count / params[0].lanes};
  CacheStep step{.cache_count = static_cast<uint32_t>(params.size()), .shape = shape};
  for (size_t i = 0; i < params.size(); ++i) {
    step.caches.at(i) = memories[i];
    for (uint32_t lane = 0; lane < shape.lanes; ++lane) {
      const auto first = crypto::FirstArgon2Blocks(params[i], block_count, lane);
      RXHASH_RETURN_IF_ERROR(Copy(memories[i] + size_t{shape.lane_size} * lane, first.data(), first.size(), stream));
    }
  }
  Event earlier_launches;
  for (step.pass = 0; step.pass < passes; ++step.pass) {
    for (step.first_column = step.pass == 0 ? 2 : 0; step.first_column < shape.lane_size;) {
      const uint32_t slice_end = (step.first_column / shape.segment_size() + 1) * shape.segment_size();
      step.end_column = std::min(step.first_column + kColumnsPerLaunch, slice_end);
      RXHASH_RETURN_IF_ERROR(Record(earlier_launches, stream));
      RXHASH_RETURN_IF_ERROR(FillCachesKernel(step).Launch(stream));
      RXHASH_RETURN_IF_ERROR(Wait(earlier_launches));
      RXHASH_RETURN_IF_ERROR(Report(control, (step.pass + 1.0 * step.first_column / shape.lane_size) / passes));
      step.first_column = step.end_column;
    }
  }
  return absl::OkStatus();
}

absl::Status Report(const BuildControl& control, double fraction) {
  if (control.on_progress) control.on_progress(fraction);
  return control.should_stop && control.should_stop() ? absl::CancelledError("the build was stopped")
                                                      : absl::OkStatus();
}

GpuCache::~GpuCache() {
  if (kernel_) kernel_->Abandon();
}

absl::Status GpuCache::Allocate(Device& device, std::vector<randomx::SuperscalarProgram> programs,
                                const Stream& stream) {
  const std::vector<ItemInstruction> code = EncodeItemCode(programs);
  RXHASH_RETURN_IF_ERROR(device.key_memory.Allocate(lines_, randomx::kCacheItemCount));
  RXHASH_RETURN_IF_ERROR(device.key_memory.Allocate(code_, code.size()));
  RXHASH_RETURN_IF_ERROR(device.key_memory.Allocate(trial_items_, 2 * kTrialItemCount));
  kernel_ = std::make_shared<ItemKernel>(std::move(programs), Run(nullptr, trial_items_.get(), kTrialItemCount));
  return Copy(code_.get(), code.data(), code.size(), stream);
}

KernelCall GpuCache::Compute(const ItemRun& run) const {
  return kernel_->ready() ? kernel_->Call(run) : InterpretManyItemsKernel(run);
}

absl::StatusOr<std::shared_ptr<const GpuCache>> GpuCache::Upload(Device& device, const randomx::Cache& cache) {
  auto uploaded = std::make_shared<GpuCache>();
  RXHASH_RETURN_IF_ERROR(RunAndWait(device.gpu, [&](const Stream& stream) {
    RXHASH_RETURN_IF_ERROR(uploaded->Allocate(device, cache.programs, stream));
    const auto* lines = reinterpret_cast<const randomx::Item*>(cache.bytes());
    return Copy(uploaded->lines_.get(), lines, randomx::kCacheItemCount, stream);
  }));
  device.item_compiler.Request({&uploaded->kernel_, 1});
  return uploaded;
}

absl::StatusOr<std::vector<std::shared_ptr<const GpuCache>>> GpuCache::Build(Device& device,
                                                                             const randomx::CacheParams& params,
                                                                             std::span<const ByteSpan> keys,
                                                                             const BuildControl& control) {
  std::vector<std::shared_ptr<const GpuCache>> caches;
  std::vector<std::shared_ptr<ItemKernel>> kernels;
  RXHASH_RETURN_IF_ERROR(RunAndWait(device.gpu, [&](const Stream& stream) {
    std::vector<crypto::Argon2Params> argon2;
    std::vector<crypto::Argon2Block*> memories;
    for (const ByteSpan key : keys) {
      auto cache = std::make_shared<GpuCache>();
      caches.push_back(cache);
      RXHASH_RETURN_IF_ERROR(
          cache->Allocate(device, randomx::GenerateSuperscalarPrograms(key, params.superscalar_latency), stream));
      kernels.push_back(cache->kernel_);
      argon2.push_back(Argon2ParamsFor(params, key));
      memories.push_back(reinterpret_cast<crypto::Argon2Block*>(cache->lines_.get()));
    }
    return RunArgon2d(argon2, memories, randomx::kCacheBlockCount, stream, control);
  }));
  device.item_compiler.Request(kernels);
  return caches;
}

}  // namespace rxhash::cuda
