// What a device offers: prepare a key, run a batch, report its memory.
//
// Errors mean the same for every call. Cancelled: the caller asked to stop. ResourceExhausted: memory ran out, the
// device is sound, and a retry may succeed. Anything else: the device has faulted and should get no more work.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "engine/randomx/cache.h"

namespace rxhash {

enum class DeviceKind { kCpu, kGpu };

// Light computes dataset items from the cache as they are needed. Fast keeps a dataset, or as much of one as the
// device's placement says.
enum class Mode { kLight, kFast };

// What holding one key costs, beyond the CPU's copy of its cache.
struct KeyCost {
  size_t host_bytes = 0;
  size_t device_bytes = 0;     // Counts against DeviceInfo::key_memory_bytes.
  double build_seconds = 0.0;  // A first guess.
  // The part of device_bytes that is needed only while LoadKey runs. BuildDataset never needs it.
  size_t transient_bytes = 0;
};

// How a device does in one mode. Speeds are first guesses for rx/0, to be replaced by measurement.
struct ModeInfo {
  bool available = false;
  std::string placement;  // Where the dataset's items come from and why, or why the mode is unavailable.
  KeyCost key_cost;
  size_t full_batch_size = 1;      // The batch at which a worker reaches its best rate. Larger ones run in parts.
  double hashes_per_second = 0.0;  // Of one worker with full batches.
  double min_batch_seconds = 0.0;  // For a batch of one.
};

// How a device builds caches by itself, without the CPU's.
struct CacheBuildInfo {
  size_t max_key_count = 0;  // In one call of BuildKeys. Zero if the device cannot.
  double seconds = 0.0;      // A first guess. One call takes about as long for many keys as for one.
};

// Fixed for the life of a back end.
struct DeviceInfo {
  std::string name;  // "cpu", "gpu0", ...: short and stable, fit for a metric's label.
  DeviceKind kind = DeviceKind::kCpu;
  std::string model;
  std::string code_path;        // Which code runs, and why where a faster one exists.
  size_t worker_count = 1;      // How many workers keep the device busy.
  size_t key_memory_bytes = 0;  // The device's own memory for keys. Zero for the CPU, whose keys are in host memory.
  size_t scratchpad_bytes = 0;  // Of worker_count workers: device memory for a GPU, host memory for the CPU.
  size_t driver_bytes = 0;      // Host memory that its driver takes. The devices of a process share it.
  ModeInfo light;
  ModeInfo fast;
  CacheBuildInfo cache_build;
  std::string uuid;  // Of a GPU, as nvidia-smi shows them.
  std::string pci_address;

  // The devices that say so have one dataset between them for each key, and each holds a part of it.
  // - A key that any of them loads in fast mode serves the workers of all. Until it is destroyed it takes
  //   fast.key_cost.device_bytes on every one of them, and host_bytes once.
  // - So fast mode rests on all of them. While one is out, the others' datasets must not be used, and what they have
  //   computed in fast mode is as doubtful as its own results.
  // - A call that fails through another's fault gives ResourceExhausted, and that device's fault() has the cause.
  // - They check a new dataset themselves, since only they can tell whose part is wrong.
  // They build no caches.
  bool shares_datasets = false;

  const ModeInfo& in(Mode mode) const { return mode == Mode::kFast ? fast : light; }
};

// One key, ready on one device in one mode. Thread-safe. Destroying it frees its memory, and may block meanwhile.
// It must not outlive its back end.
class DeviceKey {
 public:
  virtual ~DeviceKey() = default;
  virtual Mode mode() const = 0;

