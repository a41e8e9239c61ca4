// Caches and datasets of many keys, within a memory budget on the host and on each GPU.
#pragma once

#include <list>
#include <thread>

#include "engine/keys/key_table.h"

namespace rxhash::keys {

// What a scheduler needs to know of one form of a key.
struct FormView {
  std::optional<State> state;  // Absent if it is neither held nor wanted.
  bool short_of_memory = false;
  // For kFailed. ResourceExhausted: it cannot fit the budget. Unavailable: an allocation failed. Anything else: the
  // device has faulted.
  absl::Status error;
};

// Callers say what they need, and the store's own threads build and evict until that is so. A key's forms are built
// from one cache, which stays for as long as any of them does. No call waits for a build or runs a callback.
// Thread-safe. Must outlive its leases, and its back ends must outlive it.
class KeyStore {
 public:
  struct Config {
    std::vector<Backend*> backends;
    CacheBuilder build_cache;
    size_t host_bytes = 0;
    size_t max_build_count = 1;   // Of caches and GPU keys. The CPU builds one dataset at a time beside them.
    int dataset_niceness = 0;     // For the CPU's datasets.
    double stall_seconds = 60.0;  // A GPU that is this late with a key has faulted.
    Observer* observer = nullptr;
    const Clock* clock = &Clock::Steady();
    // Both run on the store's threads with no lock held, and may call it.
    std::function<void(const KeyId&)> on_change = [](const KeyId&) {};
    // The device has been retired. DataLoss: its dataset failed the spot check. DeadlineExceeded: it stalled.
    std::function<void(size_t device, const absl::Status&)> on_fault = [](size_t, const absl::Status&) {};
  };

  // A form stays in memory while a lease on it exists. Hold one for a batch, not for a job.
  using Lease = std::shared_ptr<const DeviceKey>;

  explicit KeyStore(Config config);
  ~KeyStore();  // Stops the builds, and waits for them.

  // Replaces what queued work needs of a key. `needs` is indexed by Form::index.
  void SetNeeds(const KeyId& id, std::span<const Need> needs);

  // Has `forms` built once, or kept until Release if `pin`; and `extras` too, if there is room to spare. Fails with
  // ResourceExhausted, and changes nothing, if `forms` do not fit beside the pinned keys.
  absl::Status Prepare(const KeyId& id, std::span<const Form> forms, std::span<const Form> extras, bool pin);

  // Unpins a key, and frees it as soon as nothing requires it. False if it was not there.
  bool Release(const KeyId& id);

  // Null unless the form is ready. Counts `hash_count` hashes to the key.
  Lease Acquire(const KeyId& id, Form form, size_t hash_count);

  // Frees a device's keys and builds no more for it.
  void Retire(size_t device);

  std::vector<FormView> View(const KeyId& id);  // By Form::index.
  KeyInfo Describe(const KeyId& id);
  std::vector<KeyInfo> List();
  std::vector<MemoryUse> Memory();  // The host's, then each device's own.

  // How many prepared keys still lack their caches. Zero if `id` is known, since preparing it adds none.
  size_t PreparationsAhead(const KeyId& id);

  // Builds in progress, each of which keeps a core or more busy.
  size_t build_count() const { return build_count_; }

 private:
  struct Helper {
    std::atomic<bool> done = false;
    std::jthread thread;
  };

  void Manage();
  void Spawn(void (KeyStore::*work)(Slot&), Slot& slot);
  std::optional<size_t> FindStalledDevice(Time now);
  void Build(Slot& slot);
  absl::StatusOr<std::unique_ptr<DeviceKey>> Load(Slot& slot, const std::shared_ptr<const randomx::Cache>& cache);
  void Free(Slot& slot);
  void Poke();
  FormView ViewOf(const Slot& slot) const;
  KeyInfo InfoOf(const Entry& entry) const;

  const Config config_;
  std::atomic<bool> stopping_ = false;
  std::atomic<size_t> build_count_ = 0;

  std::mutex mutex_;
  std::condition_variable wake_;
  KeyTable table_;
  bool poked_ = false;
  bool waiting_ = false;

  std::list<Helper> helpers_;  // The manager's alone.
  std::thread manager_;
};

}  // namespace rxhash::keys
