// The key store's books and its policy: what is held, what is wanted, and what to build or free next.
// Has no thread, lock or clock of its own.
#pragma once

#include <atomic>
#include <map>
#include <set>

#include "engine/keys/clock.h"
#include "engine/keys/key.h"

namespace rxhash::keys {

// A device, by its index, and a mode.
struct Form {
  size_t device = 0;
  Mode mode = Mode::kLight;

  size_t index() const { return 2 * device + (mode == Mode::kFast ? 1 : 0); }
  static Form At(size_t index) { return {index / 2, index % 2 == 1 ? Mode::kFast : Mode::kLight}; }
};

// How much a form is wanted. The last two are required: they keep it from eviction, and evict others to get it.
enum class Need : uint8_t {
  kNone,
  kOptional,  // Built if the cache is there, in memory that is free or has long been unused.
  kBulk,
  kUrgent,
};

struct Entry;

// A key's cache, or one of its forms.
struct Slot {
  enum class Phase {
    kAbsent,
    kBuilding,
    kReady,
    kClosing,  // Gives no new lease, and waits for the last to end.
    kFreeing,
    kFailed,
  };

  bool required() const { return want() >= Need::kBulk; }
  Need want() const { return std::max({need, request, pinned ? Need::kBulk : Need::kNone}); }
  bool holds_memory() const { return phase != Phase::kAbsent && phase != Phase::kFailed; }
  bool leaving() const { return phase == Phase::kClosing || phase == Phase::kFreeing || stop; }

  Entry* entry = nullptr;
  const DeviceInfo* device = nullptr;  // Null for the cache.
  Form form;
  KeyCost cost;

  Phase phase = Phase::kAbsent;
  Need need = Need::kNone;     // Of queued work. The cache's is the highest that a form requires.
  Need request = Need::kNone;  // Of a caller who prepares the key. Ends with the build.
  bool pinned = false;
  bool short_of_memory = false;
  absl::Status error;
  size_t lease_count = 0;
  Time since{};  // When it entered its phase or, while absent, its line.
  Time last_used{};

  std::atomic<bool> stop = false;  // Read by its build.
  std::atomic<double> progress = 0.0;
  std::unique_ptr<DeviceKey> key;
};

struct Entry {
  // The cache first, then the forms by Form::index.
  Slot& cache() { return slots.front(); }
  const Slot& cache() const { return slots.front(); }
  std::span<Slot> forms() { return std::span(slots).subspan(1); }
  std::span<const Slot> forms() const { return std::span(slots).subspan(1); }

  KeyId id;
  std::vector<Slot> slots;
  std::shared_ptr<const randomx::Cache> built_cache;
  uint64_t order = 0;  // Of its last use or, before any, its arrival. Breaks ties in time.
  uint64_t hash_count = 0;
  bool released = false;
};

class KeyTable {
 public:
  struct Plan {
    std::vector<Slot*> builds;  // Now kBuilding, with their memory reserved.
    std::vector<Slot*> frees;   // Now kFreeing.
    bool waiting = false;       // Whether the passing of time may change the plan.
  };

  // How long a required build waits for memory before keys that are in use must take turns with it.
  static constexpr Duration kUrgentPatience = std::chrono::seconds(1);
  static constexpr Duration kBulkPatience = std::chrono::seconds(20);

  KeyTable(std::vector<const DeviceInfo*> devices, size_t host_bytes, size_t max_build_count);

  Entry* Find(const KeyId& id);
  Entry& FindOrAdd(const KeyId& id, Time now);
  std::map<KeyId, Entry>& entries() { return entries_; }

  // Changes one of a slot's wants, by way of `change`.
  void Want(Slot& slot, Time now, const std::function<void(Slot&)>& change);
  void Touch(Slot& slot, Time now);

  // Fails with ResourceExhausted unless the key's cache and `forms` fit beside all that is pinned.
  absl::Status CheckFit(const KeyId& id, std::span<const Form> forms) const;

  // Lets what failed that check be tried again at once.
  void ForgetMisfits(Time now);

  Plan MakePlan(Time now);
  void EndBuild(Slot& slot, const absl::Status& status, Time now);  // A build that was stopped is Cancelled.
  void EndFree(Slot& slot, Time now);

  // Frees a device's keys and builds no more for it.
  void Retire(size_t device, Time now);
  bool retired(const Slot& slot) const { return slot.device != nullptr && pools_[1 + slot.form.device].retired; }

  // The keys whose state has changed since the last call.
  std::set<KeyId> TakeChanges() { return std::exchange(changes_, {}); }

  // The host's, then each device's own.
  std::vector<MemoryUse> Memory() const;

 private:
  // The host's memory or one device's.
  struct Pool {
    size_t budget = 0;
    size_t used = 0;
    Time last_admission{};
    bool retired = false;
    // While a plan is made: what will be free once leaving slots have gone, and whether a required build is waiting.
    size_t spare = 0;
    bool has_waiter = false;
  };

  static size_t BytesIn(size_t pool, const Slot& slot);
  void Enter(Slot& slot, Slot::Phase phase, Time now);
  void Sweep(Entry& entry, Time now, Plan& plan);
  std::vector<Slot*> Line();
  bool HasBuilder(const Slot& slot) const;
  size_t DriverRoom() const;
  bool FindMemory(Slot& slot, size_t driver_room, Time now);
  bool Reclaim(size_t pool, const Slot& slot, size_t bytes, Time now);
  std::vector<Slot*> Victims(size_t pool, const Slot& slot, Time now);
  void Close(Slot& slot, Time now);

  std::vector<const DeviceInfo*> devices_;
  size_t max_build_count_;
  std::vector<Pool> pools_;
  std::map<KeyId, Entry> entries_;
  std::set<KeyId> changes_;
  std::set<const Slot*> building_;
  uint64_t next_order_ = 0;
  size_t urgent_streak_ = 0;
};

}  // namespace rxhash::keys
