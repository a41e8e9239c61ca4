// A machine with several GPUs, behind a stand-in for the CUDA runtime. The back end's own objects are linked to it.
//
// Each thread has a current device, and selecting a GPU makes a context there. Streams, events, graphs, libraries,
// pools and memory belong to one GPU, and using one while another is current fails the test. So does a kernel that
// touches memory which is freed or out of its GPU's reach, and anything that is left when the machine ends.
//
// Work is done as it is queued. Memory takes room only where it is written, and a dataset is only noted. Items are the
// real ones of a cache of zeros. A hash is test::FakeHash's of the empty key, and is wrong if a segment is.
#pragma once

#include <atomic>
#include <set>
#include <string>
#include <vector>

#include "tests/engine/fakes/fake_backend.h"

namespace rxhash::stand_in {

inline constexpr size_t kGiB = size_t{1} << 30;

struct GpuSpec {
  std::string model;
  int architecture;
  int multiprocessor_count;
  size_t shared_bytes;  // For a block.
  size_t free_bytes;
  bool has_pools = true;
  bool is_held = false;  // By another process, exclusively.
};

inline GpuSpec Gtx1080() { return {"GeForce GTX 1080", 61, 20, 48 << 10, 8 * kGiB}; }
inline GpuSpec T4() { return {"Tesla T4", 75, 40, 64 << 10, 15 * kGiB}; }
inline GpuSpec Rtx4090() { return {"GeForce RTX 4090", 89, 128, 99 << 10, 23 * kGiB}; }
inline GpuSpec H100() { return {"H100", 90, 132, 227 << 10, 79 * kGiB}; }
inline GpuSpec Rtx5090() { return {"GeForce RTX 5090", 120, 170, 99 << 10, 31 * kGiB}; }

enum class Links { kNone, kPcie, kNvLink };

// What a test may change while the back end runs.
struct GpuFaults {
  std::atomic<bool> is_broken = false;           // Every call fails, until the context is destroyed.
  std::atomic<bool> refuses_code = false;        // No library loads.
  std::atomic<bool> assembled_is_wrong = false;  // Keys' kernels give other items than the interpreter,
  std::atomic<bool> compiled_is_wrong = false;   // by the way in which they were made.
  std::atomic<bool> assembled_crashes = false;   // Breaks the GPU.
  std::atomic<bool> spoils_datasets = false;     // Writes wrong items, though its trials pass.
  std::atomic<bool> has_bad_cells = false;       // One item in 64 of its datasets is wrong, whoever reads it.
  std::atomic<bool> stays_broken = false;        // A new context is no cure.
  std::atomic<bool> misreads_peers = false;
  std::atomic<bool> argon2_is_wrong = false;
  std::atomic<bool> interpreter_is_wrong = false;  // The one of SuperscalarHash that serves light mode.
  std::atomic<bool> v2_is_wrong_on_chip = false;
  test::Gate launches;
};

// One at a time, which must outlive every back end.
class Machine {
 public:
  // `driver_version` is as CUDART_VERSION, with zero for no driver. The default is the oldest that works.
  explicit Machine(std::vector<GpuSpec> gpus, Links links = Links::kNone, std::optional<int> driver_version = {});
  Machine(const Machine&) = delete;
  Machine& operator=(const Machine&) = delete;
  ~Machine();

  GpuFaults& faults(int ordinal) const;
  std::set<int> contexts() const;
  size_t used_bytes(int ordinal) const;
  size_t pinned_bytes() const;
};

std::string UuidOf(int ordinal);

// A key's real programs, with a cache of zeros.
std::shared_ptr<const randomx::Cache> ZeroCache(ByteSpan key);

}  // namespace rxhash::stand_in
