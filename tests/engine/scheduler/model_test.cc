// Random traffic against the scheduler's promises. With faults, each accepted job is answered exactly once, and each of
// its items with its true hash and verdict or with an error. Without them nothing fails, and no client starves.
#include <random>
#include <thread>

#include "tests/engine/scheduler/simulation.h"
#include "tests/support/vectors.h"

namespace rxhash::scheduler {
namespace {

class ModelTest : public EngineTest, public ::testing::WithParamInterface<uint32_t> {
 protected:
  size_t Below(size_t bound) { return random_() % bound; }
  bool OneIn(size_t odds) { return Below(odds) == 0; }
  std::string AnyKey() { return std::to_string(Below(OneIn(3) ? 8 : 2)); }

  template <typename T>
  std::optional<T> Sometimes() {
    return OneIn(4) ? std::optional(static_cast<T>(Below(2))) : std::nullopt;
  }

  void StartAtRandom() {
    options.mode = static_cast<ModePolicy>(Below(3));
    options.host_memory_bytes = (1 + Below(4)) * randomx::kCacheSize + Below(2) * randomx::kDatasetSize;
    options.max_build_count = 1 + Below(3);
    options.bulk.hash_count = 500 + Below(5000);
    options.spot_check_fraction = 0.05;
    options.cpu_checks_only = OneIn(5);
    gpu.info = test::FakeGpuInfo("gpu0", 1 + Below(3));
    if (OneIn(2)) gpu.info = test::FakeCacheBuildingGpuInfo(100, 1 + Below(2), 1 + Below(3));
    gpu.info.light.full_batch_size = gpu.info.fast.full_batch_size = 100;
    Start({&cpu, &gpu, &gpu1});
  }

  // Every item claims its true hash, so a lie is always rejected, rechecked and never sent.
  void SubmitAtRandom() {
    std::vector<Work> work(OneIn(2) ? 1 : Below(120));
    std::string key = AnyKey();
    for (Work& one : work) {
      if (OneIn(20)) key = AnyKey();
      one = {key, std::to_string(random_()), {{1 + Below(2), 0}}, {{Below(8), 0}}, {}, OneIn(8) ? &Rx2() : &Rx0()};
      one.claimed_hash = one.hash();
    }
    const Time deadline = OneIn(4) ? clock.Now() + std::chrono::milliseconds(Below(2000)) : kNever;
    calls_.push_back(Submit(work, {Sometimes<Mode>(), Sometimes<DeviceKind>(), Sometimes<Priority>(),
                                   std::to_string(Below(4)), deadline, OneIn(8)}));
  }

  void BreakAtRandom() {
    FakeDevice& device = *std::array{&cpu, &gpu, &gpu1}[Below(3)];
    const absl::StatusCode error =
        OneIn(10) && &device != &cpu ? absl::StatusCode::kInternal : absl::StatusCode::kResourceExhausted;
    switch (Below(7)) {
      case 0:
        return device.run_gate.Close();
      case 1:
        return device.dataset_gate.Close();
      case 2:
        return caches.gate.Close();
      case 3:
        return device.run_error.store(error);
      case 4:
        return (OneIn(2) ? device.light_error : device.dataset_error).store(error);
      case 5:
        return caches.out_of_memory.store(true);
      default:
        return device.lies.store(&device != &cpu && OneIn(3));
    }
  }

  void Mend() {
    caches.gate.Open();
    caches.out_of_memory = false;
    for (FakeDevice* device : {&cpu, &gpu, &gpu1}) {
      device->run_gate.Open();
      device->dataset_gate.Open();
      device->run_error = device->light_error = device->dataset_error = absl::StatusCode::kOk;
    }
  }

  void Step() {
    const size_t roll = Below(100);
    if (roll < 45 || calls_.empty()) {
      SubmitAtRandom();
    } else if (roll < 52) {
      calls_[calls_.size() - 1 - Below(std::min<size_t>(calls_.size(), 8))]->handle.Cancel();
    } else if (roll < 55) {
      engine->PrepareKey({Id(AnyKey()), Sometimes<Mode>(), Sometimes<DeviceKind>(), OneIn(4)}).IgnoreError();
    } else if (roll < 62) {
      engine->ReleaseKey(Id(AnyKey()));
    } else if (roll < 65) {
      BreakAtRandom();
    } else if (roll < 72) {
      Mend();
    } else {
      clock.Advance(Below(OneIn(30) ? 30000 : 300) * 1ms);
      std::this_thread::sleep_for(1ms);
    }
  }

  // Gives the number of items with a verdict.
  static size_t Check(const Call& call) {
    EXPECT_EQ(call.answer_count, call.refusal.ok() ? 1 : 0);
    if (!call.result.ok()) return 0;
    EXPECT_EQ(call.result->size(), call.work.size());
    size_t judged = 0;
    for (size_t i = 0; i < call.work.size(); ++i) {
      const Work& work = call.work[i];
      const ItemResult& result = call.result->at(i);
      if (!result.status.ok()) {
        EXPECT_TRUE(ReasonOf(result.status) && result.verdict == Verdict::kNone) << result.status;
        continue;
      }
      const Hash256 value = randomx::ProofValue(*work.algorithm, AsBytes(work.input), work.hash());
      const bool valid = monero::Target(work.difficulty).IsMetBy(value);
      EXPECT_EQ(result.verdict, valid ? Verdict::kValid : Verdict::kLowDifficulty);
      EXPECT_TRUE(result.has_hash() ? result.hash == work.hash() : work.algorithm == &Rx2() && !valid);
      ++judged;
    }
    return judged;
  }

