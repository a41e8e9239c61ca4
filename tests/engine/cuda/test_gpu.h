// The GPU that GPU tests run on. Needs no CUDA. docs/internals/gpu.md describes the two variables.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>

#include "absl/strings/match.h"
#include "engine/cuda/backend.h"

// Ends a test that could not open a GPU. That is a skip only if there is none to open, and none is required.
#define RXHASH_SKIP_WITHOUT_GPU(status)                                             \
  do {                                                                              \
    if (!::rxhash::test::MayLackGpu(status)) FAIL() << "needs a GPU: " << (status); \
    GTEST_SKIP() << (status).message();                                             \
  } while (false)

namespace rxhash::test {

// A GPU that a newer one can play, by running its code within its shared memory.
struct OlderGpu {
  std::string_view name;
  int code_architecture;
  uint32_t shared_bytes;  // For a block.
  size_t memory_gib;
};

// A T4, an A100, an RTX 3060 and an RTX 4060. Ada runs the shipped code as Ampere does, so its row has a native
// build's.
inline constexpr std::array<OlderGpu, 4> kOlderGpus = {{{"turing", 75, 64 << 10, 14},
                                                        {"a100", 80, 163 << 10, 38},
                                                        {"ampere", 80, 99 << 10, 11},
                                                        {"ada", 89, 99 << 10, 7}}};

inline std::string_view Variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

// Whether `status` says that the machine has no GPU or driver, or the build no CUDA, and no variable requires a GPU.
inline bool MayLackGpu(const absl::Status& status) {
  const std::string_view required = Variable("RXHASH_TEST_REQUIRE_GPU");
  if ((!required.empty() && required != "0") || !Variable("RXHASH_TEST_GPU_AS").empty()) return false;
  return absl::IsNotFound(status) || absl::StartsWith(status.message(), "this build has no CUDA");
}

// The GPU to play, or null.
inline const OlderGpu* PlayedGpu() {
  const auto* found = std::ranges::find(kOlderGpus, Variable("RXHASH_TEST_GPU_AS"), &OlderGpu::name);
  return found != kOlderGpus.end() ? found : nullptr;
}

// `options` for the first GPU unless they name some, within the memories of the GPU to play.
inline cuda::Options OnTestGpu(cuda::Options options) {
  if (options.gpus.empty()) options.gpus = {0};
  if (const OlderGpu* played = PlayedGpu()) {
    options.most_shared_bytes = played->shared_bytes;
    if (options.memory_bytes == 0) options.memory_bytes = played->memory_gib << 30;
  }
  return options;
}

// Also fails if the program's kernels are not those of the GPU to play.
inline absl::StatusOr<std::vector<std::unique_ptr<cuda::GpuBackend>>> OpenTestGpus(const cuda::Options& options) {
  auto gpus = cuda::OpenGpus(OnTestGpu(options));
  if (!gpus.ok() || Variable("RXHASH_TEST_GPU_AS").empty()) return gpus;
  if (PlayedGpu() == nullptr) return absl::InvalidArgumentError("RXHASH_TEST_GPU_AS is turing, a100, ampere or ada");
  const std::string code = "sm_" + std::to_string(PlayedGpu()->code_architecture) + ",";
  const std::string& code_path = gpus->front()->info().code_path;
  if (code_path.find(code) != std::string::npos) return gpus;
  return absl::FailedPreconditionError("that GPU runs code for " + code + " but this is " + code_path);
}

}  // namespace rxhash::test
