#include "engine/cuda/driver.h"

#include <cudaTypedefs.h>
#include <malloc.h>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"

namespace rxhash::cuda {
namespace {

constexpr int kToolkitMajor = CUDART_VERSION / 1000;

// The driver's library is not linked, so that the programs start on a machine without one.
template <typename Function, typename... Arguments>
absl::Status CallDriver(const char* name, unsigned version, Arguments... arguments) {
  void* function = nullptr;
  RXHASH_CUDA_TRY(cudaGetDriverEntryPointByVersion(name, &function, version, cudaEnableDefault));
  const CUresult result =
      function != nullptr ? reinterpret_cast<Function>(function)(arguments...) : CUDA_ERROR_NOT_FOUND;
  if (result == CUDA_SUCCESS) return absl::OkStatus();
  // The runtime numbers its errors as the driver does.
  return absl::InternalError(absl::StrCat(cudaGetErrorString(static_cast<cudaError_t>(result)), " in ", name));
}

// `version` is the CUDA version that brought the function in this form. A driver refuses any later than its own.
#define RXHASH_DRIVER(name, version, ...) CallDriver<PFN_##name##_v##version>(#name, version, __VA_ARGS__)

absl::Status DriverIsTooOld() {
  std::string cause = absl::StrCat("no NVIDIA driver for CUDA ", kToolkitMajor, " or later is installed");
  if (kToolkitMajor <= 13) absl::StrAppend(&cause, "; it needs version ", kToolkitMajor == 13 ? 580 : 525, " or later");
  int installed = 0;
  if (cudaDriverGetVersion(&installed) != cudaSuccess || installed == 0) return absl::NotFoundError(cause);
  absl::StrAppend(&cause, ", and this machine's is for CUDA ", installed / 1000, ".", installed % 1000 / 10);
  return absl::FailedPreconditionError(cause);
}

}  // namespace

absl::StatusOr<int> CountGpus() {
  int count = 0;
  const cudaError_t error = cudaGetDeviceCount(&count);
  if (error == cudaErrorInsufficientDriver) return DriverIsTooOld();
  if (error == cudaErrorNoDevice) return absl::NotFoundError(cudaGetErrorString(error));
  if (error != cudaSuccess) return absl::FailedPreconditionError(cudaGetErrorString(error));
  return count;
}

absl::StatusOr<bool> HasContext(Gpu gpu) {
  CUdevice device = 0;
  unsigned flags = 0;
  int active = 0;
  RXHASH_RETURN_IF_ERROR(RXHASH_DRIVER(cuDeviceGet, 2000, &device, gpu.ordinal()));
  RXHASH_RETURN_IF_ERROR(RXHASH_DRIVER(cuDevicePrimaryCtxGetState, 7000, device, &flags, &active));
  return active != 0;
}

absl::StatusOr<std::vector<uint8_t>> CompilePtx(Gpu gpu, std::string ptx) {
  RXHASH_RETURN_IF_ERROR(gpu.Select());
  CUlinkState link = nullptr;
  RXHASH_RETURN_IF_ERROR(RXHASH_DRIVER(cuLinkCreate, 6050, 0U, nullptr, nullptr, &link));
  const absl::Cleanup destroy = [&] {
    RXHASH_DRIVER(cuLinkDestroy, 5050, link).IgnoreError();
    malloc_trim(0);  // Or each thread that has compiled would keep the compiler's heap.
  };
  RXHASH_RETURN_IF_ERROR(RXHASH_DRIVER(cuLinkAddData, 6050, link, CU_JIT_INPUT_PTX, ptx.data(), ptx.size() + 1, "items",
                                       0U, nullptr, nullptr));
  void* cubin = nullptr;
  size_t size = 0;
  RXHASH_RETURN_IF_ERROR(RXHASH_DRIVER(cuLinkComplete, 5050, link, &cubin, &size));
  return std::vector(static_cast<const uint8_t*>(cubin), static_cast<const uint8_t*>(cubin) + size);
}

}  // namespace rxhash::cuda
