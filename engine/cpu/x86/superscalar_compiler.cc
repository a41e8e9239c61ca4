#include "engine/cpu/superscalar_compiler.h"

#define XBYAK_NO_OP_NAMES
#include <xbyak/xbyak.h>

#include <bit>
#include <functional>
#include <map>

namespace rxhash::cpu {
namespace {

using randomx::SuperscalarInstruction;
using randomx::SuperscalarOp;
using randomx::SuperscalarProgram;
using Xbyak::Operand;
using Xbyak::Reg64;
using Xbyak::Xmm;
using Xbyak::Ymm;

// Each step emits a few instructions, and leaves nothing in the scratch registers.
using Strand = std::vector<std::function<void()>>;

// Runs all steps, keeping the strands' progress even.
void Weave(const std::vector<Strand>& strands) {
  size_t longest = 0;
  for (const Strand& strand : strands) longest = std::max(longest, strand.size());
  for (size_t turn = 0; turn < longest; ++turn) {
    for (const Strand& strand : strands) {
      const size_t step = turn * strand.size() / longest;
      if (step != (turn + 1) * strand.size() / longest) strand[step]();
    }
  }
}

// An ItemKernel asks for one cache line after every so many instructions of a program. Then few are in flight at once,
// and the last of 16 still has two fifths of the program in which to arrive.
constexpr size_t kStepsBetweenPrefetches = 16;

// Register use: rdi is the items and rsi the groups left. r8-r15 hold a scalar item, and each eight vector registers a
// set, with one item in each lane. rax and rdx are scratch. An ItemKernel keeps the addresses of its items' next cache
// lines on the stack, and loads a set's into r8-r15.
class KernelEmitter : public Xbyak::CodeGenerator {
 public:
  KernelEmitter(const KernelShape& shape, std::span<uint8_t> buffer)
      : CodeGenerator(buffer.size(), buffer.data()), shape_(shape), avx512_(shape.vector_lanes == 8) {}

  void EmitSuperscalarKernel(const SuperscalarProgram& program) {
    Enter();
    align(32);
    const Xbyak::Label top = L();
    std::vector<Strand> strands = {ScalarStrand(program)};
    for (uint32_t set = 0; set < shape_.vector_sets; ++set) {
      Strand& strand = strands.emplace_back();
      for (uint32_t word = 0; word < 8; word += 2) strand.emplace_back([=, this] { LoadWordPair(set, word); });
      AddProgram(program, set, strand);
      for (uint32_t word = 0; word < 8; word += 2) strand.emplace_back([=, this] { StoreWordPair(set, word); });
    }
    Weave(strands);
    add(rdi, shape_.width() * sizeof(randomx::Item));
    dec(rsi);
    jnz(top);
    Leave();
  }

  // As randomx::ComputeDatasetItem.
  void EmitItemKernel(const randomx::Cache& cache) {
    Enter();
    sub(rsp, shape_.width() * sizeof(void*));
    for (uint32_t set = 0; set < shape_.vector_sets; ++set) StartItems(cache, set);
    mov(rdi, rsi);
    for (const SuperscalarProgram& program : cache.programs) {
      std::vector<Strand> strands = {PrefetchStrand(program)};
      for (uint32_t set = 0; set < shape_.vector_sets; ++set) AddProgram(program, set, strands.emplace_back());
      Weave(strands);
      for (uint32_t set = 0; set < shape_.vector_sets; ++set) {
        MixLines(set);
        if (&program != &cache.programs.back()) ChooseLines(cache, set, Vector(8 * set + program.address_register));
      }
    }
    for (uint32_t set = 0; set < shape_.vector_sets; ++set) {
      for (uint32_t word = 0; word < 8; word += 2) StoreWordPair(set, word);
    }
    add(rsp, shape_.width() * sizeof(void*));
    Leave();
  }

 private:
  void Enter() {
    for (const Reg64& reg : {r12, r13, r14, r15}) push(reg);
    if (shape_.vector_sets == 0) return;
    vpbroadcastq(LowHalves(), Constant(0xffffffff));
    Clear(Zeros());
  }

