#include "engine/scheduler/batching/cpu_batcher.h"

namespace rxhash::scheduler {
namespace {

// Bulk work keeps this part of the cores, however many shares and key builds there are.
constexpr size_t kBulkCoreDivisor = 4;

// Niceness is not enough: when every core is busy, Linux lets a thread that wakes wait out another's time slice, which
// is about as long as a hash. So for this long after a share, bulk work gives way to waiting threads as it goes.
constexpr Duration kGiveWayTime = std::chrono::minutes(1);

// Work waits for a dataset only if the build should take at most this part of the time until its deadline.
constexpr double kBuildPartOfDeadline = 0.5;

bool HasCoreForBulk(const Device& cpu, const keys::KeyTable& table) {
  const auto [shares, bulk] = cpu.running_counts;
  const size_t builds =
      std::ranges::count_if(table.builds(), [&](const auto& build) { return build->type->device == cpu.index; });
  return bulk * kBulkCoreDivisor < cpu.info.worker_count || bulk + builds + shares < cpu.info.worker_count;
}

// Light hashes would only take cores from the build of a dataset that is about to serve them far faster. So bulk work
// waits, if it would pay for the build by itself and has time for it. A small job, or a share, never waits.
bool WaitsForDataset(const Device& cpu, const keys::Key* key, const KeyQueue& key_queue, Time now) {
  if (key == nullptr || !(*key)[cpu.fast].awaited || (*key)[cpu.fast].ready()) return false;
  if (key_queue.owner->priority != Priority::kBulk || key_queue.route.mode || !cpu.Takes(key_queue.route)) return false;
  if (!cpu.DatasetPays(*key_queue.route.algorithm, key_queue.size)) return false;
  const double build_seconds = cpu.BuildSeconds(keys::BuildMethod::kLoad, Mode::kFast);
  return key_queue.waiting_items.begin()->second.job->options.deadline >
         now + FromSeconds(build_seconds / kBuildPartOfDeadline);
}

}  // namespace

BatchPlan ChooseForCpu(Device& cpu, Priority priority, keys::KeyTable& table, Queue& queue, Time now) {
  if (priority == Priority::kBulk && !HasCoreForBulk(cpu, table)) return {};
  for (const ClientQueue& client : queue.clients()) {
    if (client.priority != priority) continue;
    bool is_waiting = false;  // For a dataset. Its later keys then get no light hashes either.
    for (KeyQueue* key_queue : client.InSight()) {
      const keys::Key* key = table.Find(key_queue->key);
      is_waiting |= WaitsForDataset(cpu, key, *key_queue, now);
      const std::optional<Mode> mode = cpu.ReadyMode(key, key_queue->route);
      if (!mode || (is_waiting && mode == Mode::kLight)) continue;
      // Idle workers finish a small job sooner than one full batch does.
      const size_t idle = cpu.info.worker_count - cpu.running_counts[Index(priority)];
      size_t room = std::min((key_queue->size + idle - 1) / idle, cpu.info.in(*mode).full_batch_size);
      BatchPlan plan = {.mode = *mode, .gives_way = priority == Priority::kBulk && now < cpu.gives_way_until};
      for (auto& [age, waiting] : key_queue->waiting_items) {
        if (room == 0) break;
        room -= plan.chosen.emplace_back(&waiting, std::min(room, waiting.size())).count;
      }
      const bool is_share = priority == Priority::kInteractive && key_queue->route.purpose == Purpose::kRequest;
      if (is_share) cpu.gives_way_until = now + kGiveWayTime;
      return plan;
    }
  }
  return {};
}

}  // namespace rxhash::scheduler
