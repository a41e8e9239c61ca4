// The one record of each key: its copies, their memory, and how it has been used. The table decides nothing; it carries
// out what the key planner says.
#pragma once

#include <list>
#include <map>

#include "engine/keys/build.h"

namespace rxhash::keys {

// A key counts as recently used for this long. A pool's shares come far more often.
inline constexpr Duration kRecentTime = std::chrono::seconds(30);

// A copy's memory. A card's dataset can lie partly on the host.
struct Size {
  size_t host = 0;
  size_t card = 0;
};

// What the last plan made of a copy.
enum class Intent : uint8_t {
  kNone,
  kCrowdedOut,  // A dataset that is not wanted because too few would fit.
  kNoRoom,      // Wanted, but the memory has gone to others.
  kKept,        // Wanted, and has its memory.
};

// A key on one device in one mode.
struct Copy {
  enum class Phase { kAbsent, kBuilding, kReady, kEvicted, kFreeing, kFailed };

  bool ready() const { return phase == Phase::kReady; }
  bool held() const { return ready() || (phase == Phase::kBuilding && !build->stop); }
  bool takes_memory() const { return phase != Phase::kAbsent && phase != Phase::kFailed; }
  bool pinned(Time now) const { return warming || now < pinned_until; }

  Phase phase = Phase::kAbsent;
  Size size;
  Build* build = nullptr;  // While kBuilding.
  std::unique_ptr<DeviceKey> key;
  bool from_host_cache = true;  // False if it stems from a cache that a card built.
  size_t user_count = 0;        // Batches and builds. An evicted copy is freed when the last has ended.
  absl::Status error;           // The cause of kFailed,
  Time retry_time{};            // and when it ends.

  Time pinned_until{};
  bool warming = false;    // Pinned until the engine is ready.
  bool suggested = false;  // A dataset that a caller would like, if there is room to spare.

  Intent intent = Intent::kNone;
  bool awaited = false;                    // A dataset that work waits for though it could run in light mode.
  uint64_t light_hash_count = 0;           // For a dataset: the hashes that it would have sped up.
  std::optional<uint8_t> reported_reason;  // For a dataset: why the observer was last told that it is missing.
};

struct Key {
  Copy& operator[](Form form) { return copies[2 * form.device + static_cast<size_t>(form.mode)]; }
  const Copy& operator[](Form form) const { return copies[2 * form.device + static_cast<size_t>(form.mode)]; }

  bool IsRecent(Time now) const { return !released && now - last_used < kRecentTime; }
  bool IsLive(Time now) const { return reused && (has_work || IsRecent(now)); }

  KeyId id;
  std::vector<Copy> copies;
  std::shared_ptr<const randomx::Cache> cache;  // While the host's light copy is ready.

  std::string line;  // Whose work asked for it last.
  Time first_wanted{};
  Time last_used{};
  Time last_build{};  // When a build that work waited for last ended.
  uint64_t hash_count = 0;
  bool has_work = false;  // As of the last plan.
  bool reused = false;    // Work has come back for it, or a caller has prepared it.
  bool released = false;  // To be freed as soon as no work needs it.

  // A key that has been built for work keeps the claim that its wait gave it, until its turn ends.
  Time waiting_since{};
  Time turn_end{};
};

// Not thread-safe.
class KeyTable {
 public:
  // One of `devices` is the host's CPU.
  KeyTable(std::vector<const DeviceInfo*> devices, size_t host_bytes);

  const std::map<KeyId, Key>& keys() const { return keys_; }
  std::map<KeyId, Key>& keys() { return keys_; }
  Key* Find(const KeyId& id);
  const Key* Find(const KeyId& id) const;
  Key& FindOrAdd(const KeyId& id, const std::string& line, Time now);

  const std::vector<Form>& forms() const { return forms_; }
  Form host_cache() const { return {host_, Mode::kLight}; }
  size_t budget(size_t device) const { return device == host_ ? host_bytes_ : devices_[device]->key_memory_bytes; }

  // The most that a form takes, which it does while it is built from the host's cache, and what it takes otherwise.
  Size LoadingSize(Form form) const;
  Size RestingSize(Form form) const;

  // Fails with ResourceExhausted unless these forms of a key, and its cache, fit beside all else that is pinned.
  absl::Status CheckFit(const KeyId& id, std::span<const Form> forms, Time now) const;

  // A copy stays in memory from Use until EndUse.
  const DeviceKey* Use(Key& key, Form form, size_t hash_count, Time now);
  void EndUse(Key& key, Form form);

  // Reserves the memory of absent copies whose sources are ready. The caller runs the build and gives it back.
  std::shared_ptr<Build> StartBuild(const BuildOrder& order, Time now);
  void EndBuild(Build& build, Time now);
  const std::list<std::shared_ptr<Build>>& builds() const { return builds_; }

  // Lets the host's caches be evicted though builds on this device read them, since it may hang for ever.
  void LetGoOfCaches(size_t device);

  // Stops a copy's build, or lets nobody new use it. The caller runs the disposals that follow and gives them back.
  void Evict(Key& key, Form form);
  std::vector<std::shared_ptr<Disposal>> TakeDisposals() { return std::exchange(disposals_, {}); }
  void EndDisposal(const Disposal& disposal);

  // Lets failed copies be tried again, and forgets keys of which nothing is left.
  void Sweep(Time now);

  // Whether a key is held or wanted, and not just remembered.
  static bool IsListed(const Key& key);
  KeyInfo Describe(const KeyId& id, Time now) const;
  std::vector<KeyInfo> List(Time now) const;
  MemoryUse MemoryOf(size_t device) const;

 private:
  void DisposeIfUnused(Key& key, Form form);

  const std::vector<const DeviceInfo*> devices_;
  const size_t host_;
  const size_t host_bytes_;
  std::vector<Form> forms_;

  std::map<KeyId, Key> keys_;
  std::list<std::shared_ptr<Build>> builds_;
  std::vector<std::shared_ptr<Disposal>> disposals_;
};

}  // namespace rxhash::keys
