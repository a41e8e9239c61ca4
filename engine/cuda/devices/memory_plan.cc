#include "engine/cuda/devices/memory_plan.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "engine/cuda/ceil_div.h"
#include "engine/system/status.h"

namespace rxhash::cuda {
namespace {

// Once the GPU is full, more scratchpads gain little, and keys get at least one part in this many.
constexpr size_t kKeyShareDivisor = 4;

// A chain's history has this many hashes under each key. A batch of it therefore needs a dataset for each such number
// of scratchpads, and the caches of the keys that follow take longer to build than the batch runs.
constexpr size_t kHashesPerKey = 2048;
constexpr size_t kLeastCachesPerDataset = 2;
constexpr size_t kAmpleCachesPerDataset = 3;

constexpr Split kLight = {};

std::string Mebibytes(size_t bytes) { return absl::StrCat(bytes >> 20, " MiB"); }

Split ToSplit(const Placement& placement, uint32_t gpu_count) {
  const auto segments = [](uint32_t percent) { return (kSegmentCount * percent + 50) / 100; };
  const uint32_t on_gpus = placement.partitioned ? 100 : placement.local + placement.peer;
  Split split{.on_gpus = segments(on_gpus)};
  split.host = segments(on_gpus + (placement.partitioned ? 0 : placement.host)) - split.on_gpus;
  // Between them the GPUs must hold every segment.
  split.local = std::max(segments(placement.local), (split.on_gpus + gpu_count - 1) / gpu_count);
  return split;
}

void FallShort(MemoryPlan& plan, const std::string& shortfall) {
  absl::StrAppend(&plan.reason, "; ", shortfall);
  plan.shortfalls.push_back(shortfall);
}

class Planner {
 public:
  Planner(const PlanInput& input, const Options& options) : input_(input), options_(options) {}

  absl::StatusOr<MemoryPlan> Plan() const {
    if (options_.light_only) return Fit(std::nullopt, "only light mode was asked for");
    if (!options_.placement) return Choose();
    const Placement& placement = *options_.placement;
    if ((placement.partitioned || placement.peer != 0) && input_.link == Link::kNone) {
      RXHASH_ASSIGN_OR_RETURN(MemoryPlan plan, Choose());
      FallShort(plan, absl::StrCat(ToString(placement), " was asked for, but ",
                                   input_.gpu_count == 1 ? "there is only one GPU" : "the GPUs have no peer access"));
      return plan;
    }
    return Fit(ToSplit(placement, input_.gpu_count), absl::StrCat(ToString(placement), ": as asked"));
  }

 private:
  // One key in use, and the next one in light mode if that leaves the scratchpads most of the rest.
  size_t LeastKeyBytes(const Split& split) const {
    const size_t one = DeviceBytes(split);
    const size_t two = one + DeviceBytes(kLight);
    return input_.budget_bytes >= two + DeviceBytes(kLight) ? two : one;
  }

  size_t Room(size_t key_bytes) const {
    return (input_.budget_bytes - std::min(input_.budget_bytes, key_bytes)) / input_.bytes_per_hash;
  }

  // A count that is a little too large is lowered, so that a setting outlives a change in a scratchpad's size.
  size_t AskedCount(const Split& split) const {
    const size_t room = Room(DeviceBytes(split));
    return options_.scratchpad_count <= room + CeilDiv(room, 20) ? std::min(options_.scratchpad_count, room)
                                                                 : options_.scratchpad_count;
  }

  // The rate grows with the hashes in flight until the GPU is full.
  double Speed(const Split& split) const {
    size_t in_flight = std::min(Room(LeastKeyBytes(split)), input_.wave_size);
    if (options_.scratchpad_count != 0) {
      in_flight = Room(DeviceBytes(split)) >= AskedCount(split) ? AskedCount(split) : 0;
    }
    return static_cast<double>(in_flight) * (split.computes() ? kLightModeSpeed : 1.0);
  }

