// AES-128 beside OpenSSL, and batch multiplication beside GMP, on the CPU and on the first device of CUDA and of
// OpenCL. Takes no arguments and prints two Markdown tables. Every result that is timed is also compared with the
// peer's.
#include <gmp.h>
#include <sched.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <functional>
#include <random>
#include <thread>
#include <vector>

#include "engine/crypto/aes.h"
#include "engine/crypto/wide_uint.h"
#include "tests/engine/crypto/openssl_aes.h"

#ifdef RXHASH_HAS_CUDA
#include "engine/cuda/crypto/gpu_aes.h"
#include "engine/cuda/crypto/wide_batch.h"
#endif
#ifdef RXHASH_HAS_OPENCL
#include "engine/opencl/aes.h"
#endif

namespace rxhash {
namespace {

constexpr size_t kBufferBytes = 256 << 20;
constexpr std::array<uint8_t, 16> kKey = {'r', 'x', 'h', 'a', 's', 'h'};
using Work = std::function<void()>;

void Require(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.ToString());
}

size_t UsableCores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

// The seconds of one call: the best of several runs, each repeated until the clock's own cost does not count.
double BestSeconds(const Work& work) {
  double best = 1e9;
  double total = 0;
  for (size_t runs = 0, repeats = 1; total < 0.5 && (runs < 3 || total < 0.1); ++runs) {
    const auto start = std::chrono::steady_clock::now();
    for (size_t i = 0; i < repeats; ++i) work();
    const double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    best = std::min(best, seconds / static_cast<double>(repeats));
    total += seconds;
    if (seconds < 1e-3) repeats *= 2;
  }
  return best;
}

// Calls `work` with each share's index, first element and size, on `threads` threads.
void InShares(size_t threads, size_t count, const std::function<void(size_t, size_t, size_t)>& work) {
  std::vector<std::jthread> helpers;
  for (size_t i = 1; i < threads; ++i) {
    helpers.emplace_back(work, i, count * i / threads, count * (i + 1) / threads - count * i / threads);
  }
  work(0, 0, count / threads);
}

class Bench {
 public:
  Bench() {
    std::ranges::generate(Host<uint64_t>(kInput), std::mt19937_64(1));
    OpenGpu();
    OpenOpenCl();
  }

  void PrintAes() {
    printf("AES-128 encryption in GB/s. Parallel: up to %zu threads. AES-NI: %s. CUDA: %s. OpenCL: %s. Peer: %s.\n\n",
           cores_, crypto::HasAesNi() ? "yes" : "no", gpu_name_.c_str(), opencl_name_.c_str(),
           OpenSSL_version(OPENSSL_VERSION));
    puts(
        "| Bytes | OpenSSL | AES-NI | Tables | Parallel OpenSSL | Parallel AES-NI | Parallel tables | CUDA, on the "
        "GPU "
        "| CUDA, with transfers | OpenCL, on the device | OpenCL, with transfers "
        "|\n|--:|--:|--:|--:|--:|--:|--:|--:|--:|--:|--:|");
    for (size_t size = 128; size <= kBufferBytes; size *= 8) AesRow(size);
  }

  void PrintMultiplication() {
    printf("\nMillions of whole products a second. CPU: %zu threads. Peer: GMP %s.\n\n", cores_, gmp_version);
    puts("| Words | Products | GMP | CPU | GPU, on the GPU | GPU, with transfers |\n|--:|--:|--:|--:|--:|--:|");
    MultiplicationRow<1>();
    MultiplicationRow<2>();
    MultiplicationRow<4>();
    MultiplicationRow<8>();
    MultiplicationRow<16>();
    MultiplicationRow<32>();
    MultiplicationRow<64>();
  }

 private:
  enum BufferName { kInput, kOutput, kExpected };

  template <typename T>
  std::span<T> Host(BufferName name) {
    return {reinterpret_cast<T*>(host_.data() + name * kBufferBytes), kBufferBytes / sizeof(T)};
  }

  // Prints the rate of the peer, which leaves `bytes` in the output buffer, and keeps those as the right ones.
  void PeerCell(double units, size_t bytes, const Work& work) {
    printf(" %.5g |", units / BestSeconds(work));
    memcpy(Host<uint8_t>(kExpected).data(), Host<uint8_t>(kOutput).data(), bytes);
  }

  // The same for work whose output, once `fetch` has run, must be the peer's.
  void Cell(double units, size_t bytes, const Work& work, const Work& fetch = [] {}) {
    uint8_t* output = Host<uint8_t>(kOutput).data();
    memset(output, 0, bytes);
    printf(" %.5g |", units / BestSeconds(work));
    fetch();
    if (memcmp(output, Host<uint8_t>(kExpected).data(), bytes) != 0) throw std::runtime_error("wrong output");
  }

