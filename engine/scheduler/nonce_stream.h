// A nonce range as a window of jobs that moves on as its reader does.
#pragma once

#include "engine/scheduler/engine.h"

namespace rxhash::scheduler {

// As Engine::HashNonces.
absl::StatusOr<std::shared_ptr<NonceStream>> StartNonceStream(const std::shared_ptr<Runtime>& runtime,
                                                              const NonceRange& range, JobOptions options);

}  // namespace rxhash::scheduler
