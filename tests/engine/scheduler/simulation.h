// The scheduler with no threads: fake devices take the time that their DeviceInfo promises, on a clock that jumps from
// one event to the next. Runs are repeatable, and a minute of traffic takes a moment.
#pragma once

#include "engine/scheduler/scheduler.h"
#include "tests/engine/scheduler/rig.h"

namespace rxhash::scheduler {

// A job or a wait for a key.
struct Request {
  bool ok() const;  // Answered, and every item with its true hash.
  double seconds() const { return ToSeconds(end.value_or(kNever) - start); }

  std::vector<Work> work;
  Time start;
  std::optional<Time> end;  // Set by a refusal too.
  JobResult result = absl::UnknownError("not answered");
};
using RequestPtr = std::shared_ptr<Request>;

class Simulation : public ::testing::Test {
 protected:
  Simulation();
  void Start(const std::vector<FakeDevice*>& devices);

  RequestPtr Submit(
      std::vector<Work> work, const JobOptions& job_options = {}, const std::function<void()>& then = [] {});
  RequestPtr Prepare(const KeyRequest& key);

  // A client that keeps `window` jobs in flight, and waits a little after a refusal. `next` gives each job's work, and
  // none at the end. The result grows as the jobs are sent.
  using Log = std::vector<RequestPtr>;
  const Log& Keep(size_t window, const JobOptions& job_options, std::function<std::vector<Work>(size_t index)> next);

  void RunFor(Duration span);
  void RunUntil(const std::function<bool()>& condition);  // Fails the test after an hour.
  RequestPtr Await(RequestPtr request);
  void Drain();  // Stops the clients of Keep, and runs until every request is answered.

  std::vector<std::string> Keys();
  bool Holds(std::string_view key, size_t device, Mode mode);

  test::FakeClock clock;
  test::FakeCaches caches;
  double cpu_cache_seconds = 0.7;
  double client_seconds = 0.0005;  // For a client of Keep to make one job.
  FakeDevice cpu{test::FakeCpuInfo()};
  FakeDevice gpu{test::FakeGpuInfo("gpu0")};
  FakeDevice gpu1{test::FakeGpuInfo("gpu1")};
  Recorder events;
  Options options;
  std::vector<std::unique_ptr<Backend>> backends;
  std::optional<Scheduler> scheduler;

 private:
  struct SimulatedWorker {
    size_t device;
    Priority priority;
    std::unique_ptr<Worker> worker;
    bool busy = false;
  };
  struct Client {
    JobOptions options;
    std::function<std::vector<Work>(size_t)> next;
    Log log;
    Time free_time{};
  };

  void SetUp() override;
  void TearDown() override;
  void After(double seconds, std::function<void()> action);
  double Occupy(size_t device, double seconds);
  void SendNext(Client& client);
  void RunSlice(SimulatedWorker& worker, const std::shared_ptr<ActiveBatch>& batch, double seconds_left, Time start);
  void Collect();
  void Step(Time limit);

  std::list<SimulatedWorker> workers_;
  std::list<Client> clients_;
  bool is_draining_ = false;
  std::vector<Time> gpu_free_times_;
  std::multimap<Time, std::function<void()>> agenda_;
};

}  // namespace rxhash::scheduler
