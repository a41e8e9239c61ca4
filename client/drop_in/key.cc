#include "client/drop_in/key.h"

#include <algorithm>
#include <cstring>

#include "client/drop_in/notice.h"
#include "client/drop_in/processor.h"
#include "client/drop_in/remote.h"
#include "engine/cpu/backend.h"
#include "engine/system/status.h"

namespace rxhash::compat {
namespace {

Mutex known_keys_mutex;
// Never destroyed: other threads may hash while the program exits.
std::vector<std::weak_ptr<Key>>* known_keys ABSL_GUARDED_BY(known_keys_mutex) = nullptr;

}  // namespace

std::shared_ptr<Key> Key::Find(ByteSpan bytes) {
  const Lock lock(known_keys_mutex);
  if (known_keys == nullptr) known_keys = new std::vector<std::weak_ptr<Key>>;
  std::vector<std::weak_ptr<Key>>& keys = *known_keys;
  std::erase_if(keys, [](const std::weak_ptr<Key>& key) { return key.expired(); });
  for (const std::weak_ptr<Key>& known : keys) {
    if (std::shared_ptr<Key> key = known.lock(); key != nullptr && std::ranges::equal(key->bytes(), bytes)) return key;
  }
  auto key = std::make_shared<Key>(bytes);
  keys.push_back(key);
  return key;
}

void Key::Build() {
  if (light_) return;
  // Both versions of RandomX have this cache.
  cache_ = ValueOrEnd(cpu::BuildCache(randomx::Algorithms().front().cache, bytes_));
  light_.emplace(ValueOrEnd(ValueOrEnd(Processor::Get())->Compile(cache_)));
}

const randomx::Cache& Key::Cache() {
  const Lock lock(mutex_);
  Build();
  return *cache_;
}

const cpu::CpuKey& Key::Light() {
  const Lock lock(mutex_);
  Build();
  return *light_;
}

absl::StatusOr<std::unique_ptr<CacheObject>> CacheObject::Create() {
  auto cache = std::make_unique<CacheObject>();
  if (Remote::Get() != nullptr) return cache;
  // Only this call can report a lack of memory.
  RXHASH_ASSIGN_OR_RETURN(cpu::Mapping pages, cpu::AllocatePages(randomx::kCacheSize, {.huge = false}, "a cache"));
  const Lock lock(cache->mutex_);
  cache->reserved_ = std::move(pages);
  return cache;
}

void CacheObject::SetKey(ByteSpan bytes) {
  const std::shared_ptr<Key> key = Key::Find(bytes);
  {
    const Lock lock(mutex_);
    if (key_ == key) return;
    // The old cache goes before the new one is built.
    key_ = key;
    reserved_.reset();
    UpdateShownMemory();
  }
  if (Remote::Get() == nullptr) key->Light();
}

std::shared_ptr<Key> CacheObject::key() const {
  const Lock lock(mutex_);
  return key_;
}

uint8_t* CacheObject::ShowMemory() {
  const Lock lock(mutex_);
  if (shown_ == nullptr) {
    shown_ = ValueOrEnd(cpu::AllocatePages(randomx::kCacheSize, {.huge = false}, "a copy of a cache"));
    UpdateShownMemory();
  }
  return shown_.get();
}

void CacheObject::UpdateShownMemory() {
  if (shown_ != nullptr && key_ != nullptr) std::memcpy(shown_.get(), key_->Cache().bytes(), randomx::kCacheSize);
}

}  // namespace rxhash::compat
