#include "engine/keys/build.h"

#include <random>

#include "absl/strings/str_cat.h"
#include "engine/keys/key_table.h"

namespace rxhash::keys {
namespace {

// A fault in a stretch this long is always found, and checking takes under a millisecond.
constexpr uint32_t kCheckedStretch = randomx::kDatasetItemCount / 64;

const DeviceKey& LightCopyOf(const Build& build) {
  return *build.copies.front()->Source(BuildMethod::kGpuDataset)->device_key;
}

// The items that a dataset should hold: by the plain code if the CPU has the cache, and else by the light copy.
absl::StatusOr<std::vector<randomx::Item>> ExpectedItems(const Build& build, std::span<const uint32_t> indices) {
  if (build.cache == nullptr) return LightCopyOf(build).ReadItems(indices);
  std::vector<randomx::Item> items;
  items.reserve(indices.size());
  for (const uint32_t index : indices) items.push_back(randomx::ComputeDatasetItem(*build.cache, index));
  return items;
}

// Checks both ends of a new dataset, and a random item of each stretch between them.
absl::Status CheckDataset(const Build& build, const DeviceKey& dataset) {
  std::minstd_rand random(std::random_device{}());
  std::vector<uint32_t> indices = {0, randomx::kDatasetItemCount - 1};
  for (uint32_t first = 0; first + kCheckedStretch <= randomx::kDatasetItemCount; first += kCheckedStretch) {
    indices.push_back(first + random() % kCheckedStretch);
  }
  RXHASH_ASSIGN_OR_RETURN(const std::vector<randomx::Item> items, dataset.ReadItems(indices));
  RXHASH_ASSIGN_OR_RETURN(const std::vector<randomx::Item> expected, ExpectedItems(build, indices));
  return items == expected ? absl::OkStatus() : absl::DataLossError("a new dataset has a wrong item");
}

absl::StatusOr<std::shared_ptr<const randomx::Cache>> MakeCache(Build& build, Backend& backend,
                                                                const CacheBuilder& build_cache) {
  const KeyId& id = build.copies.front()->key->id;
  if (build.old) {
    const std::shared_ptr<crypto::Argon2Block[]> memory = build.old->cache->blocks;
    build.old.reset();
    // A stalled GPU's build may still be reading the old cache.
    if (memory.use_count() == 1) {
      if (auto cache = backend.ReplaceCache(memory, id.params, AsBytes(id.bytes))) return cache;
    }
  }
  return build_cache(id.params, AsBytes(id.bytes));
}

absl::StatusOr<std::unique_ptr<DeviceKey>> MakeKey(Build& build, Backend& backend, const BuildControl& control) {
  if (build.method == BuildMethod::kGpuDataset) return backend.BuildDataset(LightCopyOf(build), control);
  if (build.old) return backend.ReplaceDataset(std::move(build.old->device_key), build.cache, control);
  return backend.LoadKey(build.cache, build.type->mode, control);
}

absl::Status MakeKeys(Build& build, Backend& backend, const CacheBuilder& build_cache) {
  const KeyId& first = build.copies.front()->key->id;
  BuildControl control = {.should_stop = [&] { return build.stop.load(); },
                          .on_progress = [&](double fraction) { build.progress = fraction; }};
  if (build.method == BuildMethod::kGpuCaches) {
    std::vector<ByteSpan> texts;
    texts.reserve(build.copies.size());
    for (const Copy* copy : build.copies) texts.push_back(AsBytes(copy->key->id.bytes));
    RXHASH_ASSIGN_OR_RETURN(build.results, backend.BuildKeys(first.params, texts, control));
    return absl::OkStatus();
  }
  if (build.method == BuildMethod::kCpuCache) {
    auto cache = MakeCache(build, backend, build_cache);
    if (!cache.ok()) return absl::ResourceExhaustedError(cache.status().message());
    build.cache = *std::move(cache);
    control.should_stop = nullptr;  // The slow part is done, and the key may be wanted again by now.
  }
  RXHASH_ASSIGN_OR_RETURN(std::unique_ptr<DeviceKey> key, MakeKey(build, backend, control));
  build.results.push_back(std::move(key));
  const bool needs_check = build.type->mode == Mode::kFast && !build.type->info->shares_datasets;
  return needs_check ? CheckDataset(build, *build.results.front()) : absl::OkStatus();
}

}  // namespace

void Build::Run(Backend& backend, const CacheBuilder& build_cache, const Clock& clock, KeyObserver& observer) {
  if (old) observer.OnEviction({old->id, type->event_device(), type->mode});
  try {
    status = MakeKeys(*this, backend, build_cache);
  } catch (const std::bad_alloc&) {
    status = absl::ResourceExhaustedError("host memory ran out");
  } catch (const std::system_error& error) {
    status = absl::ResourceExhaustedError(absl::StrCat("cannot start a thread: ", error.what()));
  }
  if (absl::IsCancelled(status) && !stop) status = absl::InternalError("it gave up a key unasked");
  if (!status.ok()) results.clear();
  if (!status.ok() || method != BuildMethod::kCpuCache) cache.reset();
  const double seconds = ToSeconds(clock.Now() - start);
  for (const Copy* copy : copies) observer.OnBuild({copy->key->id, type->event_device(), type->mode, seconds, status});
}

}  // namespace rxhash::keys
