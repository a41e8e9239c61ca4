#include "engine/cpu/workers.h"

#include <algorithm>
#include <thread>
#include <utility>

#include "engine/cpu/jit_machine.h"
#include "engine/randomx/interpreter.h"
#include "engine/system/status.h"

namespace rxhash::cpu {
namespace {

// Keeps the busiest parts of neighbouring scratchpads, their beginnings, out of the same cache sets.
constexpr size_t kLaneStagger = 16 << 10;

const CpuKey& KeyOf(const BatchItem& item) { return static_cast<const CpuKey&>(*item.key); }

absl::Status CheckForStop(const Batch& batch) {
  return batch.should_stop && batch.should_stop() ? absl::CancelledError("the batch was cancelled") : absl::OkStatus();
}

class InterpretingWorker : public Worker {
 public:
  explicit InterpretingWorker(Mapping scratchpad) : scratchpad_(std::move(scratchpad)) {}

  absl::Status Run(const Batch& batch, std::span<BatchResult> results) override {
    for (size_t i = 0; i < batch.items.size(); ++i) {
      RXHASH_RETURN_IF_ERROR(CheckForStop(batch));
      const BatchItem& item = batch.items[i];
      const auto read_item = [&key = KeyOf(item)](uint32_t index) {
        randomx::Item value;
        key.Fetch({&index, 1}, &value);
        return value;
      };
      const std::span scratchpad(scratchpad_.get(), randomx::kMaxScratchpadSize);
      results[i] = {InterpretHash(batch.algorithm->vm, item.input, read_item, scratchpad)};
    }
    return absl::OkStatus();
  }

 private:
  Mapping scratchpad_;
};

// Works through a batch in groups: one hash in fast mode, and neighbours of one key in light mode.
class JitWorker : public Worker {
 public:
  JitWorker(const Tuning& tuning, const AesFunctions& aes, Mapping scratchpads, JitMachine machine)
      : lockstep_items_(tuning.lockstep_items),
        aes_(aes),
        scratchpads_(std::move(scratchpads)),
        machine_(std::move(machine)),
        seeds_(tuning.lanes()),
        programs_(tuning.lanes()) {}

  absl::Status Run(const Batch& batch, std::span<BatchResult> results) override {
    const randomx::VmParams& params = batch.algorithm->vm;
    std::span<const BatchItem> finished;
    const bool first_is_filled = TakeFilledAhead(batch);
    for (size_t begun = 0;;) {
      const std::span<const BatchItem> next = FirstGroup(params, batch.items.subspan(begun));
      if (!next.empty()) {
        RXHASH_RETURN_IF_ERROR(CheckForStop(batch));
      }
      for (size_t lane = begun == 0 && first_is_filled ? 1 : 0; lane < std::max(finished.size(), next.size()); ++lane) {
        const ByteSpan* input = lane < next.size() ? &next[lane].input : nullptr;
        if (lane == 0 && next.empty()) input = NoteFilledAhead(batch);
        TurnOver(params, lane, lane < finished.size(), input);
        if (lane >= finished.size()) continue;
        results[begun - finished.size() + lane] = {crypto::Blake2b256(BytesOf(machine_.state(lane).registers))};
      }
      if (next.empty()) break;
      uses_later_lanes_ |= next.size() > 1;
      RXHASH_RETURN_IF_ERROR(RunPrograms(batch, next.size(), KeyOf(next[0])));
      begun += next.size();
      finished = next;
    }
    // A batch too small to fill the lanes means that the worker has time to spare, so it keeps one scratchpad only.
    if (batch.items.size() < seeds_.size() && std::exchange(uses_later_lanes_, false))
      ReleasePages(scratchpads_, kHugePageSize);
    return absl::OkStatus();
  }

 private:
  std::span<const BatchItem> FirstGroup(const randomx::VmParams& params, std::span<const BatchItem> items) const {
    if (items.empty()) return items;
    const size_t lanes = items[0].key->mode() == Mode::kFast ? 1 : lockstep_items_ / KnownItems(params);
    size_t size = 1;
    while (size < std::min(lanes, items.size()) && items[size].key == items[0].key) ++size;
    return items.first(size);
  }

