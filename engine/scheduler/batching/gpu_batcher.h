// Chooses a GPU's next batch, and when to start it.
#pragma once

#include "engine/scheduler/batching/batches.h"

namespace rxhash::scheduler {

// A GPU needs about as long for one hash as for a thousand. So it takes only the work that it would finish before the
// other devices, and it waits a little when more is about to come. Not thread-safe.
class GpuBatcher {
 public:
  GpuBatcher(const Device& gpu, const Devices& devices, keys::KeyTable& table, Queue& queue)
      : gpu_(gpu), devices_(devices), table_(table), queue_(queue) {}

  // `is_loading` says that keys for its next batch are being made ready.
  BatchPlan Choose(bool is_loading, Time now);

  // Interrupts the running batch if a job would otherwise miss a deadline that it can meet.
  void MakeWayForDeadlines(ActiveBatch& running, Time now);

  void NoteArrival(const Job& job, Time now);
  void NoteEnd(const ActiveBatch& batch, Time now);

 private:
  // All the hashes of a batch have the same algorithm and mode.
  using BatchKind = std::pair<const randomx::Algorithm*, Mode>;

  // Other devices that could run some work now, and in which mode.
  using Rivals = std::map<const Device*, Mode>;

  // Waiting items that the GPU could run. The count is how many of them it takes.
  struct Candidate : ChosenItems {
    bool has_rival;
  };

  // The work of one kind and priority.
  struct Backlog {
    size_t own_count = 0;
    size_t rival_count = 0;
    size_t client_count = 0;
    Rivals rivals;
  };

  // The work of one kind.
  struct Candidates {
    std::vector<std::vector<Candidate>> clients;  // In the order of their turns.
    std::array<Backlog, kPriorities.size()> backlogs;
  };

  Rivals RivalsFor(const KeyQueue& key_queue, Time now) const;
  void AddCandidates(KeyQueue& key_queue, Mode mode, Candidates& found, Time now) const;
  size_t HeedDeadlines(const BatchKind& kind, Candidates& found, Time now) const;
  size_t PartOf(const BatchKind& kind, const Backlog& backlog, size_t beside, bool is_bulk, Time now) const;
  std::vector<ChosenItems> Fill(const BatchKind& kind, Candidates& found, size_t room, Time now) const;
  Time StartTime(const BatchKind& kind, bool is_loading, Time now);
  bool NeedsInterruption(const ClientQueue& client, const ActiveBatch& running, Time now) const;

  const Device& gpu_;
  const Devices& devices_;
  keys::KeyTable& table_;
  Queue& queue_;

  std::map<BatchKind, Time> last_starts_;
  std::optional<BatchKind>
      interrupted_;  // No batch is interrupted until this kind has had a whole one, or has no work.
  Time idle_since_{};
  std::optional<Time> waiting_since_;
  Time last_arrival_{};        // Of a bulk job.
  size_t answered_count_ = 0;  // Bulk jobs that its last batch finished,
  size_t returned_count_ = 0;  // and those that have come since.
};

}  // namespace rxhash::scheduler
