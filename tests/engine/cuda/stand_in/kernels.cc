// The kernels, as far as the code that launches them can tell.

#include <gtest/gtest.h>

#include "engine/cuda/cluster/self_test.h"
#include "engine/cuda/keys/cache_kernel.h"
#include "tests/engine/cuda/stand_in/state.h"

namespace rxhash::stand_in {
namespace {

using cuda::ItemRun;
using cuda::kNoItem;
using cuda::kSegmentItemCount;
using randomx::Item;

constexpr uint32_t kMostWrittenItems = 4096;                // A longer run is only noted.
constexpr size_t kSpotCheckBytes = 512 * sizeof(uint32_t);  // The allocation for the indices of ReadItems.

// The arguments of two kernels.
struct Interpreting {
  const ItemRun* runs;
};
struct Gathering {
  ItemRun run;
  const cuda::SegmentTable* segments;
};

// A null `cache` is one of zeros.
Item ItemOf(const std::vector<cuda::ItemInstruction>& code, uint32_t index, bool wrong, const Item* cache = nullptr) {
  Item registers = randomx::ItemSeedMasks();
  for (uint64_t& r : registers) r ^= (uint64_t{index} + 1) * randomx::kItemMultiplier;
  uint64_t line = index;
  for (const auto& [selector, source, operand] : code) {
    if (selector == cuda::kNextLine) line = registers[source];
    if (selector == cuda::kMixLine && cache != nullptr) {
      std::ranges::transform(registers, cache[line % randomx::kCacheItemCount], registers.begin(), std::bit_xor{});
    }
    if (selector >= cuda::kMixLine) continue;
    uint64_t& target = registers[selector % 8];
    target =
        ApplySuperscalar(static_cast<randomx::SuperscalarOp>(selector / 8), target, registers[source % 8], operand);
  }
  registers[0] ^= wrong ? 1 : 0;
  return registers;
}

// One launch on one GPU.
class Execution {
 public:
  explicit Execution(int ordinal) : ordinal_(ordinal), faults_(TheState().gpus[ordinal].faults) {}

  void Run(const std::string& name, const Launch& launch) {
    const uint8_t* argument = launch.argument.data();
    if (name == "InterpretManyItems") {
      Compute(LoadBytes<ItemRun>(argument), false);
    } else if (name == "InterpretItems") {
      const auto* runs = LoadBytes<Interpreting>(argument).runs;
      for (uint32_t i = 0; i < launch.blocks.y && Touch(runs); ++i) Compute(runs[i], faults_.interpreter_is_wrong);
    } else if (name == "GatherItems") {
      Gather(LoadBytes<Gathering>(argument));
    } else if (name == "FillCaches") {
      FillCaches(LoadBytes<cuda::CacheStep>(argument));
    } else {
      const auto args = LoadBytes<cuda::KernelArgs>(argument);
      if (Touch(args.inputs) && Touch(args.scratchpads) && Touch(args.results) && name == "Finish") Finish(args);
    }
  }

  void RunKeysKernel(const Object& library, const ItemRun& run) {
    EXPECT_EQ(library.ordinal, ordinal_) << "a key's kernel runs on another GPU than it was made for";
    if (library.is_assembled && faults_.assembled_crashes) faults_.is_broken = true;
    Compute(run, library.is_assembled ? faults_.assembled_is_wrong : faults_.compiled_is_wrong);
  }

 private:
  bool Touch(const void* address) {
    const Allocation* allocation = TheState().Holding(address);
    if (allocation != nullptr && TheState().CanReach(ordinal_, *allocation)) return true;
    ADD_FAILURE() << "a kernel on GPU " << ordinal_ << " touches memory that is "
                  << (allocation != nullptr ? "out of its reach" : "not allocated");
    faults_.is_broken = true;
    return false;
  }

  static ItemCode ReadCode(const cuda::ItemInstruction* first) {
    const cuda::ItemInstruction* end = first;
    while (end->selector != cuda::kEndOfItem) ++end;
    return std::make_shared<const std::vector<cuda::ItemInstruction>>(first, end);
  }

  // Only the first item of a trial is computed, and a batch's items are not, since no hash here depends on them.
  void Compute(const ItemRun& run, bool wrong) {
    if (!Touch(run.code) || !Touch(run.cache) || !Touch(run.items) || !Touch(run.items + run.count - 1)) return;
    if (run.indices != nullptr && !Touch(run.indices)) return;
    if (run.indices != nullptr && TheState().Holding(run.indices)->size != kSpotCheckBytes) return;
    const ItemCode code = ReadCode(run.code);
    if (run.count > kMostWrittenItems) {
      TheState().Holding(run.items)->items[run.items] = {code, run.first, run.count, wrong || faults_.spoils_datasets};
    } else if (run.indices == nullptr) {
      for (uint32_t i = 0; i < (run.count == cuda::kTrialItemCount ? 1 : run.count); ++i) {
        run.items[i] = ItemOf(*code, run.first + i, wrong, run.cache);
      }
    } else {
      for (uint32_t i = 0; i < run.count; ++i) {
        if (run.indices[i] != kNoItem) run.items[i] = ItemOf(*code, run.indices[i], wrong);
      }
    }
  }

