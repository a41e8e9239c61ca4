#include "engine/cuda/items/item_code.h"

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"

namespace rxhash::cuda {
namespace {

using randomx::SuperscalarOp;

bool HasSource(SuperscalarOp op) {
  return op != SuperscalarOp::kIrorC && op != SuperscalarOp::kIaddC && op != SuperscalarOp::kIxorC &&
         op != SuperscalarOp::kImulRcp;
}

// $0 is the destination, $1 the source, $2 the operand and $3 the operand modulo 32.
absl::string_view PtxTemplate(const randomx::SuperscalarInstruction& in) {
  switch (in.op) {
    case SuperscalarOp::kIsubR:
      return "sub.u64 r$0,r$0,r$1;\n";
    case SuperscalarOp::kIxorR:
      return "xor.b64 r$0,r$0,r$1;\n";
    case SuperscalarOp::kIaddRs:
      return "shl.b64 t,r$1,$2; add.u64 r$0,r$0,t;\n";
    case SuperscalarOp::kImulR:
      return "mul.lo.u64 r$0,r$0,r$1;\n";
    case SuperscalarOp::kIrorC:
      return in.operand < 32
                 ? "mov.b64 {x,y},r$0; shf.r.wrap.b32 z,x,y,$3; shf.r.wrap.b32 y,y,x,$3; mov.b64 r$0,{z,y};\n"
                 : "mov.b64 {y,x},r$0; shf.r.wrap.b32 z,x,y,$3; shf.r.wrap.b32 y,y,x,$3; mov.b64 r$0,{z,y};\n";
    case SuperscalarOp::kIaddC:
      return "add.u64 r$0,r$0,$2U;\n";
    case SuperscalarOp::kIxorC:
      return "xor.b64 r$0,r$0,$2U;\n";
    case SuperscalarOp::kImulhR:
      return "mul.hi.u64 r$0,r$0,r$1;\n";
    case SuperscalarOp::kIsmulhR:
      return "mul.hi.s64 r$0,r$0,r$1;\n";
    case SuperscalarOp::kImulRcp:
      return "mul.lo.u64 r$0,r$0,$2U;\n";
  }
  return {};
}

// Leaves the item's index in `next` and its address in `out`.
constexpr absl::string_view kPtxPrologue = R"(.version 6.3
.target sm_75
.address_size 64
.visible .entry $0(.param .align 8 .b8 run[$1]) .maxntid 1024 {
.reg .b64 r<8>, c<8>, t, next, cache, out;
.reg .b32 thread, programs, x, y, z, v<32>;
.reg .pred p;
mov.u32 x,%ctaid.x; mov.u32 y,%tid.x; mov.u32 z,%ntid.x; mad.lo.u32 thread,x,z,y;
ld.param.u32 x,[run+$2]; setp.ge.u32 p,thread,x; @p ret;
ld.param.u32 x,[run+$3]; add.u32 x,x,thread;
ld.param.u64 t,[run+$4]; setp.ne.u64 p,t,0; mad.wide.u32 t,thread,4,t; @p ld.global.u32 x,[t];
setp.eq.u32 p,x,0xffffffff; @p ret;
cvt.u64.u32 next,x;
ld.param.u64 cache,[run+$5];
ld.param.u64 out,[run+$6]; mad.wide.u32 out,thread,64,out;
)";

// `append_program` runs one program on r0 to r7, mixes in the cache line c0 to c7, and leaves its address register in
// `next`.
std::string KernelPtx(absl::FunctionRef<void(std::string& ptx, uint32_t program)> append_program) {
  std::string ptx = absl::Substitute(kPtxPrologue, kItemKernelName, sizeof(ItemRun), offsetof(ItemRun, count),
                                     offsetof(ItemRun, first), offsetof(ItemRun, indices), offsetof(ItemRun, cache),
                                     offsetof(ItemRun, items));
  absl::SubstituteAndAppend(&ptx, "add.u64 t,next,1; mul.lo.u64 t,t,$0U;\n", randomx::kItemMultiplier);
  for (int i = 0; i < 8; ++i) absl::SubstituteAndAppend(&ptx, "xor.b64 r$0,t,$1U;\n", i, randomx::ItemSeedMasks()[i]);
  absl::SubstituteAndAppend(&ptx,
                            "ld.param.u32 programs,[run+$0]; and.b32 x,programs,1; setp.eq.u32 p,x,0;\n"
                            "ld.param.u32 x,[run+$1]; mad.wide.u32 t,x,8,out; @p ld.global.b64 next,[t];\n",
                            offsetof(ItemRun, programs), offsetof(ItemRun, address_register));
  for (int i = 0; i < 8; i += 2)
    absl::SubstituteAndAppend(&ptx, "@p ld.global.v2.b64 {r$0,r$1},[out+$2];\n", i, i + 1, 8 * i);
  for (uint32_t program = 0; program < randomx::kCacheAccesses; ++program) {
    absl::SubstituteAndAppend(&ptx, "and.b32 x,programs,$0; setp.eq.u32 p,x,0; @p bra.uni skipped$1;\n", 1 << program,
                              program);
    absl::SubstituteAndAppend(&ptx, "cvt.u32.u64 x,next; and.b32 x,x,$0; mad.wide.u32 t,x,64,cache;\n",
                              randomx::kCacheItemCount - 1);
    for (int i = 0; i < 8; i += 2)
      absl::SubstituteAndAppend(&ptx, "ld.global.v2.b64 {c$0,c$1},[t+$2];\n", i, i + 1, 8 * i);
    append_program(ptx, program);
    absl::SubstituteAndAppend(&ptx, "skipped$0:\n", program);
  }
  for (int i = 0; i < 8; i += 2)
    absl::SubstituteAndAppend(&ptx, "st.global.v2.b64 [out+$2],{r$0,r$1};\n", i, i + 1, 8 * i);
  return ptx + "}\n";
}

}  // namespace

std::vector<ItemInstruction> EncodeItemCode(std::span<const randomx::SuperscalarProgram> programs) {
  std::vector<ItemInstruction> code;
  for (const randomx::SuperscalarProgram& program : programs) {
    for (const randomx::SuperscalarInstruction& in : program.instructions) {
      code.push_back({static_cast<uint32_t>(in.op) * 8 + in.dst, HasSource(in.op) ? in.src : kNoSource, in.operand});
    }
    code.push_back({kMixLine, kNoSource, 0});
    if (&program != &programs.back()) code.push_back({kNextLine, program.address_register, 0});
  }
  code.insert(code.end(), 2 * kItemCodeChunk, {kEndOfItem, kNoSource, 0});  // The interpreter reads ahead.
  return code;
}

std::string ItemKernelPtx(std::span<const randomx::SuperscalarProgram> programs) {
  return KernelPtx([&](std::string& ptx, uint32_t program) {
    for (const randomx::SuperscalarInstruction& in : programs[program].instructions) {
      absl::SubstituteAndAppend(&ptx, PtxTemplate(in), int{in.dst}, int{in.src}, in.operand, in.operand % 32);
    }
    for (int i = 0; i < 8; ++i) absl::SubstituteAndAppend(&ptx, "xor.b64 r$0,r$0,c$0;\n", i);
    absl::SubstituteAndAppend(&ptx, "mov.b64 next,r$0;\n", int{programs[program].address_register});
  });
}

// A branch that is never taken makes the gap a block of its own, into which the compiler moves nothing. The filler
// keeps more values alive than it takes in, so that the gap has registers to spare.
std::string BlankItemKernelPtx() {
  constexpr uint32_t kValueCount = 26;
  return KernelPtx([](std::string& ptx, uint32_t program) {
    for (int i = 0; i < 8; ++i) absl::SubstituteAndAppend(&ptx, "mov.b64 {v$0,v$1},r$2;\n", 2 * i, 2 * i + 1, i);
    absl::SubstituteAndAppend(&ptx, "ld.param.u32 x,[run+$0]; setp.eq.u32 p,x,$1; mov.b32 v16,0; @p bra.uni after$2;\n",
                              offsetof(ItemRun, count), ~program, program);
    for (uint32_t i = 0; i < kGapSize; ++i) {
      const uint32_t mark = FillerMark(program, i);
      const uint32_t v = i % kValueCount;
      if (i >= kGapSize - kGapOutputCount) {
        absl::SubstituteAndAppend(&ptx, "mul.lo.u32 v$0,v$0,$1;\n", i - (kGapSize - kGapOutputCount), mark);
      } else if (i < kGapInputCount) {
        absl::SubstituteAndAppend(&ptx, "mul.lo.u32 v$0,v$0,$1;\n", v, mark);
      } else if (i < kValueCount) {
        absl::SubstituteAndAppend(&ptx, "lop3.b32 v$0,v$1,$3,v$2,0x78;\n", v, v - 16, v - 15, mark);
      } else {
        // The last round gathers the spare values into the outputs, or they would be dead.
        const uint32_t left = kGapSize - kGapOutputCount - i;
        const bool gathers = left <= kValueCount - kGapOutputCount;
        absl::SubstituteAndAppend(&ptx, "lop3.b32 v$0,v$0,$2,v$1,0x78;\n", gathers ? left : v,
                                  gathers ? kValueCount - left : (v + 7) % kValueCount, mark);
      }
    }
    absl::SubstituteAndAppend(&ptx, "after$0:\n", program);
    for (int i = 0; i < 8; ++i) {
      absl::SubstituteAndAppend(&ptx, "mov.b64 r$2,{v$0,v$1}; xor.b64 r$2,r$2,c$2;\n", 2 * i, 2 * i + 1, i);
      absl::SubstituteAndAppend(&ptx, "setp.eq.u32 p,v16,$0; selp.b64 next,r$0,$1,p;\n", i, i == 0 ? "r0" : "next");
    }
    // No line follows the last program, and its gap would be one instruction short without a use for the number.
    if (program + 1 == randomx::kCacheAccesses) absl::StrAppend(&ptx, "setp.gt.u32 p,v16,7; @p ret;\n");
  });
}

}  // namespace rxhash::cuda
