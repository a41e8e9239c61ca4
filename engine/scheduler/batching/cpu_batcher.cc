#include "engine/scheduler/batching/cpu_batcher.h"

namespace rxhash::scheduler {
namespace {

// Bulk work keeps this part of the cores, however many shares and key builds there are.
constexpr size_t kBulkCoreDivisor = 4;

// Niceness is not enough: when every core is busy, Linux lets a thread that wakes wait out another's time slice, which
// is about as long as a hash. So for this long after a share, bulk work gives way to waiting threads as it goes.
constexpr Duration kGiveWayTime = std::chrono::minutes(1);

bool HasCoreForBulk(const Device& cpu, const keys::KeyTable& table) {
  const auto [shares, bulk] = cpu.running_counts;
  const size_t builds =
      std::ranges::count_if(table.builds(), [&](const auto& build) { return build->type->device == cpu.index; });
  return bulk * kBulkCoreDivisor < cpu.info.worker_count || bulk + builds + shares < cpu.info.worker_count;
}

}  // namespace

BatchPlan ChooseForCpu(Device& cpu, Priority priority, keys::KeyTable& table, Queue& queue, Time now) {
  if (priority == Priority::kBulk && !HasCoreForBulk(cpu, table)) return {};
  for (const ClientQueue& client : queue.clients()) {
    if (client.priority != priority) continue;
    for (KeyQueue* key_queue : client.InSight()) {
      const std::optional<Mode> mode = cpu.ReadyMode(table.Find(key_queue->key), key_queue->route);
      if (!mode) continue;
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
