#include "tests/engine/scheduler/rig.h"

#include <future>

namespace rxhash::scheduler {

std::vector<Work> Many(const std::string& key, size_t count, const std::string& label, monero::Difficulty difficulty) {
  std::vector<Work> work;
  work.reserve(count);
  for (size_t i = 0; i < count; ++i) work.push_back({key, label + std::to_string(i), difficulty});
  return work;
}

size_t CountOn(const std::vector<ItemResult>& results, std::string_view device) {
  return std::ranges::count_if(results,
                               [&](const ItemResult& r) { return r.has_hash() && r.execution.device->name == device; });
}

size_t Recorder::operator[](const std::string& name) const {
  const MutexLock lock(mutex_);
  return counts_.contains(name) ? counts_.at(name) : 0;
}

void Recorder::Count(std::initializer_list<std::string_view> words, size_t amount) {
  std::string name;
  for (const std::string_view word : words) name.append(name.empty() ? "" : " ").append(word);
  const MutexLock lock(mutex_);
  counts_[name] += amount;
}

void Recorder::OnBuild(const keys::BuildEvent& event) {
  if (event.device == nullptr && event.status.ok()) Count({"cache", event.key.bytes});
}

void Recorder::OnBatch(const BatchEvent& event) {
  for (const BatchEvent::Part& part : event.parts)
    Count({"hashes", event.device.name, Name(part.purpose)}, part.hash_count);
}

void Recorder::OnJob(const JobEvent& event) { Count({"job", absl::StatusCodeToString(event.code)}); }

void Recorder::OnRefusal(Priority, Reason reason) { Count({"refusal", Name(reason)}); }

void Recorder::OnCheck(const DeviceInfo& device, Purpose purpose, bool agreed) {
  Count({Name(purpose), device.name, agreed ? "agreed" : "differed"});
}

void Recorder::OnLightMode(const keys::KeyId&, const DeviceInfo& device, ModeReason reason) {
  Count({"light", device.name, Name(reason)});
}

void Recorder::OnDeviceFailed(const DeviceInfo& device, Fault fault, const absl::Status&) {
  Count({"failed", device.name, Name(fault)});
}

void Recorder::OnDeviceLost(const DeviceInfo& device, const absl::Status&) { Count({"lost", device.name}); }

EngineTest::EngineTest() {
  options.checks_invariants = true;
  options.host_memory_bytes = size_t{32} << 30;
  options.bulk.hash_count = 1 << 20;
  options.bulk_niceness = 0;
  options.spot_check_fraction = 0.0;
  options.known_answers.clear();
}

void EngineTest::TearDown() {
  caches.gate.Open();
  for (FakeDevice* device : {&cpu, &gpu, &gpu1}) {
    for (test::Gate* gate : {&device->run_gate, &device->light_gate, &device->dataset_gate}) gate->Open();
  }
  engine.reset();
  EXPECT_EQ(caches.live.now, 0);
  EXPECT_LE(gpu.device_bytes.peak, gpu.info.key_memory_bytes);
}

void EngineTest::Start(const std::vector<FakeDevice*>& devices) {
  Engine::Parts parts = {.build_cache = caches.builder(), .observer = &events, .clock = &clock};
  for (FakeDevice* device : devices) parts.backends.push_back(device->Open());
  engine = Engine::Start(std::move(parts), options).value();
}

CallPtr EngineTest::Submit(std::vector<Work> work, const JobOptions& job_options) {
  auto call = std::make_shared<Call>();
  call->work = std::move(work);
  // A copy that dies on return shows up any use of the caller's bytes after that.
  const std::vector<Work> copy = call->work;
  std::vector<Item> items;
  items.reserve(copy.size());
  for (const Work& one : copy) items.push_back(one.item());
  const absl::StatusOr<Handle> handle = engine->Submit(items, job_options, [call](JobResult result) {
    call->result = std::move(result);
    EXPECT_EQ(++call->answer_count, 1);
  });
  call->refusal = handle.status();
  if (handle.ok()) call->handle = *handle;
  return call;
}

bool EngineTest::Until(const std::function<bool()>& condition) {
  return Eventually([&] {
    if (condition()) return true;
    clock.Advance(frozen ? 0ms : 1ms);
    return false;
  });
}

const JobResult& EngineTest::Await(const CallPtr& call) {
  if (!call->refusal.ok()) throw std::runtime_error("the job was refused: " + call->refusal.ToString());
  if (!Until([&] { return call->answered(); })) throw std::runtime_error("the job was never answered");
  return call->result;
}

std::vector<ItemResult> EngineTest::ExpectRight(const CallPtr& call) {
  const std::vector<ItemResult>& results = Await(call).value();
  EXPECT_EQ(results.size(), call->work.size());
  for (size_t i = 0; i < results.size() && !HasFailure(); ++i) {
    EXPECT_EQ(results[i].status, absl::OkStatus()) << "item " << i;
    EXPECT_EQ(results[i].hash, call->work[i].hash()) << "item " << i;
  }
  return results;
}

ItemResult EngineTest::HashOne(const std::string& key, const JobOptions& job_options) {
  return ExpectRight(Submit({{key, "input"}}, job_options)).at(0);
}

void EngineTest::ExpectItemsFail(const CallPtr& call, Reason reason) {
  for (const ItemResult& result : Await(call).value()) {
    EXPECT_EQ(ReasonOf(result.status), reason) << result.status;
    EXPECT_EQ(result.verdict, Verdict::kNone);
    EXPECT_FALSE(result.has_hash());
  }
}

absl::Status EngineTest::Prepare(const KeyRequest& request) {
  const auto promise = std::make_shared<std::promise<absl::Status>>();
  const auto handle =
      engine->PrepareKeyAndWait(request, kNever, [promise](const auto& info) { promise->set_value(info.status()); });
  if (!handle.ok()) return handle.status();
  std::future<absl::Status> status = promise->get_future();
  return status.wait_for(30s) == std::future_status::ready ? status.get() : absl::UnknownError("never answered");
}

std::vector<std::string> EngineTest::Keys() const {
  std::vector<std::string> names;
  for (const keys::KeyInfo& key : engine->ListKeys()) names.push_back(key.id.bytes);
  return names;
}

}  // namespace rxhash::scheduler