  std::mt19937 random_{GetParam()};
  std::vector<CallPtr> calls_;
};

TEST_P(ModelTest, EachAcceptedJobIsAnsweredOnceAndRightly) {
  StartAtRandom();
  for (int step = 0; step < 400; ++step) Step();
  Mend();
  EXPECT_TRUE(Eventually([&] {
    clock.Advance(500ms);
    return std::ranges::all_of(calls_, [](const CallPtr& call) { return !call->refusal.ok() || call->answered(); });
  }));
  for (const QueueSnapshot& queue : engine->GetSnapshot().queues)
    EXPECT_EQ(queue.job_count + queue.hash_count + queue.bytes, 0);

  // Once its faults have passed, it serves again.
  for (const keys::KeyInfo& key : engine->ListKeys()) engine->ReleaseKey(key.id);
  gpu.lies = gpu1.lies = false;
  EXPECT_TRUE(Eventually([&] {
    clock.Advance(500ms);
    if (const CallPtr& last = calls_.back(); last->work.size() != 1 || last->work[0].key != "last" ||
                                             !last->refusal.ok() ||
                                             (last->answered() && !last->result->at(0).status.ok())) {
      calls_.push_back(Submit({{"last", "x", kEasy}}));
    }
    return calls_.back()->answered() ? calls_.back()->result->at(0).status.ok() : !engine->GetSnapshot().can_serve;
  }));

  // Nothing is left holding a key.
  EXPECT_TRUE(Eventually([&] {
    clock.Advance(500ms);
    for (const keys::KeyInfo& key : engine->ListKeys()) engine->ReleaseKey(key.id);
    return caches.live.now + gpu.device_bytes.now + gpu1.device_bytes.now == 0;
  }));
  engine.reset();
  size_t judged = 0;
  for (const CallPtr& call : calls_) judged += Check(*call);
  EXPECT_GT(judged, 0);
  EXPECT_LE(cpu.host_bytes.peak, options.host_memory_bytes);
}

INSTANTIATE_TEST_SUITE_P(Seeds, ModelTest, ::testing::Range<uint32_t>(0, test::FullRun() ? 400 : 12));

class ProgressTest : public Simulation, public ::testing::WithParamInterface<uint32_t> {
 protected:
  size_t Below(size_t bound) { return random_() % bound; }

  // A pool, a job under one key, or a table whose keys never come back. Two clients of the same habits.
  std::array<const Log*, 2> AddTwins(const std::string& name) {
    const size_t size = Below(2) == 0 ? 1 : 17 + Below(40);
    const size_t window = 1 + Below(3);
    const size_t jobs_per_key = std::array<size_t, 3>{1, 5, SIZE_MAX}[Below(3)];
    const monero::Difficulty difficulty = {{Below(3) == 0 ? 2U : 1U, 0}};
    JobOptions job_options;
    if (Below(3) == 0) job_options.device = DeviceKind::kGpu;
    if (Below(4) == 0)
      job_options.mode = options.mode == ModePolicy::kLight ? Mode::kLight : static_cast<Mode>(Below(2));
    std::array<const Log*, 2> logs{};
    for (size_t twin = 0; twin < logs.size(); ++twin) {
      job_options.client = name + std::to_string(twin);
      logs.at(twin) = &Keep(window, job_options, [=, client = job_options.client](size_t index) {
        return Many(client + " " + std::to_string(index / jobs_per_key), size, std::to_string(index), difficulty);
      });
    }
    return logs;
  }

  std::mt19937 random_{GetParam()};
};

TEST_P(ProgressTest, EveryJobIsDoneInBoundedTimeAndLikeClientsGetAlike) {
  options.mode = static_cast<ModePolicy>(Below(3));
  options.host_memory_bytes = (1 + Below(8)) * randomx::kCacheSize + Below(2) * randomx::kDatasetSize;
  options.max_build_count = 1 + Below(3);
  options.spot_check_fraction = 0.01;
  options.cpu_checks_only = Below(3) == 0;
  // A slow CPU, to keep the number of hashes down.
  cpu.info.light = {true, "", {}, 4, 10.0, 0.1};
  cpu.info.fast = {true, "", {.host_bytes = randomx::kDatasetSize, .build_seconds = 2.0}, 4, 20.0, 0.05};
  gpu.info = test::FakeCacheBuildingGpuInfo(512, 1 + Below(3), 1 + Below(4));
  if (Below(3) == 0) gpu.info.cache_build = {};
  Start({&cpu, &gpu});
  const std::array pairs = {AddTwins("a"), AddTwins("b")};
  RunFor(60s);
  Drain();
  for (const auto& [one, other] : pairs) {
    for (const Log* log : {one, other}) {
      EXPECT_TRUE(std::ranges::all_of(*log, &Request::ok));
      EXPECT_LT(std::ranges::max(*log, {}, &Request::seconds)->seconds(), 60.0);
    }
    // Parts are least even where more clients need a dataset than a GPU holds: 3.5 to 1 has been seen there.
    EXPECT_LE(std::max(one->size(), other->size()), 4 * std::min(one->size(), other->size()));
  }
}

INSTANTIATE_TEST_SUITE_P(Seeds, ProgressTest, ::testing::Range<uint32_t>(0, test::FullRun() ? 400 : 12));

}  // namespace
}  // namespace rxhash::scheduler
