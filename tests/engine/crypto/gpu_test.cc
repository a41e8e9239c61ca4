#include <gtest/gtest.h>

#include "engine/cuda/crypto/gpu_aes.h"
#include "engine/cuda/crypto/wide_batch.h"
#include "tests/engine/crypto/aes_checks.h"
#include "tests/engine/crypto/gmp_oracle.h"
#include "tests/engine/cuda/test_gpu.h"

namespace rxhash::cuda {
namespace {

class GpuCrypto : public testing::Test {
 protected:
  void SetUp() override {
    int count = 0;
    if (const cudaError_t error = cudaGetDeviceCount(&count); error != cudaSuccess) {
      const bool absent = error == cudaErrorNoDevice || error == cudaErrorInsufficientDriver;
      const absl::Status status(absent ? absl::StatusCode::kNotFound : absl::StatusCode::kInternal,
                                cudaGetErrorString(error));
      RXHASH_SKIP_WITHOUT_GPU(status);
    }
  }
};

TEST_F(GpuCrypto, AesMatchesTheStandardAndOpenSsl) {
  absl::StatusOr<GpuAes> aes = GpuAes::Open();
  ASSERT_TRUE(aes.ok()) << aes.status();
  const test::AesPath path = std::bind_front(&GpuAes::Transform, &*aes);
  test::ExpectStandardExamples(path);
  // The last count takes each lane more than once, and ends in part of a chunk.
  test::ExpectMatchesOpenSsl(path, {0, 1, 31, 33, 257, 50'001, 1 << 18, 1'100'003});
}

// One launch with more blocks than the GPU has threads, so that each thread takes several.
TEST_F(GpuCrypto, AesTransformsALongInputInOneLaunch) {
  constexpr size_t kCount = 1'100'003;
  absl::StatusOr<GpuAes> aes = GpuAes::Open();
  ASSERT_TRUE(aes.ok()) << aes.status();
  DeviceBuffer<crypto::AesBlock> from, to;
  ASSERT_TRUE(from.Allocate(kCount).ok() && to.Allocate(kCount).ok());
  const auto path = [&](const crypto::AesSchedule& schedule, ByteSpan in, std::span<uint8_t> out) {
    RXHASH_CUDA_TRY(cudaMemcpy(from.data(), in.data(), in.size(), cudaMemcpyDefault));
    RXHASH_RETURN_IF_ERROR(aes->Launch(schedule, from.data(), to.data(), kCount, nullptr));
    RXHASH_CUDA_TRY(cudaMemcpy(out.data(), to.data(), out.size(), cudaMemcpyDefault));
    return absl::OkStatus();
  };
  test::ExpectMatchesOpenSsl(path, {kCount});
}

template <size_t kWords>
absl::Status CheckWideBatch() {
  constexpr size_t kCount = 5001;
  using Uint = crypto::WideUint<kWords>;
  struct Arrays {
    Uint a[kCount], b[kCount], left[kCount], right[kCount];
    size_t shift[kCount];
    int order[kCount];
    crypto::Wrapped<kWords> sum[kCount], difference[kCount];
    crypto::WideUint<2 * kWords> product[kCount];
    crypto::Division<kWords, kWords> division[kCount];
  };
  PinnedBuffer<Arrays> buffer;
  RXHASH_RETURN_IF_ERROR(buffer.Allocate(1));
  auto& [a, b, left, right, shift, order, sum, difference, product, division] = *buffer.data();

  std::mt19937_64 random(kWords);
  for (size_t i = 0; i < kCount; ++i) {
    a[i] = test::RandomWideUint<kWords>(random);
    b[i] = i % 16 == 0 ? a[i] : test::RandomWideUint<kWords>(random);
    shift[i] = test::RandomShiftCount(kWords, random);
  }

  const WideBatch<kWords> batch{.count = kCount};
  RXHASH_RETURN_IF_ERROR(batch.Compare(a, b, order));
  RXHASH_RETURN_IF_ERROR(batch.Add(a, b, sum));
  RXHASH_RETURN_IF_ERROR(batch.Subtract(a, b, difference));
  RXHASH_RETURN_IF_ERROR(batch.Multiply(a, b, product));
  RXHASH_RETURN_IF_ERROR(batch.ShiftLeft(a, shift, left));
  RXHASH_RETURN_IF_ERROR(batch.ShiftRight(a, shift, right));
  RXHASH_RETURN_IF_ERROR(batch.Divide(a, b, division));
  RXHASH_RETURN_IF_ERROR(Wait(batch.stream));

  for (size_t i = 0; i < kCount && !testing::Test::HasFailure(); ++i) {
    test::ExpectMatchesGmp({a[i].words, b[i].words, shift[i], order[i], sum[i].overflow, difference[i].overflow,
                            sum[i].value.words, difference[i].value.words, product[i].words, left[i].words,
                            right[i].words, division[i].quotient.words, division[i].remainder.words});
  }
  return absl::OkStatus();
}

TEST_F(GpuCrypto, IntegersMatchGmp) {
  for (const auto check : {CheckWideBatch<1>, CheckWideBatch<2>, CheckWideBatch<4>, CheckWideBatch<8>,
                           CheckWideBatch<16>, CheckWideBatch<32>, CheckWideBatch<64>}) {
    EXPECT_EQ(check(), absl::OkStatus());
  }
}

}  // namespace
}  // namespace rxhash::cuda
