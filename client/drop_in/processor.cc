#include "client/drop_in/processor.h"

#include "client/drop_in/lock.h"
#include "client/drop_in/notice.h"
#include "engine/cpu/backend.h"
#include "engine/cpu/jit_machine.h"
#include "engine/cpu/self_check.h"
#include "engine/cpu/workers.h"
#include "engine/randomx/rounding.h"
#include "engine/system/status.h"

namespace rxhash::compat {
namespace {

Mutex processor_mutex;
// Never destroyed: other threads may hash while the program exits.
const Processor* chosen_processor ABSL_GUARDED_BY(processor_mutex) = nullptr;

}  // namespace

Processor::Processor(cpu::CodePath path) : tuning_(cpu::TuningFor(path)) {
  // The most that a single hash asks for at a time, so that a worker has a single scratchpad.
  tuning_.lockstep_items = cpu::KnownItems(randomx::FindAlgorithm("rx/2")->vm);
}

absl::StatusOr<const Processor*> Processor::Get() {
  const Lock lock(processor_mutex);
  if (chosen_processor != nullptr) return chosen_processor;
  const randomx::ScopedRounding callers_rounding(0);
  RXHASH_ASSIGN_OR_RETURN(const cpu::ChosenPath chosen, cpu::ChoosePath({}, cpu::ChooseAes(true)));
  if (chosen.path == cpu::CodePath::kInterpreter) Notice("using the slow interpreter (" + chosen.reason + ")");
  chosen_processor = new Processor(chosen.path);
  return chosen_processor;
}

absl::StatusOr<std::unique_ptr<Worker>> Processor::NewWorker() const {
  if (tuning_.shapes.empty()) return cpu::NewInterpretingWorker(/*huge_pages=*/true);
  return cpu::NewJitWorker(tuning_, cpu::ChooseAes(true), /*huge_pages=*/true);
}

absl::StatusOr<cpu::Mapping> Processor::AllocateDataset() const {
  return cpu::AllocateDataset(tuning_, cpu::ChooseAes(true), /*huge_pages=*/true);
}

absl::StatusOr<cpu::ItemComputer> Processor::Compile(std::shared_ptr<const randomx::Cache> cache) const {
  RXHASH_ASSIGN_OR_RETURN(cpu::ItemComputer computer, cpu::ItemComputer::Compile(std::move(cache), tuning_.shapes));
  RXHASH_RETURN_IF_ERROR(computer.Check());
  return computer;
}

}  // namespace rxhash::compat
