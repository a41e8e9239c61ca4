// The one record of each key. A key has a *copy* for each device and mode: a cache for light mode, or a dataset for
// fast mode. Each copy goes round these phases:
//
//   kAbsent -> kBuilding -> kReady -> kEvicted -> kFreeing -> kAbsent
//                  \-> kFailed, and after a pause kAbsent
//
// Batches and builds count as a copy's users, and an evicted copy is freed only when the last has ended. A ready copy
// with no users may instead give its memory to a build, and is then absent at once. The table decides nothing:
// the scheduler's key planner says what to build and evict, and build.h does the slow work.
#pragma once

#include <list>
#include <map>
#include <ranges>
#include <valarray>

#include "engine/keys/build.h"
#include "engine/system/status.h"

namespace rxhash::keys {

// A key counts as recently used for this long. A pool's shares come far more often.
inline constexpr Duration kRecentTime = std::chrono::seconds(30);

// So many bytes on each device, by its index. The CPU's are host memory.
using Memory = std::valarray<int64_t>;

// A kind of copy: a device and a mode. Its memory may lie in host memory and on other GPUs too.
struct CopyType {
  bool is_cpu_cache() const { return info->kind == DeviceKind::kCpu && mode == Mode::kLight; }
  const DeviceInfo* event_device() const { return is_cpu_cache() ? nullptr : info; }

  size_t index;  // Of its copy in each key.
  size_t device;
  const DeviceInfo* info;
  Mode mode;
  Memory size;
  Memory loading_size;  // While it is built from the CPU's cache.
};

// What the last plan made of a copy.
enum class Intent : uint8_t {
  kNone,
  kCrowdedOut,  // A dataset that is not wanted because too few would fit.
  kNoRoom,      // Wanted, but the memory has gone to others.
  kKept,        // Wanted, and has its memory.
};

struct Key;

// One key's cache or dataset on one device.
struct Copy {
  enum class Phase { kAbsent, kBuilding, kReady, kEvicted, kFreeing, kFailed };

  bool ready() const { return phase == Phase::kReady; }
  bool failed() const { return phase == Phase::kFailed; }
  bool held() const { return ready() || (build != nullptr && !build->stop); }
  bool takes_memory() const { return phase != Phase::kAbsent && !failed(); }
  bool pinned(Time now) const { return warming || now < pinned_until; }
  const Memory& size(BuildMethod method) const {
    return method == BuildMethod::kLoad ? type->loading_size : type->size;
  }
  const Memory& size() const { return build != nullptr ? size(build->method) : type->size; }

  // The copy from which it would be built, if any.
  Copy* Source(BuildMethod method) const;

  // Frees its memory, which may block, and tells the observer. In Phase::kFreeing that needs no lock.
  void Free(KeyObserver& observer);

  Key* key = nullptr;
  const CopyType* type = nullptr;
  Phase phase = Phase::kAbsent;
  Build* build = nullptr;  // While kBuilding.
  std::unique_ptr<DeviceKey> device_key;
  std::shared_ptr<const randomx::Cache> cache;  // Of the CPU's light copy.
  bool from_cpu_cache = true;                   // False if it stems from a cache that a GPU built.
  size_t user_count = 0;                        // Batches and builds. An evicted copy is freed when the last has ended.
  absl::Status error;                           // The cause of kFailed,
  Time retry_time{};                            // and when it ends.

  Time pinned_until{};
  bool warming = false;    // Pinned until the engine is ready.
  bool suggested = false;  // A dataset that a caller would like, if there is room to spare.

  Intent intent = Intent::kNone;
  bool awaited = false;                    // A dataset that work waits for though it could run in light mode.
  uint64_t light_hash_count = 0;           // For a dataset: the hashes that it would have sped up.
  std::optional<uint8_t> reported_reason;  // For a dataset: why the observer was last told that it is missing.
};

struct Key {
  Copy& operator[](const CopyType& type) { return copies[type.index]; }
  const Copy& operator[](const CopyType& type) const { return copies[type.index]; }

  bool IsRecent(Time now) const { return !released && now - last_used < kRecentTime; }
  bool IsLive(Time now) const { return reused && (has_work || IsRecent(now)); }
  // A client that goes through many keys, as a chain's audit does, has used this one and moved on.
  bool IsPassed() const { return is_one_of_many && !reused && !has_work; }
  bool IsListed() const;  // Held or wanted, and not just remembered.

  KeyId id;
  std::vector<Copy> copies;
  Copy* cpu_cache = nullptr;  // One of them.

  std::string queue_name;  // Of the client queue whose work asked for it last.
  Time first_wanted{};
  Time last_used{};
  Time last_build{};  // When a build that work waited for last ended.
  uint64_t hash_count = 0;
  bool has_work = false;        // As of the last plan.
  bool reused = false;          // Work has come back for it, or a caller has prepared it.
  bool is_one_of_many = false;  // When it last had work, only bulk clients wanted it, and they wanted other keys too.
  bool released = false;        // To be freed as soon as no work needs it.

  // A key that has been built for work keeps the claim that its wait gave it, until its turn ends.
  Time waiting_since{};
  Time turn_end{};
};

// Not thread-safe.
class KeyTable {
 public:
  // One of `devices` is the CPU.
  KeyTable(std::span<const DeviceInfo* const> devices, size_t host_bytes);

  const std::map<KeyId, Key>& keys() const { return keys_; }
  std::map<KeyId, Key>& keys() { return keys_; }
  auto copies() const { return keys() | std::views::values | std::views::transform(&Key::copies) | std::views::join; }
  auto copies() { return keys() | std::views::values | std::views::transform(&Key::copies) | std::views::join; }
  Key* Find(const KeyId& id);
  Key& FindOrAdd(const KeyId& id, const std::string& queue_name, Time now);

  // GPUs that share their datasets have one type of dataset between them, which is the first one's.
  const CopyType& copy_type(size_t device, Mode mode) const;
  const Memory& budget() const { return budget_; }

  // Reserves the memory of absent copies whose sources are ready. The caller runs the build and gives it back.
  std::shared_ptr<Build> StartBuild(const BuildOrder& order, Time now);
  void EndBuild(Build& build, Time now);
  const std::list<std::shared_ptr<Build>>& builds() const { return builds_; }

  // Lets failed copies be tried again, and forgets keys of which nothing is left.
  void Sweep(Time now);

  KeyInfo Describe(const KeyId& id, Time now) const;
  std::vector<KeyInfo> List(Time now) const;
  MemoryUse MemoryOf(size_t device) const;

  // A copy has a build exactly while it is being built, a key on its device once it is ready, and users only while
  // it holds memory.
  absl::Status CheckInvariants() const;

 private:
  const size_t cpu_;
  Memory budget_;
  std::vector<CopyType> types_;
  std::map<KeyId, Key> keys_;
  std::list<std::shared_ptr<Build>> builds_;
};

}  // namespace rxhash::keys
