// What must hold between the scheduler's parts. Each part checks its own insides.
#include "engine/scheduler/scheduler.h"

namespace rxhash::scheduler {
namespace {

// Every open item of a job waits in the queue or is in a batch, exactly once. So none is lost, and none runs twice.
absl::Status CheckNoItemIsLost(const Jobs& jobs, const Batches& batches) {
  std::unordered_map<const Job*, size_t> in_batches;
  for (const std::shared_ptr<ActiveBatch>& batch : batches.all()) {
    if (batch->abandoned) continue;
    for (const ActiveBatch::RunningItems& part : batch->parts) in_batches[part.job.get()] += part.items.size();
  }
  for (const auto& [id, job] : jobs.all()) {
    size_t placed_count = in_batches.contains(job.get()) ? in_batches.at(job.get()) : 0;
    for (const WaitingItems* waiting : job->waiting_items) placed_count += waiting->size();
    RXHASH_INVARIANT(placed_count == job->open_count);
  }
  return absl::OkStatus();
}

// A copy counts exactly the running batches and the builds that read it. So none is freed under them, or kept for ever.
absl::Status CheckUsersAreCounted(const keys::KeyTable& table, const Batches& batches) {
  std::unordered_map<const keys::Copy*, size_t> users;
  for (const std::shared_ptr<ActiveBatch>& batch : batches.all()) {
    if (!batch->running) continue;
    for (const ActiveBatch::RunningItems& part : batch->parts) ++users[part.copy];
  }
  for (const std::shared_ptr<keys::Build>& build : table.builds()) {
    for (const keys::Copy* source : build->sources) ++users[source];
  }
  for (const keys::Copy& copy : table.copies()) {
    RXHASH_INVARIANT(copy.user_count == (users.contains(&copy) ? users.at(&copy) : 0));
  }
  return absl::OkStatus();
}

// Keys stay within every budget. A device that has been taken out may never let go, so its copies do not count.
absl::Status CheckKeysFit(const keys::KeyTable& table, const Devices& devices) {
  keys::Memory left = table.budget();
  for (const keys::Copy& copy : table.copies()) {
    if (copy.takes_memory() && devices[copy.type->device].Holds(copy.type->mode)) left -= copy.size();
  }
  RXHASH_INVARIANT(left.min() >= 0);
  return absl::OkStatus();
}

}  // namespace

absl::Status Scheduler::CheckInvariants() const {
  RXHASH_RETURN_IF_ERROR(table_.CheckInvariants());
  RXHASH_RETURN_IF_ERROR(queue_.CheckInvariants());
  RXHASH_RETURN_IF_ERROR(jobs_.CheckInvariants());
  RXHASH_RETURN_IF_ERROR(CheckUsersAreCounted(table_, batches_));
  RXHASH_RETURN_IF_ERROR(CheckKeysFit(table_, devices_));
  return CheckNoItemIsLost(jobs_, batches_);
}

}  // namespace rxhash::scheduler
