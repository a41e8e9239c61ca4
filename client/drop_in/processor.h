// How this machine computes: the CPU engine's fastest code path, set up for one hash at a time.
#pragma once

#include "engine/backend.h"
#include "engine/cpu/item_computer.h"
#include "engine/cpu/tuning.h"

namespace rxhash::compat {

// Thread-safe.
class Processor {
 public:
  // The first call that succeeds chooses the path, and gives notice if it is a slow one. Fails with ResourceExhausted.
  static absl::StatusOr<const Processor*> Get();

  absl::StatusOr<std::unique_ptr<Worker>> NewWorker() const;

  // As cpu::AllocateDataset.
  absl::StatusOr<cpu::Mapping> AllocateDataset() const;

  absl::StatusOr<cpu::ItemComputer> Compile(std::shared_ptr<const randomx::Cache> cache) const;

 private:
  explicit Processor(cpu::CodePath path);

  cpu::Tuning tuning_;
};

}  // namespace rxhash::compat
