// An engine over fake devices and a fake clock, and short ways to give it work.
#pragma once

#include <gmock/gmock.h>

#include <map>

#include "engine/scheduler/engine.h"
#include "engine/system/mutex.h"
#include "tests/engine/fakes/fake_backend.h"
#include "tests/engine/fakes/fake_clock.h"

namespace rxhash::scheduler {

using namespace std::chrono_literals;
using test::Eventually;
using test::FakeDevice;

inline const randomx::Algorithm& Rx0() { return *randomx::FindAlgorithm("rx/0"); }
inline const randomx::Algorithm& Rx2() { return *randomx::FindAlgorithm("rx/2"); }
inline keys::KeyId Id(std::string_view key) { return {Rx0(), AsBytes(key)}; }

// Every hash meets the first, and none that a test will see meets the second.
inline constexpr monero::Difficulty kEasy = {{1, 0}};
inline constexpr monero::Difficulty kImpossible = {{0, uint64_t{1} << 63}};

// An item that owns its bytes.
struct Work {
  Item item() const {
    return {algorithm,   AsBytes(key), AsBytes(input), monero::Target(difficulty), monero::Target(block_difficulty),
            claimed_hash};
  }
  Hash256 hash() const { return test::FakeHash(*algorithm, AsBytes(key), AsBytes(input)); }

  std::string key;
  std::string input;
  monero::Difficulty difficulty;
  monero::Difficulty block_difficulty;
  std::optional<Hash256> claimed_hash;
  const randomx::Algorithm* algorithm = &Rx0();
};

// `count` items whose inputs start with `label`.
std::vector<Work> Many(const std::string& key, size_t count, const std::string& label = "",
                       monero::Difficulty difficulty = {});

// Counts events under names such as "refusal queue_full" and "failed gpu0 stall".
class Recorder : public EngineObserver {
 public:
  size_t operator[](const std::string& name) const;

  void OnBuild(const keys::BuildEvent& event) override;
  void OnBatch(const BatchEvent& event) override;
  void OnJob(const JobEvent& event) override;
  void OnRefusal(Priority priority, Reason reason) override;
  void OnCheck(const DeviceInfo& device, Purpose purpose, bool agreed) override;
  void OnLightMode(const keys::KeyId& key, const DeviceInfo& device, ModeReason reason) override;
  void OnDeviceFailed(const DeviceInfo& device, Fault fault, const absl::Status& cause) override;
  void OnDeviceLost(const DeviceInfo& device, const absl::Status& cause) override;

 private:
  void Count(std::initializer_list<std::string_view> words, size_t amount = 1);

  mutable Mutex mutex_;
  std::map<std::string, size_t> counts_ ABSL_GUARDED_BY(mutex_);
};

// A submitted job, or its refusal.
struct Call {
  bool answered() const { return answer_count > 0; }

  std::vector<Work> work;
  absl::Status refusal;
  Handle handle;
  JobResult result;  // Once answered.
  std::atomic<size_t> answer_count = 0;
};
using CallPtr = std::shared_ptr<Call>;

class EngineTest : public ::testing::Test {
 protected:
  EngineTest();

  void Start(const std::vector<FakeDevice*>& devices);
  CallPtr Submit(std::vector<Work> work, const JobOptions& job_options = {});

  // Waits for `condition`. Time passes meanwhile unless `frozen` is set.
  bool Until(const std::function<bool()>& condition);
  const JobResult& Await(const CallPtr& call);

  // Expects every item to be answered with its true hash, and gives the results.
  std::vector<ItemResult> ExpectRight(const CallPtr& call);
  ItemResult HashOne(const std::string& key, const JobOptions& job_options = {});
  void ExpectItemsFail(const CallPtr& call, Reason reason);

  absl::Status Prepare(const KeyRequest& request);  // And waits.
  std::vector<std::string> Keys() const;
  DeviceState StateOf(size_t device) const { return engine->GetSnapshot().devices.at(device).state; }

  test::FakeClock clock;
  bool frozen = false;
  test::FakeCaches caches;
  FakeDevice cpu{test::FakeCpuInfo()};
  FakeDevice gpu{test::FakeGpuInfo("gpu0")};
  FakeDevice gpu1{test::FakeGpuInfo("gpu1")};
  Recorder events;
  Options options;
  std::unique_ptr<Engine> engine;

 private:
  void TearDown() override;
};

size_t CountOn(const std::vector<ItemResult>& results, std::string_view device);

}  // namespace rxhash::scheduler
