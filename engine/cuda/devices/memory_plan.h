// How a GPU's memory budget is divided between scratchpads and keys, and where a dataset goes. Needs no CUDA.
#pragma once

#include "engine/cuda/backend.h"
#include "engine/cuda/items/segments.h"

namespace rxhash::cuda {

// For the same number of hashes in flight, light mode runs at about this fraction of fast mode's rate.
inline constexpr double kLightModeSpeed = 0.6;

// How the server's GPUs can read each other's memory: the worst over all pairs.
enum class Link { kNone, kPcie, kFast };

struct PlanInput {
  size_t budget_bytes = 0;
  size_t bytes_per_hash = 0;  // A scratchpad and what goes with it.
  size_t wave_size = 0;       // The hashes that fill the GPU once.
  double wave_count = 0;      // How many waves a full batch should have.
  uint32_t gpu_count = 1;
  Link link = Link::kNone;
};

// A placement in segments. A dataset's segments come in this order: on GPUs, in host memory, computed.
struct Split {
  uint32_t on_gpus = 0;
  uint32_t local = 0;  // Of those, how many each GPU holds. With fewer than all, the GPUs share one dataset.
  uint32_t host = 0;

  bool shared() const { return local < on_gpus; }
  bool computes() const { return on_gpus + host < kSegmentCount; }
  friend bool operator==(const Split&, const Split&) = default;
};

struct MemoryPlan {
  std::optional<Split> fast;  // Absent if only light mode is offered.
  std::string reason;         // The placement and why, or why there is none.
  size_t scratchpad_count = 0;
  size_t key_bytes = 0;
  std::vector<std::string> shortfalls;  // Where it gives less than the options ask.

  bool shares_datasets() const { return fast && fast->shared(); }
};

// Fails with ResourceExhausted if the budget cannot hold light mode, or what `options` insist on.
absl::StatusOr<MemoryPlan> PlanMemory(const PlanInput& input, const Options& options);

inline constexpr size_t kSegmentSize = kSegmentItemCount * randomx::kItemSize;
inline constexpr size_t kKeyTablesSize = 256 << 10;  // A key's code and segment table, rounded up.

// What a key takes on each GPU. It includes the cache, which a whole dataset needs only while it is built.
size_t DeviceBytes(const Split& split);

// GPU `member` of `member_count` holds split.local segments from this one on, wrapping around at split.on_gpus.
uint32_t FirstLocalSegment(const Split& split, uint32_t member, uint32_t member_count);

struct SegmentHome {
  uint32_t member;
  uint32_t position;  // Among that GPU's segments.
};

// Where GPU `reader` finds a segment that is on the GPUs: in its own memory if it can.
SegmentHome FindSegment(const Split& split, uint32_t segment, uint32_t reader, uint32_t member_count);

}  // namespace rxhash::cuda
