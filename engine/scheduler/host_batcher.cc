#include "engine/scheduler/host_batcher.h"

namespace rxhash::scheduler {
namespace {

// Bulk work keeps this part of the cores, however many shares and key builds there are.
constexpr size_t kBulkCoreDivisor = 4;

// Niceness is not enough: when every core is busy, Linux lets a thread that wakes wait out another's time slice, which
// is about as long as a hash. So for this long after a share, bulk work gives way to waiting threads as it goes.
constexpr Duration kGiveWayTime = std::chrono::minutes(1);

}  // namespace

bool HostBatcher::HasCoreForBulk() const {
  const size_t bulk = batches_.RunningCount(host_, Priority::kBulk);
  const size_t builds =
      std::ranges::count_if(table_.builds(), [this](const auto& build) { return build->form.device == host_.index; });
  return bulk * kBulkCoreDivisor < host_.info.worker_count ||
         bulk + builds + batches_.RunningCount(host_, Priority::kInteractive) < host_.info.worker_count;
}

Choice HostBatcher::Choose(Priority priority, Time now) {
  if (now < host_.paused_until) return {.retry = host_.paused_until};
  if (priority == Priority::kBulk && !HasCoreForBulk()) return {};
  for (Line& line : queue_.lines(priority)) {
    for (Flow* flow : line.InSight()) {
      const std::optional<Mode> mode = host_.ReadyMode(table_.Find(flow->key), flow->route);
      if (!mode) continue;
      // Idle workers finish a small job sooner than one full batch does.
      const size_t idle = host_.info.worker_count - batches_.RunningCount(host_, priority);
      size_t room = std::min((flow->size + idle - 1) / idle, host_.info.in(*mode).full_batch_size);
      Choice choice = {.mode = *mode, .gives_way = priority == Priority::kBulk && now < gives_way_until_};
      for (auto& [age, task] : flow->tasks) {
        if (room == 0) break;
        room -= choice.picks.emplace_back(flow, &task, std::min(room, task.size())).count;
      }
      if (priority == Priority::kInteractive && flow->route.purpose == Purpose::kRequest)
        gives_way_until_ = now + kGiveWayTime;
      queue_.EndTurn(line);
      return choice;
    }
  }
  return {};
}

}  // namespace rxhash::scheduler
