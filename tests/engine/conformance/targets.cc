#include "tests/engine/conformance/targets.h"

#include <unistd.h>

#include <algorithm>
#include <future>
#include <iostream>
#include <map>

#include "engine/cpu/backend.h"
#include "tests/engine/cuda/test_gpu.h"

namespace rxhash::test {
namespace {

using Opened = absl::StatusOr<std::unique_ptr<Backend>>;

// Opens the back end at the first call. It is never destroyed, since at exit the CUDA runtime may be gone before it.
std::function<absl::StatusOr<Backend*>()> OpenOnce(const std::string& name, std::function<Opened()> open) {
  return [name, open = std::move(open)]() -> absl::StatusOr<Backend*> {
    static auto& opened = *new std::map<std::string, Opened>;
    if (!opened.contains(name)) opened[name] = open();
    if (!opened[name].ok()) return opened[name].status();
    return opened[name]->get();
  };
}

Opened OpenFirstGpu() {
  auto gpus = OpenTestGpus({});
  if (!gpus.ok()) return gpus.status();
  const DeviceInfo& info = gpus->front()->info();
  std::cout << "The GPU is " << info.model << ": " << info.code_path << '\n';
  return std::move(gpus->front());
}

}  // namespace

std::vector<Target> AllTargets() {
  std::vector<Target> targets;
  const auto add = [&](const std::string& name, bool interprets, const std::function<Opened()>& open,
                       const std::function<bool(const absl::Status&)>& is_absent) {
    targets.push_back({name + "_light", Mode::kLight, interprets, OpenOnce(name, open), is_absent});
    // An interpreted dataset takes 20 minutes of processor time. cpu_test runs that pairing on a sparse one.
    if (!interprets) targets.push_back({name + "_fast", Mode::kFast, interprets, OpenOnce(name, open), is_absent});
  };
  for (const cpu::CodePath path : cpu::kCodePaths) {
    add(
        std::string("cpu_") + ToString(path), path == cpu::CodePath::kInterpreter,
        [path] { return cpu::OpenCpu({.path = path}); },
        [path](const absl::Status&) { return !cpu::ProcessorHas(path); });
  }
  add(
      "cpu_table_aes", false, [] { return cpu::OpenCpu({.hardware_aes = false}); },
      [](const absl::Status&) { return false; });
  add("gpu", false, OpenFirstGpu, MayLackGpu);
  return targets;
}

size_t CacheCapacity() {
  return std::max<size_t>(2, sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / 4 / randomx::kCacheSize);
}

std::vector<std::shared_ptr<const randomx::Cache>> SharedCaches(std::span<const CacheId> ids) {
  static std::map<CacheId, std::shared_future<std::shared_ptr<const randomx::Cache>>> kept;
  for (const CacheId& id : ids) {
    if (kept.contains(id)) continue;
    const auto unwanted = [&](const auto& entry) { return std::ranges::count(ids, entry.first) == 0; };
    if (kept.size() >= CacheCapacity()) kept.erase(std::ranges::find_if(kept, unwanted));
    kept[id] = std::async(std::launch::async, [id] { return cpu::BuildCache(id.params, id.key).value(); });
  }
  std::vector<std::shared_ptr<const randomx::Cache>> caches;
  for (const CacheId& id : ids) caches.push_back(kept[id].get());
  return caches;
}

}  // namespace rxhash::test
