// The GPUs of one server, together.
//
// They are opened together because their plans depend on each other: they may have their datasets between them. Opening
// surveys each GPU, divides its memory, and has it pass the start-up test (self_test.h). A GPU that fails any step is
// left out, and the rest are planned again. gpu_backend.cc then gives each GPU the Backend that the scheduler calls.
#pragma once

#include "engine/cuda/keys/shared_datasets.h"

namespace rxhash::cuda {

struct Cluster {
  std::vector<std::unique_ptr<Device>> devices;
  std::optional<SharedDatasets> shared;  // Either all the devices share their datasets, or none does.
};

// As OpenGpus.
absl::StatusOr<std::shared_ptr<Cluster>> OpenCluster(const Options& options);

}  // namespace rxhash::cuda
