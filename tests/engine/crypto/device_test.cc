// rxhash/crypto.h: the same checks on every back end.
#include <gmock/gmock.h>

#include <numeric>
#include <ranges>

#include "rxhash/crypto.h"
#include "tests/engine/crypto/aes_checks.h"
#include "tests/engine/crypto/gmp_oracle.h"
#include "tests/engine/crypto/openssl_aes.h"
#include "tests/engine/cuda/test_gpu.h"
#include "tests/support/vectors.h"

#ifdef RXHASH_HAS_OPENCL
#include "engine/opencl/aes.h"
#endif

namespace rxhash::crypto {
namespace {

using ::testing::HasSubstr;

// Takes every chunk of the device more than once, and ends in part of one.
constexpr size_t kBlocksPastAllChunks = (kDeviceChunkCount + 1) * kDeviceChunkBytes / sizeof(AesBlock) + 1001;

void CheckAesDevice(std::unique_ptr<AesDevice> device) {
  EXPECT_NE(device->name(), "");
  const test::AesPath path = std::bind_front(&AesDevice::Transform, device.get());
  test::ExpectStandardExamples(path);
  test::ExpectMatchesOpenSsl(path, {0, 1, 255, 256, 257, 10'001});

  constexpr size_t kSize = kBlocksPastAllChunks * sizeof(AesBlock);
  const auto memory = device->AllocateHost(kSize);
  ASSERT_TRUE(memory.ok()) << memory.status();
  const std::span<uint8_t> data(memory->get(), kSize);
  for (size_t at = 0; at < kSize; at += sizeof at) StoreBytes(&data[at], at);
  const test::Bytes key(24, 7);
  const AesSchedule schedule = ExpandAesKey(key, AesDirection::kDecrypt).value();
  test::Bytes expected(kSize);
  test::OpenSslAes(key, AesDirection::kDecrypt).Transform(data, expected);
  EXPECT_TRUE(absl::IsInvalidArgument(device->Transform(schedule, data.first(17), data.first(17))));
  EXPECT_EQ(device->Transform(schedule, data, data), absl::OkStatus());
  device.reset();
  EXPECT_EQ(memcmp(data.data(), expected.data(), kSize), 0);
}

template <size_t kWords>
void CheckIntegerDevice(IntegerDevice& device, size_t count) {
  using Uint = WideUint<kWords>;
  std::vector<Uint> a(count), b(count), left(count), right(count);
  std::vector<size_t> shift(count);
  std::mt19937_64 random(kWords);
  for (size_t i = 0; i < count; ++i) {
    a[i] = test::RandomWideUint<kWords>(random);
    b[i] = i % 16 == 0 ? a[i] : test::RandomWideUint<kWords>(random);
    shift[i] = test::RandomShiftCount(kWords, random);
  }
  std::vector<int> order(count);
  std::vector<Wrapped<kWords>> sum(count), difference(count);
  std::vector<WideUint<2 * kWords>> product(count);
  std::vector<Division<kWords, kWords>> division(count);
  const WideArrays<kWords> arrays(device);
  for (const absl::Status& status :
       {arrays.Compare(a, b, order), arrays.Add(a, b, sum), arrays.Subtract(a, b, difference),
        arrays.Multiply(a, b, product), arrays.ShiftLeft(a, shift, left), arrays.ShiftRight(a, shift, right),
        arrays.Divide(a, b, division), arrays.Add({}, {}, {})}) {
    ASSERT_EQ(status, absl::OkStatus());
  }
  for (size_t i = 0; i < count && !testing::Test::HasFailure(); ++i) {
    test::ExpectMatchesGmp({a[i].words, b[i].words, shift[i], order[i], sum[i].overflow, difference[i].overflow,
                            sum[i].value.words, difference[i].value.words, product[i].words, left[i].words,
                            right[i].words, division[i].quotient.words, division[i].remainder.words});
  }
  EXPECT_THAT(arrays.Add(a, {}, sum).ToString(), HasSubstr("differ in number"));
  EXPECT_THAT(arrays.ShiftLeft(a, shift, a).ToString(), HasSubstr("overlap"));
}

TEST(CpuDevice, MatchesOpenSslAndGmp) {
  CheckAesDevice(OpenAes().value());
  CheckIntegerDevice<32>(*OpenIntegers({.threads = 3}).value(), 6201);
}

TEST(CudaDevice, MatchesOpenSslAndGmp) {
  const auto integers = OpenIntegers({.backend = Backend::kCuda});
  if (absl::IsFailedPrecondition(integers.status())) {
    RXHASH_SKIP_WITHOUT_GPU(absl::NotFoundError(integers.status().message()));
  }
  ASSERT_TRUE(integers.ok()) << integers.status();
  CheckIntegerDevice<32>(**integers, 50'001);
  const std::array<WideUint<3>, 1> odd{};
  std::array<int, 1> order{};
  EXPECT_THAT(WideArrays<3>(**integers).Compare(odd, odd, order).ToString(), HasSubstr("64 words, not 3"));
  CheckAesDevice(OpenAes({.backend = Backend::kCuda}).value());
  EXPECT_THAT(OpenAes({.backend = Backend::kCuda, .index = 99}).status().ToString(), HasSubstr("there is no GPU 99"));
}

TEST(OpenClDevice, MatchesTheStandardAndOpenSsl) {
  auto device = OpenAes({.backend = Backend::kOpenCl});
  if (absl::IsFailedPrecondition(device.status())) GTEST_SKIP() << device.status().message();
  ASSERT_TRUE(device.ok()) << device.status();
  EXPECT_THAT(OpenAes({.backend = Backend::kOpenCl, .index = 99}).status().ToString(),
              HasSubstr("there is no OpenCL device 99; device 0 is " + (*device)->name()));
  CheckAesDevice(*std::move(device));
}

#ifdef RXHASH_HAS_OPENCL
// CTest limits PoCL to 1 GiB.
TEST(OpenClDevice, TakesAnInputLargerThanItsMemory) {
  if (!test::FullRun()) GTEST_SKIP() << "more than a whole OpenCL device is filled only with RXHASH_TEST_FULL";
  const auto device = opencl::Aes::Open(0);
  if (!device.ok()) GTEST_SKIP() << device.status().message();
  const auto memory = opencl::Property<cl_ulong>((*device)->device(), CL_DEVICE_GLOBAL_MEM_SIZE);
  if (memory > size_t{2} << 30) GTEST_SKIP() << "the OpenCL device has more than 2 GiB";
  std::vector<uint64_t> words(memory / sizeof(uint64_t) + 1000);
  std::iota(words.begin(), words.end(), 0);
  const std::span data(reinterpret_cast<uint8_t*>(words.data()), words.size() * sizeof(uint64_t));
  const test::Bytes key(16, 3);
  ASSERT_EQ((*device)->Transform(ExpandAesKey(key, AesDirection::kEncrypt).value(), data, data), absl::OkStatus());
  const size_t half = data.size() / 32 * 16;  // OpenSSL counts in an int.
  for (const auto part : {data.first(half), data.subspan(half)}) {
    test::OpenSslAes(key, AesDirection::kDecrypt).Transform(part, part);
  }
  EXPECT_TRUE(std::ranges::equal(words, std::views::iota(size_t{0}, words.size())));
}
#endif

TEST(CryptoBackends, SayWhatTheyLack) {
  EXPECT_THAT(OpenIntegers({.backend = Backend::kOpenCl}).status().ToString(), HasSubstr("not on OpenCL"));
  EXPECT_THAT(ParseBackend("gpu").status().ToString(), HasSubstr("expected cpu, cuda or opencl"));
}

}  // namespace
}  // namespace rxhash::crypto