  void AesRow(size_t size) {
    const ByteSpan in = Host<uint8_t>(kInput).first(size);
    const std::span<uint8_t> out = Host<uint8_t>(kOutput).first(size);
    const double gigabytes = static_cast<double>(size) / 1e9;
    std::vector<test::OpenSslAes> peers;
    peers.reserve(cores_);
    while (peers.size() < cores_) peers.emplace_back(kKey, schedule_.direction);

    printf("| %zu |", size);
    for (const size_t threads : {size_t{1}, cores_}) {
      // OpenSSL has no threads of its own. It gets as many as AesTransform would take.
      const size_t shares = std::min(threads, size >> 20);
      PeerCell(gigabytes, size, [&] {
        if (shares <= 1) return peers[0].Transform(in, out);
        InShares(shares, size / 16, [&](size_t i, size_t first, size_t count) {
          peers[i].Transform(in.subspan(16 * first, 16 * count), out.subspan(16 * first));
        });
      });
      for (const bool portable : {false, true}) {
        Cell(gigabytes, size, [&] { Require(crypto::AesTransform(schedule_, in, out, {portable, threads})); });
      }
    }
    GpuAesCells(gigabytes, size);
    OpenClAesCells(gigabytes, size);
    puts("");
  }

  template <size_t kWords>
  void MultiplicationRow() {
    const auto products = Host<crypto::WideUint<2 * kWords>>(kOutput);
    const size_t count = products.size();
    const auto* a = Host<crypto::WideUint<kWords>>(kInput).data();
    const auto* b = a + count;
    const double millions = static_cast<double>(count) / 1e6;
    const auto on_all_cores = [&](auto multiply) {
      return [=, this] {
        InShares(cores_, count, [&](size_t, size_t first, size_t size) {
          for (size_t i = first; i < first + size; ++i) multiply(i);
        });
      };
    };

    printf("| %zu | %zu |", kWords, count);
    PeerCell(millions, kBufferBytes, on_all_cores([=](size_t i) {
               mpn_mul_n(products[i].words.data(), a[i].words.data(), b[i].words.data(), kWords);
             }));
    Cell(millions, kBufferBytes, on_all_cores([=](size_t i) { products[i] = crypto::Multiply(a[i], b[i]); }));
    GpuMultiplicationCells<kWords>(millions, count);
    puts("");
  }

  static void NoGpuCells() { printf(" - | - |"); }

#ifdef RXHASH_HAS_CUDA
  static void RequireCuda(cudaError_t error) { Require(cuda::ToStatus(error, "a CUDA call", __FILE_NAME__, __LINE__)); }

  void OpenGpu() {
    cudaDeviceProp properties{};
    if (cudaGetDeviceProperties(&properties, 0) != cudaSuccess) return;
    gpu_name_ = properties.name;
    gpu_aes_ = cuda::GpuAes::Open();
    Require(gpu_aes_.status());
    Require(device_.Allocate(2 * kBufferBytes));
    RequireCuda(cudaHostRegister(host_.data(), 2 * kBufferBytes, cudaHostRegisterDefault));
  }

  template <typename T>
  T* Device(BufferName name) {
    return reinterpret_cast<T*>(device_.data() + name * kBufferBytes);
  }

  void Upload(size_t bytes) {
    RequireCuda(cudaMemcpy(Device<uint8_t>(kInput), Host<uint8_t>(kInput).data(), bytes, cudaMemcpyDefault));
  }
  void Download(size_t bytes) {
    RequireCuda(cudaMemcpy(Host<uint8_t>(kOutput).data(), Device<uint8_t>(kOutput), bytes, cudaMemcpyDefault));
  }

  // The time is the caller's: from before the launch until the GPU has finished.
  void OnGpuCell(double units, size_t bytes, const std::function<absl::Status()>& launch) {
    Upload(bytes);
    RequireCuda(cudaMemset(Device<uint8_t>(kOutput), 0, bytes));
    const auto run = [&] {
      Require(launch());
      RequireCuda(cudaDeviceSynchronize());
    };
    Cell(units, bytes, run, [&] { Download(bytes); });
  }

  void GpuAesCells(double gigabytes, size_t size) {
    if (!gpu_aes_.ok()) return NoGpuCells();
    using Block = crypto::AesBlock;
    OnGpuCell(gigabytes, size, [&] {
      return gpu_aes_->Launch(schedule_, Device<Block>(kInput), Device<Block>(kOutput), size / sizeof(Block), nullptr);
    });
    Cell(gigabytes, size, [&] {
      Require(gpu_aes_->Transform(schedule_, Host<uint8_t>(kInput).first(size), Host<uint8_t>(kOutput).first(size)));
    });
  }