  // The items as a hash on the device would get them, for comparing with randomx::ComputeDatasetItem.
  virtual absl::StatusOr<std::vector<randomx::Item>> ReadItems(std::span<const uint32_t> indices) const = 0;
};

// Polled during long calls, possibly from several threads. True ends the call with Cancelled. May be empty.
using StopCheck = std::function<bool()>;

struct BuildControl {
  StopCheck should_stop;
  std::function<void(double fraction)> on_progress;  // May be empty, and may be called from several threads.
};

struct BatchItem {
  const DeviceKey* key = nullptr;  // From this back end, for the cache parameters of the batch's algorithm.
  ByteSpan input;
};

struct BatchResult {
  Hash256 hash{};
};

// Any number of items, which may differ in key, mode and length. Runs fastest with each key's items side by side.
struct Batch {
  const randomx::Algorithm* algorithm = nullptr;
  std::span<const BatchItem> items;
  StopCheck should_stop;
  bool gives_way = false;  // Whether a CPU worker offers its core to waiting threads after each program.
  // The likely first input of the worker's next batch. A CPU worker fills a scratchpad for it in this batch's last
  // pass.
  std::optional<ByteSpan> next_input;
};

// Owns scratchpads and runs one batch at a time. Not thread-safe. Must not outlive its back end.
class Worker {
 public:
  virtual ~Worker() = default;

  // Blocks until `results`, one for each item, are written. After an error none of them counts.
  virtual absl::Status Run(const Batch& batch, std::span<BatchResult> results) = 0;
};

// One device: a GPU, or all the CPU's cores. Thread-safe, and keys can be loaded while batches run.
// The caller keeps the keys it loads within the memory that info() states.
class Backend {
 public:
  virtual ~Backend() = default;
  virtual const DeviceInfo& info() const = 0;

  // A fault that was found outside the device's own calls, such as by a check in the background. It lasts. DataLoss
  // means that the device computed something wrong. Never blocks, and is meant to be polled.
  virtual absl::Status fault() const { return absl::OkStatus(); }

  // Blocks while it builds. The result needs no other DeviceKey, and shares ownership of `cache` only if it reads it
  // later, as the CPU's light mode does.
  virtual absl::StatusOr<std::unique_ptr<DeviceKey>> LoadKey(std::shared_ptr<const randomx::Cache> cache, Mode mode,
                                                             const BuildControl& control) = 0;

  // Builds a cache or a dataset in the host memory of an old one. The operating system clears new memory as it is first
  // written, and in a virtual machine that can take as long as Argon2d does. Only the CPU is asked.
  virtual std::shared_ptr<const randomx::Cache> ReplaceCache(const std::shared_ptr<crypto::Argon2Block[]>& /*memory*/,
                                                             const randomx::CacheParams& /*params*/, ByteSpan /*key*/) {
    return nullptr;  // The caller then frees the memory, and builds the cache as it would any other.
  }
  virtual absl::StatusOr<std::unique_ptr<DeviceKey>> ReplaceDataset(std::unique_ptr<DeviceKey> old,
                                                                    std::shared_ptr<const randomx::Cache> cache,
                                                                    const BuildControl& control) {
    old.reset();
    return LoadKey(std::move(cache), Mode::kFast, control);
  }

  // Builds the caches of `keys` in the device's own memory, all at once, and gives each key in light mode. Nothing has
  // compared these caches with the CPU's. Only for a device whose info().cache_build offers it.
  virtual absl::StatusOr<std::vector<std::unique_ptr<DeviceKey>>> BuildKeys(const randomx::CacheParams& /*params*/,
                                                                            std::span<const ByteSpan> /*keys*/,
                                                                            const BuildControl& /*control*/) {
    return absl::UnimplementedError("this device builds no caches");
  }

  // Builds a key in fast mode from the same key in light mode on this device, which may be destroyed afterwards. Only
  // for a device that offers BuildKeys.
  virtual absl::StatusOr<std::unique_ptr<DeviceKey>> BuildDataset(const DeviceKey& /*light*/,
                                                                  const BuildControl& /*control*/) {
    return absl::UnimplementedError("this device builds datasets only from the CPU's caches");
  }

  // A GPU has memory for info().worker_count workers at a time. The CPU gives as many as are asked for.
  virtual absl::StatusOr<std::unique_ptr<Worker>> NewWorker() = 0;
};

}  // namespace rxhash