  // A partly computed dataset is as slow as light mode. A quarter in host memory gains 8% at best, for pinned memory
  // and a slower build. So neither is chosen unasked.
  absl::StatusOr<MemoryPlan> Choose() const {
    const Split whole = ToSplit({}, 1);
    const Split partitioned = ToSplit({.local = 0, .partitioned = true}, input_.gpu_count);
    if (input_.link == Link::kFast && Speed(partitioned) > std::max(Speed(whole), Speed(kLight))) {
      return Fit(partitioned, "partitioned: the GPUs' links are fast, and it leaves room for more scratchpads");
    }
    if (Speed(whole) > Speed(kLight)) return Fit(whole, "local=100: the dataset fits");
    return Fit(std::nullopt, absl::StrCat("a dataset would leave too few scratchpads in ",
                                          Mebibytes(input_.budget_bytes), ", so light mode is faster"));
  }

  // The keys of the largest batch of history that fits the budget, up to a batch of `full` hashes.
  size_t HistoryKeyBytes(const Split& split, size_t full) const {
    if (split.computes() || split.shared()) return 0;
    const size_t cache = DeviceBytes(kLight);
    const size_t dataset = DeviceBytes(split) - randomx::kCacheSize;
    const size_t hashing = dataset + kHashesPerKey * input_.bytes_per_hash;
    const size_t count = std::min<size_t>(input_.budget_bytes / (hashing + kLeastCachesPerDataset * cache),
                                          CeilDiv(full, kHashesPerKey));
    const size_t cache_count =
        std::min(kAmpleCachesPerDataset * count, (input_.budget_bytes - count * hashing) / cache);
    return count * dataset + cache_count * cache;
  }

  size_t DefaultScratchpadCount(const Split& split) const {
    // Launches that alternate with computing items are too short to share out a part of a wave.
    const double waves = split.computes() ? std::ceil(input_.wave_count) : input_.wave_count;
    const auto full = static_cast<size_t>(waves * static_cast<double>(input_.wave_size));
    const size_t least = std::max(LeastKeyBytes(split), HistoryKeyBytes(split, full));
    return std::max(std::min(Room(least), input_.wave_size),
                    std::min(Room(std::max(least, input_.budget_bytes / kKeyShareDivisor)), full));
  }

  absl::StatusOr<MemoryPlan> Fit(std::optional<Split> fast, std::string reason) const {
    const Split split = fast.value_or(kLight);
    const size_t count = options_.scratchpad_count != 0 ? AskedCount(split) : DefaultScratchpadCount(split);
    if (count == 0 || count > Room(DeviceBytes(split))) {
      return absl::ResourceExhaustedError(absl::StrCat(
          "a GPU memory budget of ", Mebibytes(input_.budget_bytes), " has room for ", Room(DeviceBytes(split)),
          " scratchpads beside a key of ", Mebibytes(DeviceBytes(split)), ", but needs ", std::max<size_t>(count, 1)));
    }
    MemoryPlan plan{fast, std::move(reason), count, input_.budget_bytes - count * input_.bytes_per_hash};
    if (count < options_.scratchpad_count) FallShort(plan, absl::StrCat("only ", count, " scratchpads fit"));
    return plan;
  }

  const PlanInput& input_;
  const Options& options_;
};

}  // namespace

absl::StatusOr<MemoryPlan> PlanMemory(const PlanInput& input, const Options& options) {
  return Planner(input, options).Plan();
}

size_t DeviceBytes(const Split& split) { return randomx::kCacheSize + kKeyTablesSize + split.local * kSegmentSize; }

uint32_t FirstLocalSegment(const Split& split, uint32_t member, uint32_t member_count) {
  return split.on_gpus * member / member_count;
}

SegmentHome FindSegment(const Split& split, uint32_t segment, uint32_t reader, uint32_t member_count) {
  for (uint32_t member = reader;; member = (member + 1) % member_count) {
    const uint32_t position =
        (segment + split.on_gpus - FirstLocalSegment(split, member, member_count)) % split.on_gpus;
    if (position < split.local) return {member, position};
  }
}

}  // namespace rxhash::cuda
