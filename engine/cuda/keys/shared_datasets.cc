#include "engine/cuda/keys/shared_datasets.h"

#include <random>

#include "absl/strings/str_cat.h"

namespace rxhash::cuda {
namespace {

constexpr auto kPollTime = std::chrono::milliseconds(5);

// The index of a random item of each segment.
std::vector<uint32_t> DrawSample() {
  std::minstd_rand random(std::random_device{}());
  std::vector<uint32_t> indices;
  for (uint32_t first = 0; first < randomx::kDatasetItemCount; first += kSegmentItemCount) {
    indices.push_back(first + random() % std::min<uint32_t>(kSegmentItemCount, randomx::kDatasetItemCount - first));
  }
  return indices;
}

// Compares the items of a sample that the part has filled itself, or those that it has not.
absl::Status CheckSample(const DatasetPart& part, const randomx::Cache& cache, std::vector<uint32_t> indices,
                         bool own) {
  std::erase_if(indices, [&](uint32_t index) { return (part.Find(index / kSegmentItemCount) != nullptr) != own; });
  RXHASH_ASSIGN_OR_RETURN(const std::vector<randomx::Item> items, part.ReadItems(indices));
  for (size_t i = 0; i < indices.size(); ++i) {
    if (items[i] == randomx::ComputeDatasetItem(cache, indices[i])) continue;
    return absl::DataLossError(own ? "its part of a new dataset has a wrong item"
                                   : "it reads a wrong item from the other parts of a new dataset");
  }
  return absl::OkStatus();
}

// What the threads of one step share with the thread that waits for them.
struct StepState {
  explicit StepState(size_t member_count) : progress(member_count) {}

  double MeanProgress() const {
    double sum = 0;
    for (const std::atomic<double>& fraction : progress) sum += fraction;
    return sum / static_cast<double>(progress.size());
  }

  std::atomic<bool> stop = false;
  std::atomic<bool> one_has_ended = false;
  std::vector<std::atomic<double>> progress;
};

absl::Status RunStep(const std::function<absl::Status(DatasetPart&, const BuildControl&)>& step, DatasetPart& part,
                     StepState& state) {
  absl::Status status = step(part, {.should_stop = [&] { return state.stop.load(); },
                                    .on_progress = [&](double fraction) { state.progress[part.member()] = fraction; }});
  state.one_has_ended = true;
  if (status.ok()) return status;
  state.stop = true;
  if (absl::IsResourceExhausted(status)) {
    return absl::ResourceExhaustedError(absl::StrCat(part.device().name, ": ", status.message()));
  }
  if (!absl::IsCancelled(status)) part.device().health.Fail(status);
  return status;
}

}  // namespace

absl::StatusOr<Dataset> SharedDatasets::Build(const Device& asker, const std::shared_ptr<const randomx::Cache>& cache,
                                              const BuildControl& control) {
  Dataset dataset;
  for (Device* member : members_) {
    dataset.push_back(std::make_shared<DatasetPart>(*member, *asker.plan.fast, dataset.size(), members_.size()));
  }
  const BuildControl no_progress = {.should_stop = control.should_stop};
  RXHASH_RETURN_IF_ERROR(
      OnEachPart(dataset, asker, no_progress, [cache](DatasetPart& part, const BuildControl&) -> absl::Status {
        RXHASH_ASSIGN_OR_RETURN(std::shared_ptr<const GpuCache> uploaded, GpuCache::Upload(part.device(), *cache));
        return part.Allocate(std::move(uploaded));
      }));
  std::vector<SegmentTable> tables;
  for (const std::shared_ptr<DatasetPart>& part : dataset) tables.push_back(TableFor(dataset, *part));
  // The others read only items that their holder has found right, so that none is blamed for another's.
  const std::vector<uint32_t> sample = DrawSample();
  RXHASH_RETURN_IF_ERROR(OnEachPart(dataset, asker, control, [=](DatasetPart& part, const BuildControl& own) {
    RXHASH_RETURN_IF_ERROR(part.Fill(tables[part.member()], own));
    return CheckSample(part, *cache, sample, true);
  }));
  RXHASH_RETURN_IF_ERROR(OnEachPart(dataset, asker, no_progress, [=](DatasetPart& part, const BuildControl&) {
    return CheckSample(part, *cache, sample, false);
  }));
  return dataset;
}

absl::Status SharedDatasets::OnEachPart(const Dataset& dataset, const Device& asker, const BuildControl& control,
                                        const Step& step) {
  using Clock = std::chrono::steady_clock;
  RXHASH_RETURN_IF_ERROR(CheckHolders(dataset, asker));
  RXHASH_RETURN_IF_ERROR(Report(control, 0));
  const auto state = std::make_shared<StepState>(dataset.size());
  std::vector<std::future<absl::Status>> results;
  for (const std::shared_ptr<DatasetPart>& part : dataset) {
    results.push_back(std::async(std::launch::async, [step, part, state] { return RunStep(step, *part, *state); }));
  }
  absl::Status status;
  Clock::time_point first_end = Clock::now();
  for (size_t member = 0; member < results.size(); ++member) {
    std::future<absl::Status>& result = results[member];
    while (result.valid() && result.wait_for(kPollTime) != std::future_status::ready) {
      if (!Report(control, state->MeanProgress()).ok()) state->stop = true;
      if (!state->one_has_ended) first_end = Clock::now();
      if (members_[member] == &asker || Clock::now() - first_end < patience_) continue;
      members_[member]->health.Fail(absl::DeadlineExceededError("it hangs in building its part of a dataset"));
      const MutexLock lock(mutex_);
      given_up_.push_back(std::exchange(result, {}));
    }
    const absl::Status ended = result.valid() ? result.get() : absl::OkStatus();
    // One member's failure cancels the others.
    if (!ended.ok() && (status.ok() || absl::IsCancelled(status))) status = ended;
  }
  RXHASH_RETURN_IF_ERROR(CheckHolders(dataset, asker));
  return status.ok() ? Report(control, 1) : status;
}

}  // namespace rxhash::cuda