  // Gives the input to fill the first lane for as `batch` ends, if it names one.
  const ByteSpan* NoteFilledAhead(const Batch& batch) {
    if (!batch.next_input) return nullptr;
    filled_algorithm_ = batch.algorithm;
    filled_input_.assign(batch.next_input->begin(), batch.next_input->end());
    return &*batch.next_input;
  }

  // Whether the last batch has left the first lane filled for this one's first item.
  bool TakeFilledAhead(const Batch& batch) {
    return std::exchange(filled_algorithm_, nullptr) == batch.algorithm && !batch.items.empty() &&
           std::ranges::equal(filled_input_, batch.items[0].input);
  }

  // Hashes the lane's scratchpad into group A if it has `finished` a hash, and fills it for `next` if there is one.
  void TurnOver(const randomx::VmParams& params, size_t lane, bool finished, const ByteSpan* next) {
    VmState& state = machine_.state(lane);
    state.scratchpad = &scratchpads_[lane * (params.l3_size + kLaneStagger)];
    state.rounding_mode = 0;
    const std::span scratchpad(state.scratchpad, params.l3_size);
    if (next == nullptr) return StoreBytes(&state.registers.a, aes_.hash(params, scratchpad));
    seeds_[lane] = std::bit_cast<randomx::AesState>(crypto::Blake2b512(*next));
    if (finished) {
      StoreBytes(&state.registers.a, aes_.hash_and_fill(params, seeds_[lane], scratchpad));
    } else {
      seeds_[lane] = aes_.fill(params, seeds_[lane], scratchpad);
    }
  }

  absl::Status RunPrograms(const Batch& batch, size_t lanes, const CpuKey& key) {
    const randomx::VmParams& params = batch.algorithm->vm;
    for (uint32_t i = 0; i < params.program_count; ++i) {
      for (size_t lane = 0; lane < lanes; ++lane) {
        if (i > 0) StoreBytes(&seeds_[lane], crypto::Blake2b512(BytesOf(machine_.state(lane).registers)));
        programs_[lane] = aes_.generate(params, seeds_[lane]);
      }
      RXHASH_RETURN_IF_ERROR(machine_.Run(params, std::span(programs_).first(lanes), key));
      if (batch.gives_way) std::this_thread::yield();
    }
    return absl::OkStatus();
  }

  const size_t lockstep_items_;
  const AesFunctions& aes_;
  Mapping scratchpads_;
  JitMachine machine_;
  std::vector<randomx::AesState> seeds_;
  std::vector<randomx::ProgramBytes> programs_;
  bool uses_later_lanes_ = false;
  const randomx::Algorithm* filled_algorithm_ = nullptr;  // Null unless the first lane is filled for filled_input_.
  std::vector<uint8_t> filled_input_;
};

}  // namespace

size_t ScratchpadBytes(const Tuning& tuning) {
  return (tuning.lanes() * (randomx::kMaxScratchpadSize + kLaneStagger) - kLaneStagger + kHugePageSize - 1) /
         kHugePageSize * kHugePageSize;
}

absl::StatusOr<std::unique_ptr<Worker>> NewInterpretingWorker(bool huge_pages) {
  RXHASH_ASSIGN_OR_RETURN(Mapping scratchpad,
                          AllocatePages(randomx::kMaxScratchpadSize, {.huge = huge_pages}, "a scratchpad"));
  return std::make_unique<InterpretingWorker>(std::move(scratchpad));
}

absl::StatusOr<std::unique_ptr<Worker>> NewJitWorker(const Tuning& tuning, const AesFunctions& aes, bool huge_pages) {
  RXHASH_ASSIGN_OR_RETURN(Mapping scratchpads,
                          AllocatePages(ScratchpadBytes(tuning), {.huge = huge_pages}, "scratchpads"));
  RXHASH_ASSIGN_OR_RETURN(JitMachine machine, JitMachine::Create(tuning.lanes(), aes));
  return std::make_unique<JitWorker>(tuning, aes, std::move(scratchpads), std::move(machine));
}

}  // namespace rxhash::cpu
