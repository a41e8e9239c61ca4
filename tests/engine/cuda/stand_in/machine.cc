#include "tests/engine/cuda/stand_in/machine.h"

#include <gtest/gtest.h>
#include <sys/mman.h>

#include "absl/strings/str_format.h"
#include "tests/engine/cuda/stand_in/state.h"

namespace rxhash::stand_in {
namespace {

std::unique_ptr<State> state_of_machine;

}  // namespace

State& TheState() { return *state_of_machine; }

Allocation* State::Holding(const void* address) {
  auto found = allocations.upper_bound(static_cast<const uint8_t*>(address));
  if (found == allocations.begin()) return nullptr;
  --found;
  return address < found->first + found->second.size ? &found->second : nullptr;
}

bool State::CanReach(int ordinal, const Allocation& allocation) const {
  if (allocation.ordinal == ordinal || allocation.ordinal == kHost) return true;
  return allocation.pool != nullptr ? objects.at(allocation.pool)->readers.contains(ordinal)
                                    : gpus[ordinal].readable_peers.contains(allocation.ordinal);
}

size_t State::UsedBytes(int ordinal) const {
  size_t used = 0;
  for (const auto& [address, allocation] : allocations) used += allocation.ordinal == ordinal ? allocation.size : 0;
  return used;
}

Machine::Machine(std::vector<GpuSpec> gpus, Links links, std::optional<int> driver_version) {
  state_of_machine = std::make_unique<State>();
  for (GpuSpec& spec : gpus) TheState().gpus.emplace_back().spec = std::move(spec);
  TheState().links = links;
  TheState().driver_version = driver_version.value_or(CUDART_VERSION / 1000 * 1000);
}

// A broken GPU refuses to free anything.
Machine::~Machine() {
  const auto is_excused = [this](int ordinal) { return ordinal != kHost && faults(ordinal).is_broken; };
  for (const auto& [handle, object] : TheState().objects) {
    EXPECT_TRUE(is_excused(object->ordinal)) << "a " << object->kind << " is left on GPU " << object->ordinal;
  }
  for (const auto& [address, allocation] : TheState().allocations) {
    EXPECT_TRUE(is_excused(allocation.ordinal)) << allocation.size << " bytes are left on GPU " << allocation.ordinal;
    munmap(const_cast<uint8_t*>(address), allocation.size);
  }
  state_of_machine.reset();
}

GpuFaults& Machine::faults(int ordinal) const { return TheState().gpus.at(ordinal).faults; }

std::set<int> Machine::contexts() const {
  const MutexLock lock(TheState().mutex);
  std::set<int> gpus;
  for (int ordinal = 0; const GpuState& state : TheState().gpus) {
    if (state.has_context) gpus.insert(ordinal);
    ++ordinal;
  }
  return gpus;
}

size_t Machine::used_bytes(int ordinal) const {
  const MutexLock lock(TheState().mutex);
  return TheState().UsedBytes(ordinal);
}

size_t Machine::pinned_bytes() const { return used_bytes(kHost); }

std::string UuidOf(int ordinal) { return absl::StrFormat("GPU-c0ffee%02x-0405-0607-0809-0a0b0c0d0e0f", ordinal); }

std::shared_ptr<const randomx::Cache> ZeroCache(ByteSpan key) {
  static void* const zeros = mmap(nullptr, randomx::kCacheSize, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  const randomx::CacheParams& params = randomx::Algorithms().front().cache;
  return std::make_shared<randomx::Cache>(
      params, std::vector(key.begin(), key.end()),
      randomx::GenerateSuperscalarPrograms(key, params.superscalar_latency),
      std::shared_ptr<crypto::Argon2Block[]>(static_cast<crypto::Argon2Block*>(zeros), [](crypto::Argon2Block*) {}));
}

}  // namespace rxhash::stand_in