  template <size_t kWords>
  void GpuMultiplicationCells(double millions, size_t count) {
    if (!gpu_aes_.ok()) return NoGpuCells();
    const auto* a = Device<crypto::WideUint<kWords>>(kInput);
    const auto launch = [&] {
      return cuda::WideBatch<kWords>{count}.Multiply(a, a + count, Device<crypto::WideUint<2 * kWords>>(kOutput));
    };
    OnGpuCell(millions, kBufferBytes, launch);
    Cell(millions, kBufferBytes, [&] {
      Upload(kBufferBytes);
      Require(launch());
      Download(kBufferBytes);
    });
  }

  absl::StatusOr<cuda::GpuAes> gpu_aes_;
  cuda::DeviceBuffer<uint8_t> device_;
#else
  static void OpenGpu() {}
  static void GpuAesCells(double /*gigabytes*/, size_t /*size*/) { NoGpuCells(); }
  template <size_t kWords>
  static void GpuMultiplicationCells(double /*millions*/, size_t /*count*/) {
    NoGpuCells();
  }
#endif

#ifdef RXHASH_HAS_OPENCL
  static void RequireOpenCl(cl_int error) { Require(opencl::ToStatus(error, "run the benchmark")); }

  void OpenOpenCl() {
    absl::StatusOr<std::unique_ptr<opencl::Aes>> opened = opencl::Aes::Open(0);
    if (absl::IsFailedPrecondition(opened.status())) {
      opencl_name_ = std::string("none, since ").append(std::string(opened.status().message()));
      return;
    }
    Require(opened.status());
    opencl_aes_ = *std::move(opened);
    opencl_name_ = opencl_aes_->name();
    opencl_host_ = opencl_aes_->AllocateHost(2 * kBufferBytes).value();
    memcpy(opencl_host_.get(), Host<uint8_t>(kInput).data(), kBufferBytes);
  }

  // The transfers are from and to the runtime's pinned memory, as CUDA's are.
  void OpenClAesCells(double gigabytes, size_t size) {
    if (opencl_aes_ == nullptr) return NoGpuCells();
    const std::span<uint8_t> in(opencl_host_.get(), size);
    const std::span<uint8_t> out(opencl_host_.get() + kBufferBytes, size);
    std::ranges::fill(out, 0);
    cl_int error = CL_SUCCESS;
    const opencl::Queue queue(clCreateCommandQueue(opencl_aes_->context(), opencl_aes_->device(), 0, &error));
    RequireOpenCl(error);
    const auto on_device = [&](std::span<uint8_t> bytes) {
      opencl::Memory memory(clCreateBuffer(opencl_aes_->context(), CL_MEM_COPY_HOST_PTR, size, bytes.data(), &error));
      RequireOpenCl(error);
      return memory;
    };
    const opencl::Memory from = on_device(in);
    const opencl::Memory to = on_device(out);
    uint8_t* output = Host<uint8_t>(kOutput).data();
    const auto launch = [&] {
      Require(opencl_aes_->Launch(schedule_, from.get(), to.get(), size / sizeof(crypto::AesBlock), queue.get()));
      RequireOpenCl(clFinish(queue.get()));
    };
    launch();  // A runtime may move buffers, or compile again, at the first.
    Cell(gigabytes, size, launch, [&] {
      RequireOpenCl(clEnqueueReadBuffer(queue.get(), to.get(), CL_TRUE, 0, size, output, 0, nullptr, nullptr));
    });
    Cell(
        gigabytes, size, [&] { Require(opencl_aes_->Transform(schedule_, in, out)); },
        [&] { std::ranges::copy(out, output); });
  }

  std::unique_ptr<opencl::Aes> opencl_aes_;
  std::shared_ptr<uint8_t[]> opencl_host_;
#else
  static void OpenOpenCl() {}
  static void OpenClAesCells(double /*gigabytes*/, size_t /*size*/) { NoGpuCells(); }
#endif

  const size_t cores_ = UsableCores();
  const crypto::AesSchedule schedule_ = crypto::ExpandAesKey(kKey, crypto::AesDirection::kEncrypt).value();
  std::vector<uint8_t> memory_ = std::vector<uint8_t>(3 * kBufferBytes + 4096);
  // The three buffers, from a page boundary.
  std::span<uint8_t> host_ = std::span(memory_).subspan(-reinterpret_cast<uintptr_t>(memory_.data()) % 4096);
  std::string gpu_name_ = "none";
  std::string opencl_name_ = "not built";
};

}  // namespace
}  // namespace rxhash

int main() {
  try {
    rxhash::Bench bench;
    bench.PrintAes();
    bench.PrintMultiplication();
  } catch (const std::exception& error) {
    fflush(stdout);
    fprintf(stderr, "\ncrypto_bench: %s\n", error.what());
    return 1;
  }
}
