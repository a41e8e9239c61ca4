// Chooses the next batch of one of the CPU's workers. The CPU has a worker for each core and priority.
#pragma once

#include "engine/scheduler/batching/batches.h"

namespace rxhash::scheduler {

// A few hashes of the oldest work that is ready, from the client queue whose turn it is.
BatchPlan ChooseForCpu(Device& cpu, Priority priority, keys::KeyTable& table, Queue& queue, Time now);

}  // namespace rxhash::scheduler