  // The constants follow the code.
  void Leave() {
    if (shape_.vector_sets != 0) vzeroupper();
    for (const Reg64& reg : {r15, r14, r13, r12}) pop(reg);
    ret();
    align(64);
    for (const uint64_t value : constant_order_) {
      L(constants_[value]);
      for (uint32_t copy = 0; copy < (shape_.vector_lanes == 4 ? 4 : 1); ++copy) dq(value);
    }
    align(64);
  }

  Xbyak::Address Word(uint32_t item, uint32_t word) const { return ptr[rdi + 64 * item + 8 * word]; }

  // Scalar items.

  static Reg64 Scalar(uint32_t r) { return Reg64(8 + r); }

  Strand ScalarStrand(const SuperscalarProgram& program) {
    Strand strand;
    for (uint32_t item = shape_.width() - shape_.scalar_items; item < shape_.width(); ++item) {
      for (uint32_t r = 0; r < 8; ++r) strand.emplace_back([this, item, r] { mov(Scalar(r), Word(item, r)); });
      for (const SuperscalarInstruction& in : program.instructions) strand.emplace_back([this, &in] { RunScalar(in); });
      for (uint32_t r = 0; r < 8; ++r) strand.emplace_back([this, item, r] { mov(Word(item, r), Scalar(r)); });
    }
    return strand;
  }

  // clang-format off
  void RunScalar(const SuperscalarInstruction& in) {
    const Reg64 dst = Scalar(in.dst);
    const Reg64 src = Scalar(in.src);
    switch (in.op) {
      case SuperscalarOp::kIsubR: sub(dst, src); break;
      case SuperscalarOp::kIxorR: xor_(dst, src); break;
      case SuperscalarOp::kIaddRs: lea(dst, ptr[dst + src * (1 << in.operand)]); break;
      case SuperscalarOp::kImulR: imul(dst, src); break;
      case SuperscalarOp::kIrorC: ror(dst, static_cast<int>(in.operand)); break;
      case SuperscalarOp::kIaddC: add(dst, static_cast<uint32_t>(in.operand)); break;
      case SuperscalarOp::kIxorC: xor_(dst, static_cast<uint32_t>(in.operand)); break;
      case SuperscalarOp::kImulhR: mov(rax, dst); mul(src); mov(dst, rdx); break;
      case SuperscalarOp::kIsmulhR: mov(rax, dst); imul(src); mov(dst, rdx); break;
      case SuperscalarOp::kImulRcp: imul(dst, Constant(in.operand)); break;
    }
  }
  // clang-format on

  // Vector sets. The two instruction sets differ only where avx512_ is tested.

  Ymm Vector(uint32_t index) const { return avx512_ ? Ymm(index, Operand::ZMM, 512) : Ymm(index); }
  Ymm Scratch(uint32_t i) const { return Vector((avx512_ ? 24 : 8) + i); }
  Ymm Zeros() const { return Scratch(6); }
  Ymm LowHalves() const { return Scratch(7); }

  void Xor(const Ymm& to, const Ymm& a, const Operand& b) { avx512_ ? vpxorq(to, a, b) : vpxor(to, a, b); }
  void Clear(const Ymm& to) { Xor(to, to, to); }
  void And(const Ymm& to, const Ymm& a, const Operand& b) { avx512_ ? vpandq(to, a, b) : vpand(to, a, b); }

