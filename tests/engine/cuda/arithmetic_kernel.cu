#include "engine/cuda/ceil_div.h"
#include "engine/cuda/runtime.h"
#include "tests/engine/cuda/arithmetic_cases.h"

namespace rxhash::cuda::vm {
namespace {

__global__ void ComputeCases(ArithmeticCase* cases, size_t count) {
  const size_t i = size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < count) cases[i].Compute();
}

}  // namespace

absl::Status ComputeOnGpu(std::vector<ArithmeticCase>& cases) {
  constexpr uint32_t kThreads = 256;
  DeviceBuffer<ArithmeticCase> buffer;
  RXHASH_RETURN_IF_ERROR(buffer.Allocate(cases.size()));
  RXHASH_RETURN_IF_ERROR(Copy(buffer.data(), cases.data(), cases.size(), nullptr));
  ComputeCases<<<CeilDiv(cases.size(), kThreads), kThreads>>>(buffer.data(), cases.size());
  RXHASH_CUDA_TRY(cudaGetLastError());
  RXHASH_RETURN_IF_ERROR(Copy(cases.data(), buffer.data(), cases.size(), nullptr));
  return Wait(nullptr);
}

}  // namespace rxhash::cuda::vm
