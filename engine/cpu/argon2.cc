#include "engine/cpu/argon2.h"

#include <algorithm>
#include <vector>

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

namespace rxhash::cpu {
namespace {

using crypto::Argon2Block;

#if defined(__x86_64__)

using Words4 = uint64_t __attribute__((vector_size(32)));
using Words8 = uint64_t __attribute__((vector_size(64)));

// Vectors go by reference, because the templates below belong to no instruction set until they are inlined.

[[gnu::target("avx2")]] inline void MultiplyAddInto(Words4& a, const Words4& b) {
  const auto product = Words4(_mm256_mul_epu32(__m256i(a), __m256i(b)));
  a = (a + b) + (product + product);
}

[[gnu::target("avx512f")]] inline void MultiplyAddInto(Words8& a, const Words8& b) {
  const auto product = Words8(_mm512_maskz_mul_epu32(0xff, __m512i(a), __m512i(b)));
  a = (a + b) + (product + product);
}

template <int kCount>
[[gnu::target("avx2")]] inline void XorAndRotate(Words4& a, const Words4& b) {
  a ^= b;
  if constexpr (kCount == 63) {
    a = (a + a) | a >> 63;
  } else {
    constexpr uint64_t kLow = RotateRight(0x0706050403020100, kCount);
    constexpr uint64_t kHigh = kLow + 0x0808080808080808;
    a = Words4(_mm256_shuffle_epi8(__m256i(a), __m256i(Words4{kLow, kHigh, kLow, kHigh})));
  }
}

template <int kCount>
[[gnu::target("avx512f")]] inline void XorAndRotate(Words8& a, const Words8& b) {
  a = Words8(_mm512_maskz_ror_epi64(0xff, __m512i(a ^ b), kCount));
}

// In each 128-bit part, x and y become (x1, y0) and (y1, x0).
[[gnu::target("avx2")]] inline void RotateWords(Words4& x, Words4& y) {
  const Words4 first = __builtin_shufflevector(x, y, 1, 4, 3, 6);
  y = __builtin_shufflevector(y, x, 1, 4, 3, 6);
  x = first;
}

[[gnu::target("avx512f")]] inline void RotateWords(Words8& x, Words8& y) {
  const Words8 first = __builtin_shufflevector(x, y, 1, 8, 3, 10, 5, 12, 7, 14);
  y = __builtin_shufflevector(y, x, 1, 8, 3, 10, 5, 12, 7, 14);
  x = first;
}

// Transposes the square of 128-bit parts in v[0] and v[1].
[[gnu::target("avx2")]] inline void TransposeParts(Words4* v) {
  const Words4 first = __builtin_shufflevector(v[0], v[1], 0, 1, 4, 5);
  v[1] = __builtin_shufflevector(v[0], v[1], 2, 3, 6, 7);
  v[0] = first;
}

// The same in v[0] to v[3].
[[gnu::target("avx512f")]] inline void TransposeParts(Words8* v) {
  RXHASH_UNROLL
  for (int round = 0; round < 2; ++round) {
    const Words8 even01 = __builtin_shufflevector(v[0], v[1], 0, 1, 4, 5, 8, 9, 12, 13);
    const Words8 odd01 = __builtin_shufflevector(v[0], v[1], 2, 3, 6, 7, 10, 11, 14, 15);
    v[0] = even01;
    v[1] = __builtin_shufflevector(v[2], v[3], 0, 1, 4, 5, 8, 9, 12, 13);
    v[3] = __builtin_shufflevector(v[2], v[3], 2, 3, 6, 7, 10, 11, 14, 15);
    v[2] = odd01;
  }
}

#elif defined(__aarch64__)

using Words2 = uint64x2_t;

inline void MultiplyAddInto(Words2& a, const Words2& b) {
  const uint32x2_t low_a = vmovn_u64(a);
  const uint32x2_t low_b = vmovn_u64(b);
  a = vmlal_u32(vmlal_u32(a + b, low_a, low_b), low_a, low_b);
}

template <int kCount>
inline void XorAndRotate(Words2& a, const Words2& b) {
  a ^= b;
  if constexpr (kCount == 63) {
    a = vsriq_n_u64(a + a, a, 63);
  } else {
    constexpr uint64_t kLow = RotateRight(0x0706050403020100, kCount);
    const uint8x16_t order = vreinterpretq_u8_u64(Words2{kLow, kLow + 0x0808080808080808});
    a = vreinterpretq_u64_u8(vqtbl1q_u8(vreinterpretq_u8_u64(a), order));
  }
}

// x and y become (x1, y0) and (y1, x0).
inline void RotateWords(Words2& x, Words2& y) {
  const Words2 first = vextq_u64(x, y, 1);
  y = vextq_u64(y, x, 1);
  x = first;
}

// A vector has one 128-bit part.
inline void TransposeParts(Words2* /*v*/) {}

#endif

// Clang's flatten goes only one call deep, so these templates say themselves that they must be inlined.

// Blake2b's G, as Argon2 changes it, on the even and on the odd vectors.
template <typename Words>
[[gnu::always_inline]] inline void MixColumns(Words (&v)[8]) {
  RXHASH_UNROLL
  for (int i = 0; i < 2; ++i) {
    MultiplyAddInto(v[i], v[2 + i]);
    XorAndRotate<32>(v[6 + i], v[i]);
    MultiplyAddInto(v[4 + i], v[6 + i]);
    XorAndRotate<24>(v[2 + i], v[4 + i]);
  }
  RXHASH_UNROLL
  for (int i = 0; i < 2; ++i) {
    MultiplyAddInto(v[i], v[2 + i]);
    XorAndRotate<16>(v[6 + i], v[i]);
    MultiplyAddInto(v[4 + i], v[6 + i]);
    XorAndRotate<63>(v[2 + i], v[4 + i]);
  }
}

template <typename Words>
[[gnu::always_inline]] inline void SwapVectors(Words& a, Words& b) {
  const Words first = a;
  a = b;
  b = first;
}

// The permutation P, once in each 128-bit part of the eight vectors.
template <typename Words>
[[gnu::always_inline]] inline void PermuteParts(Words (&v)[8]) {
  MixColumns(v);
  RotateWords(v[2], v[3]);
  SwapVectors(v[4], v[5]);
  RotateWords(v[6], v[7]);
  SwapVectors(v[6], v[7]);
  MixColumns(v);
  RotateWords(v[2], v[3]);
  SwapVectors(v[2], v[3]);
  SwapVectors(v[4], v[5]);
  RotateWords(v[6], v[7]);
}

// A block is eight rows of eight 128-bit cells. A vector holds neighbouring cells of a row, which suits the pass over
// columns. For the pass over rows, squares of cells are transposed before and after. It calls `on_first_word` as soon
// as the first word of `out` is final.
template <typename Words, typename Function>
[[gnu::always_inline]] inline void CompressInVectors(const Argon2Block& previous, const Argon2Block& reference,
                                                     Argon2Block& out, bool accumulate, const Function& on_first_word) {
  constexpr int kCells = sizeof(Words) / 16;
  constexpr int kPerRow = 8 / kCells;
  const auto* left = reinterpret_cast<const Words*>(&previous);
  const auto* right = reinterpret_cast<const Words*>(&reference);
  auto* result = reinterpret_cast<Words*>(&out);
  Words permuted[8 * kPerRow];
  Words v[8];
  for (int row = 0; row < 8; row += kCells) {
    const auto place = [row](int i) { return (row + i % kCells) * kPerRow + i / kCells; };
    RXHASH_UNROLL
    for (int i = 0; i < 8; ++i) {
      v[i] = left[place(i)] ^ right[place(i)];
      result[place(i)] = accumulate ? result[place(i)] ^ v[i] : v[i];
    }
    RXHASH_UNROLL
    for (int i = 0; i < 8; i += kCells) TransposeParts(&v[i]);
    PermuteParts(v);
    RXHASH_UNROLL
    for (int i = 0; i < 8; i += kCells) TransposeParts(&v[i]);
    RXHASH_UNROLL
    for (int i = 0; i < 8; ++i) permuted[place(i)] = v[i];
  }
  for (int column = 0; column < kPerRow; ++column) {
    RXHASH_UNROLL
    for (int i = 0; i < 8; ++i) v[i] = permuted[i * kPerRow + column];
    PermuteParts(v);
    RXHASH_UNROLL
    for (int i = 0; i < 8; ++i) result[i * kPerRow + column] ^= v[i];
    if (column == 0) on_first_word();
  }
}

inline void PrefetchBlock(const Argon2Block& block) {
  RXHASH_UNROLL
  for (size_t word = 0; word < block.words.size(); word += 8) __builtin_prefetch(&block.words[word]);
}

// A block's first word chooses the random block that the next one needs. That is asked for while the rest of this one
// is computed, since the wait for memory is otherwise as long as the arithmetic.
template <typename Words>
[[gnu::always_inline]] inline void FillSegmentInVectors(std::span<Argon2Block> memory, const crypto::Argon2Shape& shape,
                                                        uint32_t pass, uint32_t slice, uint32_t lane) {
  const crypto::Argon2Segment segment(shape, pass, slice, lane);
  Argon2Block* const own = &memory[size_t{lane} * shape.lane_size];
  const uint32_t end = (slice + 1) * shape.segment_size();
  for (uint32_t column = pass == 0 && slice == 0 ? 2 : slice * shape.segment_size(); column < end; ++column) {
    const Argon2Block& previous = own[(column == 0 ? shape.lane_size : column) - 1];
    const Argon2Block& reference = memory[segment.Reference(column, previous.words[0])];
    CompressInVectors<Words>(previous, reference, own[column], pass != 0, [&] {
      if (column + 1 < end) PrefetchBlock(memory[segment.Reference(column + 1, own[column].words[0])]);
    });
  }
}

// As crypto::FillArgon2d.
template <typename Words>
[[gnu::always_inline]] inline void FillInVectors(const crypto::Argon2Params& params, std::span<Argon2Block> memory) {
  const crypto::Argon2Shape shape = {params.lanes, static_cast<uint32_t>(memory.size() / params.lanes)};
  for (uint32_t lane = 0; lane < shape.lanes; ++lane) {
    std::ranges::copy(FirstArgon2Blocks(params, memory.size(), lane), &memory[size_t{lane} * shape.lane_size]);
  }
  for (uint32_t pass = 0; pass < params.passes; ++pass) {
    for (uint32_t slice = 0; slice < crypto::Argon2Shape::kSlices; ++slice) {
      for (uint32_t lane = 0; lane < shape.lanes; ++lane) FillSegmentInVectors<Words>(memory, shape, pass, slice, lane);
    }
  }
}

#if defined(__x86_64__)

[[gnu::target("avx2"), gnu::flatten]] void FillAvx2(const crypto::Argon2Params& params, std::span<Argon2Block> memory) {
  FillInVectors<Words4>(params, memory);
}

[[gnu::target("avx512f"), gnu::flatten]] void FillAvx512(const crypto::Argon2Params& params,
                                                         std::span<Argon2Block> memory) {
  FillInVectors<Words8>(params, memory);
}

#elif defined(__aarch64__)

[[gnu::flatten]] void FillNeon(const crypto::Argon2Params& params, std::span<Argon2Block> memory) {
  FillInVectors<Words2>(params, memory);
}

#endif

// The last block of a small fill.
std::array<uint64_t, 128> SampleFill(randomx::Argon2Fill fill) {
  std::vector<Argon2Block> memory(16);
  fill({.salt = AsBytes("self-check"), .passes = 2}, memory);
  return memory.back().words;
}

}  // namespace

randomx::Argon2Fill Argon2FillFor([[maybe_unused]] CodePath path) {
#if defined(__x86_64__)
  if (path == CodePath::kAvx512) return FillAvx512;
  if (path == CodePath::kAvx2) return FillAvx2;
#elif defined(__aarch64__)
  if (path == CodePath::kJit) return FillNeon;
#endif
  return randomx::PortableArgon2Fill;
}

randomx::Argon2Fill BestArgon2Fill() {
  for (const CodePath path : {CodePath::kAvx512, CodePath::kAvx2, CodePath::kJit}) {
    if (ProcessorHas(path) && SampleFill(Argon2FillFor(path)) == SampleFill(randomx::PortableArgon2Fill)) {
      return Argon2FillFor(path);
    }
  }
  return randomx::PortableArgon2Fill;
}

}  // namespace rxhash::cpu
