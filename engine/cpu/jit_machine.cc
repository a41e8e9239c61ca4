#include "engine/cpu/jit_machine.h"

#include "engine/cpu/tuning.h"
#include "engine/randomx/rounding.h"
#include "engine/system/status.h"

namespace rxhash::cpu {
namespace {

uint64_t XorOfAddressRegisters(const VmState& state, size_t first) {
  return state.registers.r[state.address_registers[first]] ^ state.registers.r[state.address_registers[first + 1]];
}

// Steps 5 and 8 of the specification's chapter 4.6.2. Returns the address of the iteration's dataset item.
uint32_t AdvanceAddresses(const randomx::VmParams& params, VmState& state) {
  const uint32_t address = state.ma;
  const auto mixed = static_cast<uint32_t>(XorOfAddressRegisters(state, 2));
  state.ma = state.mx ^ (params.v2 ? 0 : mixed);
  state.mx = address ^ (params.v2 ? mixed : 0);
  return address;
}

// Steps 7 and 9 to 11, and step 1 of the next iteration.
void FinishIteration(const randomx::VmParams& params, const AesFunctions& aes, const randomx::Item& item,
                     VmState& state) {
  randomx::RegisterFile& registers = state.registers;
  uint8_t* const line0 = state.scratchpad + state.lines[0];
  uint8_t* const line1 = state.scratchpad + state.lines[1];
  RXHASH_UNROLL
  for (size_t i = 0; i < item.size(); ++i) StoreBytes(line1 + 8 * i, registers.r[i] ^= item[i]);
  const uint64_t addresses = XorOfAddressRegisters(state, 0);
  state.lines = {static_cast<uint32_t>(addresses) & (params.l3_size - 64),
                 static_cast<uint32_t>(addresses >> 32) & (params.l3_size - 64)};
  if (params.v2) {
    aes.mix_floats(registers);
  } else {
    RXHASH_UNROLL
    for (size_t i = 0; i < 8; ++i) registers.f[i / 2][i % 2] ^= registers.e[i / 2][i % 2];
  }
  StoreBytes(line0, registers.f);
}

}  // namespace

absl::StatusOr<JitMachine> JitMachine::Create(size_t lane_count, const AesFunctions& aes) {
  JitMachine machine;
  RXHASH_ASSIGN_OR_RETURN(machine.code_, CodeMemory::Create(lane_count * kMaxVmCodeSize));
  machine.aes_ = &aes;
  machine.states_.resize(lane_count);
  machine.staged_code_.resize(lane_count * kMaxVmCodeSize);
  return machine;
}

absl::Status JitMachine::Run(const randomx::VmParams& params, std::span<const randomx::ProgramBytes> programs,
                             const CpuKey& key) {
  const VmForm form = key.dataset() != nullptr && (!params.v2 || aes_->hardware) ? VmForm::kLoop : VmForm::kStep;
  std::array<size_t, kMaxLanes> offsets{};
  size_t size = 0;
  for (size_t lane = 0; lane < programs.size(); ++lane) {
    offsets[lane] = size;
    states_[lane].dataset = key.dataset();
    size += CompileVm(params, programs[lane], form, states_[lane], &staged_code_[size]);
  }
  RXHASH_RETURN_IF_ERROR(code_->Write(ByteSpan(staged_code_).first(size)));
  std::array<VmFunction*, kMaxLanes> functions{};
  for (size_t lane = 0; lane < programs.size(); ++lane) functions[lane] = code_->At<VmFunction>(offsets[lane]);
  const randomx::ScopedRounding callers_rounding(0);
  if (form == VmForm::kStep) {
    RunInLockstep(params, std::span(functions).first(programs.size()), key);
  } else {
    for (size_t lane = 0; lane < programs.size(); ++lane) functions[lane](&states_[lane]);
  }
  return absl::OkStatus();
}

// Every lane stops after the body of an iteration. The items that they know of then are computed together, which fills
// vector registers and lets the wait for one cache line pass in work on another item. That helps even a lone hash.
void JitMachine::RunInLockstep(const randomx::VmParams& params, std::span<VmFunction* const> steps, const CpuKey& key) {
  const size_t lanes = steps.size();
  std::array<uint32_t, 3 * kMaxLanes> indices{};
  alignas(64) std::array<randomx::Item, 3 * kMaxLanes> items;
  const auto run_bodies = [&] {
    for (const VmState& state : std::span(states_).first(lanes)) {
      for (const uint32_t line : state.lines) __builtin_prefetch(state.scratchpad + line);
    }
    for (size_t lane = 0; lane < lanes; ++lane) {
      VmState& state = states_[lane];
      steps[lane](&state);
      indices[lane] = randomx::DatasetIndex(state.dataset_offset, AdvanceAddresses(params, state));
      indices[lanes + lane] = randomx::DatasetIndex(state.dataset_offset, state.ma);
      indices[2 * lanes + lane] = randomx::DatasetIndex(state.dataset_offset, state.mx);
    }
  };
  run_bodies();
  for (uint32_t left = params.iteration_count; left > 0;) {
    const uint32_t known = std::min(KnownItems(params), left);
    key.Fetch(std::span(indices).first(known * lanes), items.data());
    for (uint32_t i = 0; i < known; ++i) {
      for (size_t lane = 0; lane < lanes; ++lane)
        FinishIteration(params, *aes_, items[i * lanes + lane], states_[lane]);
      if (--left > 0) run_bodies();
    }
  }
}

}  // namespace rxhash::cpu
