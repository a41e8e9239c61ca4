#include "engine/scheduler/types/job.h"

#include <string>

#include "absl/strings/escaping.h"
#include "engine/scheduler/types/observer.h"
#include "engine/scheduler/types/options.h"

namespace rxhash::scheduler {
namespace {

template <typename Enum, typename... Names>
std::string_view Nth(Enum value, Names... names) {
  return std::array{names...}.at(static_cast<size_t>(value));
}

}  // namespace

std::string_view Name(Priority priority) { return Nth(priority, "interactive", "bulk"); }

std::string_view Name(Verdict verdict) { return Nth(verdict, "none", "valid", "low_difficulty", "hash_mismatch"); }

std::string_view Name(ModeReason reason) {
  return Nth(reason, "requested", "dataset_ready", "configured", "unsupported", "low_traffic", "dataset_building",
             "no_memory", "build_failed");
}

std::string_view Name(DeviceState state) { return Nth(state, "checking", "healthy", "failed"); }

std::string_view Name(Purpose purpose) { return Nth(purpose, "request", "recheck", "audit", "self_test"); }

std::string_view Name(Fault fault) { return Nth(fault, "error", "stall", "self_test", "bad_dataset", "mismatch"); }

std::string_view Describe(ModeReason reason) {
  return Nth(reason, "the request asked for it", "the key's dataset is ready", "the server is set to light mode",
             "the device has no fast mode", "the key's traffic does not yet pay for a dataset",
             "the dataset is still being built", "the memory budget has no room for the dataset",
             "the dataset could not be allocated");
}

std::vector<KnownAnswer> StandardKnownAnswers() {
  // Two rows of tests/data/generated_vectors.tsv.
  const auto answer = [](std::string_view algorithm, const char* hash) {
    return KnownAnswer{randomx::FindAlgorithm(algorithm), "", "h",
                       LoadBytes<Hash256>(absl::HexStringToBytes(hash).data())};
  };
  return {answer("rx/0", "6c8dd15949a2fabe837c8a87301503a44b73b92b9f7c290d9341f2893b93b6cc"),
          answer("rx/2", "947b8b715f956e5420655463e72dd7be4854faff574afb1b15d44f19b1552006")};
}

}  // namespace rxhash::scheduler