  // Gives vpmuludq the high halves. Unlike a shift it does not compete with multiplications.
  void SwapHalves(const Ymm& to, const Operand& from) { vpshufd(to, from, 0b10'11'00'01); }

  Xbyak::RegRip PlaceOf(uint64_t value) {
    if (!constants_.contains(value)) constant_order_.push_back(value);
    return rip + constants_[value];
  }
  Xbyak::Address Constant(uint64_t value) { return ptr[PlaceOf(value)]; }

  // A value that is the same in every lane. AVX-512 spreads it as it loads it, and for AVX2 it is stored that wide.
  Xbyak::Address InEveryLane(uint64_t value) { return avx512_ ? ptr_b[PlaceOf(value)] : Constant(value); }

  // Transposes two words of each lane's item into `first` and `second`. Each 128-bit part takes two neighbouring items.
  void Gather(const Ymm& first, const Ymm& second, const std::function<Xbyak::Address(uint32_t lane)>& words_of) {
    for (uint32_t odd = 0; odd < 2; ++odd) {
      const Ymm pairs = Scratch(odd);
      avx512_ ? vbroadcasti32x4(pairs, words_of(odd)) : vbroadcasti128(pairs, words_of(odd));
      for (uint8_t part = 1; part < shape_.vector_lanes / 2; ++part) {
        const Xbyak::Address pair = words_of(odd + 2 * part);
        avx512_ ? vinserti32x4(pairs, pairs, pair, part) : vinserti128(pairs, pairs, pair, part);
      }
    }
    vpunpcklqdq(first, Scratch(0), Scratch(1));
    vpunpckhqdq(second, Scratch(0), Scratch(1));
  }

  void LoadWordPair(uint32_t set, uint32_t word) {
    Gather(Vector(8 * set + word), Vector(8 * set + word + 1),
           [&](uint32_t lane) { return Word(set * shape_.vector_lanes + lane, word); });
  }

  void StoreWordPair(uint32_t set, uint32_t word) {
    vpunpcklqdq(Scratch(0), Vector(8 * set + word), Vector(8 * set + word + 1));
    vpunpckhqdq(Scratch(1), Vector(8 * set + word), Vector(8 * set + word + 1));
    for (uint32_t lane = 0; lane < shape_.vector_lanes; ++lane) {
      const Xbyak::Address pair = Word(set * shape_.vector_lanes + lane, word);
      avx512_ ? vextracti32x4(pair, Scratch(lane % 2), lane / 2) : vextracti128(pair, Scratch(lane % 2), lane / 2);
    }
  }

  void AddProgram(const SuperscalarProgram& program, uint32_t set, Strand& strand) {
    for (const SuperscalarInstruction& in : program.instructions) {
      strand.emplace_back([this, set, &in] { RunVector(in, Vector(8 * set + in.dst), Vector(8 * set + in.src)); });
    }
  }

  // The steps of an ItemKernel that come between its programs.

  Xbyak::Address LineOf(uint32_t item) const { return ptr[rsp + item * sizeof(void*)]; }

  // From the indices at rdi.
  void StartItems(const randomx::Cache& cache, uint32_t set) {
    const Ymm first = Vector(8 * set);
    vpmovzxdq(first, ptr[rdi + set * shape_.vector_lanes * sizeof(uint32_t)]);
    ChooseLines(cache, set, first);
    vpaddq(first, first, InEveryLane(1));
    MultiplyByConstant(first, randomx::kItemMultiplier);
    for (uint32_t r = 1; r < 8; ++r) Xor(Vector(8 * set + r), first, InEveryLane(randomx::ItemSeedMasks()[r]));
  }

  void ChooseLines(const randomx::Cache& cache, uint32_t set, const Ymm& numbers) {
    And(Scratch(0), numbers, InEveryLane(randomx::kCacheItemCount - 1));
    vpsllq(Scratch(0), Scratch(0), std::countr_zero(sizeof(randomx::Item)));
    vpaddq(Scratch(0), Scratch(0), InEveryLane(reinterpret_cast<uintptr_t>(cache.bytes())));
    vmovups(LineOf(set * shape_.vector_lanes), Scratch(0));
  }

  Strand PrefetchStrand(const SuperscalarProgram& program) {
    Strand strand(std::max(program.instructions.size(), shape_.width() * kStepsBetweenPrefetches), [] {});
    for (uint32_t item = 0; item < shape_.width(); ++item) {
      strand[item * kStepsBetweenPrefetches] = [this, item] {
        mov(rax, LineOf(item));
        prefetchnta(ptr[rax]);
      };
    }
    return strand;
  }

  void MixLines(uint32_t set) {
    for (uint32_t lane = 0; lane < shape_.vector_lanes; ++lane)
      mov(Scalar(lane), LineOf(set * shape_.vector_lanes + lane));
    for (uint32_t word = 0; word < 8; word += 2) {
      Gather(Scratch(2), Scratch(3), [&](uint32_t lane) { return ptr[Scalar(lane) + 8 * word]; });
      for (uint32_t i = 0; i < 2; ++i) Xor(Vector(8 * set + word + i), Vector(8 * set + word + i), Scratch(2 + i));
    }
  }

  // Arithmetic in every lane.

  void AddShifted(const Ymm& dst, const Ymm& src, uint8_t shift) {
    if (shift != 0) vpsllq(Scratch(0), src, shift);
    vpaddq(dst, dst, shift != 0 ? Scratch(0) : src);
  }

  void RotateLanes(const Ymm& dst, uint8_t count) {
    if (avx512_) return vprorq(dst, dst, count);
    vpsllq(Scratch(0), dst, 64 - count);
    vpsrlq(dst, dst, count);
    vpor(dst, dst, Scratch(0));
  }

  // For AVX2, each of the two 32-bit products that belong in the high half has a zero for its other factor in the low
  // one.
  void MultiplyByConstant(const Ymm& dst, uint64_t value) {
    if (avx512_) return vpmullq(dst, dst, InEveryLane(value));
    vpsllq(Scratch(0), dst, 32);
    vpmulld(Scratch(1), dst, InEveryLane(value << 32));
    vpmuludq(dst, dst, InEveryLane(value));
    vpmulld(Scratch(0), Scratch(0), InEveryLane(value));
    vpaddq(dst, dst, Scratch(1));
    vpaddq(dst, dst, Scratch(0));
  }

  void MultiplyLow(const Ymm& dst, const Ymm& src) {
    if (avx512_) return vpmullq(dst, dst, src);
    // Each half of `crossed` gets the low 32 bits of a low digit times a high one. Both belong in the high half.
    const Ymm crossed = Scratch(0);
    SwapHalves(crossed, src);
    vpmulld(crossed, crossed, dst);
    vpmuludq(dst, dst, src);
    vpandn(Scratch(1), LowHalves(), crossed);
    vpsllq(crossed, crossed, 32);
    vpaddq(dst, dst, Scratch(1));
    vpaddq(dst, dst, crossed);
  }

  // Leaves the high half of the unsigned product as the sum of the first two scratch registers. It is schoolbook
  // multiplication in 32-bit digits, in which no sum overflows.
  void MultiplyIn32BitDigits(const Ymm& a, const Ymm& b) {
    const Ymm high_low = Scratch(0);
    const Ymm low_high = Scratch(1);
    const Ymm low = Scratch(2);
    const Ymm high = Scratch(3);
    SwapHalves(high_low, a);
    SwapHalves(low_high, b);
    vpmuludq(low, a, b);
    vpmuludq(high, high_low, low_high);
    vpmuludq(high_low, high_low, b);
    vpmuludq(low_high, low_high, a);
    vpsrlq(low, low, 32);
    vpaddq(high_low, high_low, low);
    And(low, high_low, LowHalves());
    vpaddq(low_high, low_high, low);
    vpsrlq(high_low, high_low, 32);
    vpsrlq(low_high, low_high, 32);
    vpaddq(high_low, high_low, high);
  }

  // The same with a digit of 52 bits and one of 12. IFMA reads only the low 52 bits of a factor, and adds either half
  // of the 104-bit product to a sum. The product's lowest digit cannot carry, so it is never computed.
  void MultiplyIn52BitDigits(const Ymm& a, const Ymm& b) {
    const Ymm top = Scratch(0);     // Counts in units of 2^104,
    const Ymm middle = Scratch(1);  // and this in units of 2^52.
    const Ymm a_high = Scratch(2);
    const Ymm b_high = Scratch(3);
    Clear(middle);
    Clear(top);
    vpmadd52huq(middle, a, b);
    vpsrlq(a_high, a, 52);
    vpsrlq(b_high, b, 52);
    vpmadd52huq(top, a_high, b);
    vpmadd52luq(middle, a_high, b);
    vpmadd52huq(top, a, b_high);
    vpmadd52luq(middle, a, b_high);
    vpmadd52luq(top, a_high, b_high);
    vpsrlq(middle, middle, 64 - 52);
    vpsllq(top, top, 104 - 64);
  }

  // Subtracts `value` from `from` in the lanes where `sign` is negative.
  void SubtractWhereNegative(const Ymm& from, const Ymm& sign, const Ymm& value) {
    if (avx512_) {
      vpcmpgtq(k1, Zeros(), sign);
      vpsubq(from | k1, from, value);
    } else {
      vblendvpd(Scratch(2), Zeros(), value, sign);
      vpsubq(from, from, Scratch(2));
    }
  }

  void MultiplyHigh(const Ymm& dst, const Ymm& src, bool is_signed) {
    shape_.ifma ? MultiplyIn52BitDigits(dst, src) : MultiplyIn32BitDigits(dst, src);
    // A negative factor, read as unsigned, adds the other factor to the high half.
    if (is_signed) SubtractWhereNegative(Scratch(0), dst, src);
    if (is_signed) SubtractWhereNegative(Scratch(1), src, dst);
    vpaddq(dst, Scratch(0), Scratch(1));
  }

  // clang-format off
  void RunVector(const SuperscalarInstruction& in, const Ymm& dst, const Ymm& src) {
    switch (in.op) {
      case SuperscalarOp::kIsubR: vpsubq(dst, dst, src); break;
      case SuperscalarOp::kIxorR: Xor(dst, dst, src); break;
      case SuperscalarOp::kIaddRs: AddShifted(dst, src, in.operand); break;
      case SuperscalarOp::kImulR: MultiplyLow(dst, src); break;
      case SuperscalarOp::kIrorC: RotateLanes(dst, in.operand); break;
      case SuperscalarOp::kIaddC: vpaddq(dst, dst, InEveryLane(in.operand)); break;
      case SuperscalarOp::kIxorC: Xor(dst, dst, InEveryLane(in.operand)); break;
      case SuperscalarOp::kImulhR: MultiplyHigh(dst, src, /*is_signed=*/false); break;
      case SuperscalarOp::kIsmulhR: MultiplyHigh(dst, src, /*is_signed=*/true); break;
      case SuperscalarOp::kImulRcp: MultiplyByConstant(dst, in.operand); break;
    }
  }
  // clang-format on

  const KernelShape shape_;
  const bool avx512_;
  std::map<uint64_t, Xbyak::Label> constants_;
  std::vector<uint64_t> constant_order_;  // Of first use, which is how the pool is laid out.
};

void AppendKernel(std::span<const SuperscalarProgram> programs, const KernelShape& shape, std::vector<uint8_t>& code,
                  const std::function<void(KernelEmitter&)>& emit) {
  // No instruction becomes more than 128 bytes in a vector set or 16 for a scalar item, its constants included.
  size_t steps = 0;
  for (const SuperscalarProgram& program : programs) steps += program.instructions.size() + 32;
  std::vector<uint8_t> storage(steps * (128 * shape.vector_sets + 16 * shape.scalar_items) + 1024);
  // Xbyak aligns by address.
  const auto buffer = std::span(storage).subspan(-reinterpret_cast<uintptr_t>(storage.data()) % 64);
  KernelEmitter emitter(shape, buffer);
  emit(emitter);
  code.insert(code.end(), buffer.data(), buffer.data() + emitter.getSize());
}

}  // namespace

void CompileSuperscalar(const SuperscalarProgram& program, const KernelShape& shape, std::vector<uint8_t>& code) {
  AppendKernel({&program, 1}, shape, code, [&](KernelEmitter& emitter) { emitter.EmitSuperscalarKernel(program); });
}

void CompileItemKernel(const randomx::Cache& cache, const KernelShape& shape, std::vector<uint8_t>& code) {
  AppendKernel(cache.programs, shape, code, [&](KernelEmitter& emitter) { emitter.EmitItemKernel(cache); });
}

}  // namespace rxhash::cpu