  // A whole cache stays zeros.
  void FillCaches(const cuda::CacheStep& step) {
    const crypto::Argon2Shape shape = step.shape;
    for (crypto::Argon2Block* memory : std::span(step.caches).first(step.cache_count)) {
      if (!Touch(memory) || shape.lanes * shape.lane_size == randomx::kCacheBlockCount) return;
      for (uint32_t lane = 0; lane < shape.lanes; ++lane) {
        const crypto::Argon2Segment segment(shape, step.pass, step.first_column / shape.segment_size(), lane);
        crypto::Argon2Block* const own = memory + size_t{lane} * shape.lane_size;
        for (uint32_t column = step.first_column; column < step.end_column; ++column) {
          const crypto::Argon2Block& previous = own[(column + shape.lane_size - 1) % shape.lane_size];
          PortableArgon2Compress(previous, memory[segment.Reference(column, previous.words[0])], own[column],
                                 step.pass != 0 && !faults_.argon2_is_wrong);
        }
      }
    }
  }

  // What lies at `address`, if a kernel has written it.
  std::optional<NotedItems> Read(const Item* address) {
    if (!Touch(address)) return std::nullopt;
    const Allocation& allocation = *TheState().Holding(address);
    auto found = allocation.items.upper_bound(address);
    if (found == allocation.items.begin()) return std::nullopt;
    --found;
    NotedItems noted = found->second;
    if (address >= found->first + noted.count) return std::nullopt;
    noted.first += address - found->first;
    noted.wrong |= faults_.misreads_peers && allocation.ordinal != ordinal_;
    noted.wrong |= allocation.ordinal != kHost && TheState().gpus[allocation.ordinal].faults.has_bad_cells &&
                   noted.first % 64 == 1;
    return noted;
  }

  void Gather(const Gathering& arguments) {
    const ItemRun& run = arguments.run;
    if (!Touch(arguments.segments) || !Touch(run.indices) || !Touch(run.items)) return;
    for (uint32_t i = 0; i < run.count; ++i) {
      const Item* segment = (*arguments.segments)[run.indices[i] / kSegmentItemCount];
      if (segment == nullptr) continue;
      const std::optional<NotedItems> noted = Read(segment + run.indices[i] % kSegmentItemCount);
      run.items[i] = noted ? ItemOf(*noted->code, noted->first, noted->wrong) : Item{};
      run.indices[i] = kNoItem;
    }
  }

  bool HasRightItems(const cuda::SegmentTable& table) {
    for (uint32_t segment = 0; segment < table.size(); ++segment) {
      if (table[segment] == nullptr) continue;
      const std::optional<NotedItems> noted = Read(table[segment]);
      if (!noted || noted->wrong || noted->first != segment * kSegmentItemCount) return false;
    }
    return true;
  }

  void Finish(const cuda::KernelArgs& args) {
    static std::map<std::string, Hash256> program_hashes;
    for (uint32_t i = 0; i < args.count && Touch(args.inputs[i].segments); ++i) {
      const cuda::HashInput& input = args.inputs[i];
      Hash256& hash = args.results[i].hash;
      if (input.bytes == nullptr) {  // The start-up test of the VM.
        const randomx::ProgramBytes& program = args.workspaces[i].program;
        const auto [known, is_new] =
            program_hashes.try_emplace(std::string(AsText(BytesOf(program))) + (args.params.v2 ? "2" : "1"));
        if (is_new) known->second = cuda::ExpectedProgramHash(args.params, program);
        hash = known->second;
        hash[0] ^= args.params.v2 && args.on_chip && faults_.v2_is_wrong_on_chip ? 1 : 0;
      } else if (Touch(input.bytes)) {
        hash = test::FakeHash(randomx::Algorithms().front(), {}, {input.bytes, input.size});
        hash[0] ^= HasRightItems(*input.segments) ? 0 : 1;
      }
    }
  }

  const int ordinal_;
  GpuFaults& faults_;
};

}  // namespace

std::map<const void*, std::string>& KernelNames() {
  static std::map<const void*, std::string> names;
  return names;
}

// Every other kernel's argument begins with a KernelArgs.
size_t ArgumentSize(const void* kernel) {
  if (!KernelNames().contains(kernel)) return sizeof(ItemRun);
  const std::string& name = KernelNames().at(kernel);
  if (name == "InterpretManyItems") return sizeof(ItemRun);
  if (name == "InterpretItems") return sizeof(Interpreting);
  if (name == "GatherItems") return sizeof(Gathering);
  return name == "FillCaches" ? sizeof(cuda::CacheStep) : sizeof(cuda::KernelArgs);
}

cudaError_t RunKernel(int ordinal, const Launch& launch) {
  if (KernelNames().contains(launch.kernel)) {
    Execution(ordinal).Run(KernelNames().at(launch.kernel), launch);
  } else if (TheState().objects.contains(launch.kernel)) {
    Execution(ordinal).RunKeysKernel(*TheState().objects.at(launch.kernel), LoadBytes<ItemRun>(launch.argument.data()));
  } else {
    ADD_FAILURE() << "a kernel is launched after its library was unloaded";
    return cudaErrorInvalidResourceHandle;
  }
  return cudaSuccess;
}

}  // namespace rxhash::stand_in
