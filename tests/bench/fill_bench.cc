// Whether the CPU should fill the GPU's scratchpads. Every core fills with AES-NI and uploads on streams of its own,
// which is the most that the CPU could supply however well it were hidden behind hashing. The GPU's own fill and
// its rate of hashing stand beside that.

#include <atomic>
#include <chrono>
#include <cstdio>
#include <thread>

#include "engine/cpu/aes.h"
#include "engine/cpu/backend.h"
#include "engine/cuda/backend.h"
#include "engine/cuda/runtime.h"

namespace rxhash {
namespace {

const randomx::Algorithm& kAlgorithm = randomx::Algorithms().front();

// One buffer is filled while the other is uploaded.
struct Uploader {
  struct Side {
    cuda::PinnedBuffer<uint8_t> host;
    cuda::DeviceBuffer<uint8_t> device;
    cuda::Stream stream;
  };
  std::array<Side, 2> sides;

  absl::Status Open() {
    for (Side& side : sides) {
      RXHASH_RETURN_IF_ERROR(side.host.Allocate(kAlgorithm.vm.l3_size));
      RXHASH_RETURN_IF_ERROR(side.device.Allocate(kAlgorithm.vm.l3_size));
      RXHASH_RETURN_IF_ERROR(cuda::Create(side.stream));
    }
    return absl::OkStatus();
  }

  absl::Status Run(const std::stop_token& stop, std::atomic<size_t>& count) {
    randomx::AesState state{};
    for (size_t i = 0; !stop.stop_requested(); ++i, ++count) {
      Side& side = sides[i % 2];
      RXHASH_CUDA_TRY(cudaStreamSynchronize(side.stream.get()));
      state = cpu::ChooseAes(true).fill(kAlgorithm.vm, state, side.host.span());
      RXHASH_RETURN_IF_ERROR(cuda::Copy(side.device.data(), side.host.data(), side.host.size(), side.stream.get()));
    }
    return absl::OkStatus();
  }
};

absl::Status MeasureHost() {
  std::vector<Uploader> uploaders(std::thread::hardware_concurrency());
  for (Uploader& uploader : uploaders) RXHASH_RETURN_IF_ERROR(uploader.Open());
  std::vector<absl::Status> statuses(uploaders.size());
  std::atomic<size_t> count = 0;
  std::vector<std::jthread> threads(uploaders.size());
  for (size_t i = 0; i < threads.size(); ++i) {
    threads[i] = std::jthread([&, i](const std::stop_token& stop) { statuses[i] = uploaders[i].Run(stop, count); });
  }
  std::this_thread::sleep_for(std::chrono::milliseconds(200));
  count = 0;
  std::this_thread::sleep_for(std::chrono::seconds(1));
  const size_t per_second = count;
  threads.clear();
  for (const absl::Status& status : statuses) RXHASH_RETURN_IF_ERROR(status);
  std::printf("filled on %zu cores and uploaded  %8zu scratchpads/s\n", uploaders.size(), per_second);
  return absl::OkStatus();
}

absl::Status MeasureGpu() {
  const auto gpus = cuda::OpenGpus({.gpus = {0}});
  if (!gpus.ok()) return gpus.status();
  cuda::GpuBackend& gpu = *gpus->front();
  const Mode mode = gpu.info().fast.available ? Mode::kFast : Mode::kLight;
  const auto key = gpu.LoadKey(cpu::BuildCache(kAlgorithm.cache, {}).value(), mode, {}).value();
  const auto worker = gpu.NewWorker().value();
  std::vector<BatchItem> items(gpu.info().in(mode).full_batch_size);
  std::vector<size_t> inputs(items.size());
  for (size_t i = 0; i < items.size(); ++i) items[i] = {key.get(), BytesOf(inputs[i] = i)};
  std::vector<BatchResult> results(items.size());
  const double filled_before = gpu.stage_seconds().fill;
  const auto start = std::chrono::steady_clock::now();
  RXHASH_RETURN_IF_ERROR(worker->Run({&kAlgorithm, items}, results));
  const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
  const double filling = gpu.stage_seconds().fill - filled_before;
  std::printf("filled on the GPU                %8.0f scratchpads/s\n", items.size() / filling);
  std::printf("hashed on the GPU                %8.0f H/s, %.1f%% of the time spent filling\n",
              items.size() / seconds.count(), 100 * filling / seconds.count());
  return absl::OkStatus();
}

}  // namespace
}  // namespace rxhash

int main() {
  absl::Status status = rxhash::MeasureGpu();
  if (status.ok()) status = rxhash::MeasureHost();
  if (!status.ok()) std::fprintf(stderr, "%s\n", status.ToString().c_str());
  return status.ok() ? 0 : 1;
}
