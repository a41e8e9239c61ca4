// Builds the datasets that several GPUs have between them, and finds out which GPU is to blame for a failure.
#pragma once

#include <future>

#include "engine/cuda/keys/dataset.h"

namespace rxhash::cuda {

// Thread-safe. The members must outlive it.
class SharedDatasets {
 public:
  SharedDatasets(std::vector<Device*> members, double patience_seconds)
      : members_(std::move(members)), patience_(patience_seconds) {}

  // Has every member build its part, all at once, and compares what each then reads with the CPU's `cache`. Fails as
  // CheckHolders does if a member faults. A member other than `asker` has faulted too if it is more than the patience
  // behind the quickest.
  absl::StatusOr<Dataset> Build(const Device& asker, const std::shared_ptr<const randomx::Cache>& cache,
                                const BuildControl& control);

 private:
  // May outlive the build, so it owns all that it uses.
  using Step = std::function<absl::Status(DatasetPart&, const BuildControl&)>;

  absl::Status OnEachPart(const Dataset& dataset, const Device& asker, const BuildControl& control, const Step& step);

  const std::vector<Device*> members_;
  const std::chrono::duration<double> patience_;
  Mutex mutex_;
  // Steps on members that hang. Destroying them waits.
  std::vector<std::future<absl::Status>> given_up_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace rxhash::cuda
