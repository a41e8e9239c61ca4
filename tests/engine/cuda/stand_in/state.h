// What the stand-in runtime keeps.
#pragma once

#include <cuda_runtime_api.h>

#include <deque>
#include <map>

#include "engine/cuda/items/item_code.h"
#include "engine/system/mutex.h"
#include "tests/engine/cuda/stand_in/machine.h"

namespace rxhash::stand_in {

inline constexpr int kHost = -1;

struct GpuState {
  GpuSpec spec;
  GpuFaults faults;
  bool has_context = false;
  std::set<int> readable_peers;                     // Their plain allocations.
  std::map<const void*, size_t> shared_allowances;  // By kernel.
};

using ItemCode = std::shared_ptr<const std::vector<cuda::ItemInstruction>>;

// Consecutive items that a kernel is taken to have written.
struct NotedItems {
  ItemCode code;
  uint32_t first, count;
  bool wrong;
};

struct Allocation {
  size_t size;
  int ordinal;  // Or kHost.
  const void* pool = nullptr;
  std::map<const randomx::Item*, NotedItems> items;
};

struct Launch {
  const void* kernel;
  dim3 blocks;
  std::vector<uint8_t> argument;
};

// A stream, event, graph, pool or library. A library is also the handle of its kernel.
struct Object {
  std::string kind;
  int ordinal;
  std::set<int> readers;         // Of a pool.
  std::vector<Launch> launches;  // Of a graph.
  bool is_assembled = false;     // Of a library.
};

struct State {
  Mutex mutex;
  std::deque<GpuState> gpus;
  Links links = Links::kNone;
  int driver_version = 0;
  std::map<const uint8_t*, Allocation> allocations;
  std::map<const void*, std::unique_ptr<Object>> objects;

  // The allocation that holds `address`, or null.
  Allocation* Holding(const void* address);
  bool CanReach(int ordinal, const Allocation& allocation) const;
  size_t UsedBytes(int ordinal) const;
};

State& TheState();

// The build's kernels, by their names in the source.
std::map<const void*, std::string>& KernelNames();

size_t ArgumentSize(const void* kernel);

// Does what the kernel would, as far as the back end can tell. The state is locked.
cudaError_t RunKernel(int ordinal, const Launch& launch);

}  // namespace rxhash::stand_in
