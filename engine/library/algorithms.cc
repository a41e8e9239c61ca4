#include "engine/library/algorithms.h"

#include "engine/cpu/backend.h"
#include "engine/randomx/interpreter.h"
#include "engine/service/algorithm_file.h"
#include "engine/system/mutex.h"
#include "engine/system/status.h"

namespace rxhash::library {
namespace {

struct AlgorithmList {
  Mutex mutex;
  std::shared_ptr<std::vector<scheduler::KnownAnswer>> answers ABSL_GUARDED_BY(mutex) =
      std::make_shared<std::vector<scheduler::KnownAnswer>>();
};

// Never destroyed, since an engine may be open while the program exits.
AlgorithmList& TheAlgorithmList() {
  static auto* const list = new AlgorithmList;
  return *list;
}

absl::Status CheckKnownAnswer(const randomx::Algorithm& algorithm, const scheduler::KnownAnswer& known) {
  RXHASH_ASSIGN_OR_RETURN(const auto cache, cpu::BuildCache(algorithm.cache, AsBytes(known.key)));
  std::vector<uint8_t> scratchpad(algorithm.vm.l3_size);
  const auto dataset = [&cache](uint32_t index) { return randomx::ComputeDatasetItem(*cache, index); };
  if (randomx::InterpretHash(algorithm.vm, AsBytes(known.input), dataset, scratchpad) == known.hash) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError("the algorithm file's parameters do not give its known answer");
}

}  // namespace

absl::StatusOr<const randomx::Algorithm*> LoadAlgorithm(const std::string& path) {
  RXHASH_ASSIGN_OR_RETURN(const service::AlgorithmDefinition definition, service::ReadAlgorithmFile(path));
  AlgorithmList& list = TheAlgorithmList();
  const MutexLock lock(list.mutex);
  const bool is_new = randomx::FindAlgorithm(definition.name) == nullptr;
  if (is_new && list.answers.use_count() > 1) {
    return absl::InvalidArgumentError("an engine is open; load algorithm files before you open any");
  }
  if (is_new) RXHASH_RETURN_IF_ERROR(CheckKnownAnswer(definition.View(), definition.known_answer));
  const absl::StatusOr<scheduler::KnownAnswer> answer = service::Register(definition);
  if (!answer.ok()) return absl::InvalidArgumentError(answer.status().message());
  if (is_new) list.answers->push_back(*answer);
  return answer->algorithm;
}

LoadedAlgorithms HoldAlgorithms() {
  AlgorithmList& list = TheAlgorithmList();
  const MutexLock lock(list.mutex);
  return list.answers;
}

}  // namespace rxhash::library
