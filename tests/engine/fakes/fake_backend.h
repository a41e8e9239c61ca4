// A device that computes no RandomX and holds no memory, and that stalls, fails and lies on request.
#pragma once

#include <atomic>
#include <condition_variable>

#include "engine/keys/key.h"
#include "engine/system/mutex.h"

namespace rxhash::test {

// What the fake devices answer: a Blake2b of the algorithm's name, the key and the input.
Hash256 FakeHash(const randomx::Algorithm& algorithm, ByteSpan key, ByteSpan input);

// Shaped like a 2-core CPU and like an H100 with room for `dataset_count` datasets. The speeds only steer the
// scheduler: a fake takes no time unless it is told to.
DeviceInfo FakeCpuInfo();
DeviceInfo FakeGpuInfo(std::string name = "gpu0", size_t dataset_count = 8);

// An H100 that builds its own caches, with memory for so many hashes in flight, datasets and caches.
DeviceInfo FakeCacheBuildingGpuInfo(size_t scratchpad_count, size_t dataset_count, size_t cache_count);

// Waits up to 30 s of real time for `condition`, and gives whether it came true.
bool Eventually(const std::function<bool()>& condition);

// Holds up the threads that pass it while it is closed. Thread-safe.
class Gate {
 public:
  void Close() { Set(0); }
  void Open() { Set(SIZE_MAX); }
  void LetThrough(size_t count) { Set(count); }  // And then be closed.

  // False if `should_stop` ended the wait.
  bool Pass(const StopCheck& should_stop = nullptr);
  size_t waiting() const { return waiting_; }

 private:
  void Set(size_t tickets);

  Mutex mutex_;
  std::condition_variable opened_;
  size_t tickets_ ABSL_GUARDED_BY(mutex_) = SIZE_MAX;
  std::atomic<size_t> waiting_ = 0;
};

// A count of things that exist, and the most that ever did. Thread-safe.
struct Tally {
  void Add(ptrdiff_t amount);
  std::atomic<size_t> now = 0;
  std::atomic<size_t> peak = 0;
};

// Builds caches that have a key and nothing else. Thread-safe. Must outlive them.
class FakeCaches {
 public:
  keys::CacheBuilder builder();

  Gate gate;
  std::atomic<bool> out_of_memory = false;
  std::atomic<size_t> build_count = 0;
  Tally building;
  Tally live;
};

// The switches and counters of a fake device. Thread-safe. Must outlive the back end that it opens.
class FakeDevice {
 public:
  // A batch that has started.
  struct BatchRecord {
    size_t size;
    size_t key_count;
    bool all_fast;
    std::string first_input;
    bool gives_way;
  };

  explicit FakeDevice(DeviceInfo device_info) : info(std::move(device_info)) {}
  std::unique_ptr<Backend> Open();

  std::vector<BatchRecord> batches() const;
  void Record(BatchRecord batch);

  DeviceInfo info;  // May be changed until Open.

  // Makes them devices that have one dataset between them. Call it before Open.
  static void ShareDatasets(const std::vector<FakeDevice*>& members);
  std::vector<FakeDevice*> dataset_holders = {this};  // Each is charged for a dataset that this one loads.

  Gate run_gate;
  Gate light_gate;
  Gate dataset_gate;
  std::atomic<bool> ignores_stop = false;  // A closed gate holds it even when it is asked to stop.
  std::atomic<double> time_scale = 0.0;    // A batch sleeps for this part of the time that `info` promises.
  std::atomic<absl::StatusCode> run_error = absl::StatusCode::kOk;
  std::atomic<absl::StatusCode> light_error = absl::StatusCode::kOk;
  std::atomic<absl::StatusCode> dataset_error = absl::StatusCode::kOk;
  std::atomic<absl::StatusCode> fault = absl::StatusCode::kOk;  // What Backend::fault gives.
  std::atomic<bool> lies = false;                               // Every hash has its lowest bit flipped.
  std::atomic<bool> has_bad_dataset = false;                    // The second half of each dataset is wrong.
  std::atomic<bool> corrupts_caches = false;                    // Those that it builds itself.

  std::atomic<size_t> hash_count = 0;
  std::atomic<size_t> light_count = 0;  // Keys loaded in each mode.
  std::atomic<size_t> dataset_count = 0;
  std::atomic<size_t> own_cache_count = 0;  // Caches that it has built itself,
  std::atomic<size_t> own_cache_calls = 0;  // and in how many calls.
  Tally device_bytes;
  Tally host_bytes;

 private:
  mutable Mutex mutex_;
  std::vector<BatchRecord> batches_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace rxhash::test
