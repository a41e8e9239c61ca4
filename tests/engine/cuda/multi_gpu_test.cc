// The back end on machines with several GPUs, through a stand-in for the CUDA runtime. Besides what each test asserts,
// the stand-in fails any that uses a resource on the wrong GPU or leaves one behind.

#include <gmock/gmock.h>
#include <gtest/gtest-spi.h>

#include <future>

#include "engine/cuda/runtime.h"
#include "engine/scheduler/engine.h"
#include "engine/service/devices.h"
#include "engine/service/event_log.h"
#include "engine/system/mutex.h"
#include "tests/engine/cuda/stand_in/machine.h"

namespace rxhash::stand_in {
namespace {

using test::Eventually;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::StartsWith;

using Gpus = std::vector<std::unique_ptr<cuda::GpuBackend>>;
using Key = std::unique_ptr<DeviceKey>;

constexpr size_t kMiB = 1 << 20;

const randomx::Algorithm& Rx0() { return randomx::Algorithms().front(); }
Hash256 RightHash() { return test::FakeHash(Rx0(), {}, AsBytes("input")); }
std::string TextOf(const absl::Status& status) { return std::string(status.message()); }

GpuSpec Changed(GpuSpec spec, const std::function<void(GpuSpec&)>& change) {
  change(spec);
  return spec;
}

// On a thread of its own, whose current device is GPU 0, as the scheduler's calls are.
template <typename Call>
auto OnNewThread(Call call) {
  return std::async(std::launch::async, call).get();
}

absl::StatusOr<Key> Load(Backend& gpu, Mode mode, std::string_view key = "a") {
  return OnNewThread([&] { return gpu.LoadKey(ZeroCache(AsBytes(key)), mode, {}); });
}

// Fails with DataLoss if the hash is wrong.
absl::Status HashWith(Worker& worker, const DeviceKey& key) {
  const std::array items = {BatchItem{&key, AsBytes("input")}};
  std::array<BatchResult, 1> results;
  RXHASH_RETURN_IF_ERROR(OnNewThread([&] { return worker.Run({&Rx0(), items}, results); }));
  return results[0].hash == RightHash() ? absl::OkStatus() : absl::DataLossError("wrong hash");
}

class SeveralGpus : public testing::Test {
 protected:
  // With few scratchpads, and warnings noted as the log has them.
  cuda::Options Watched(cuda::Options options) {
    if (options.scratchpad_count == 0) options.scratchpad_count = 8;
    options.on_warning = service::LogGpuWarnings([this](auto, std::string_view message, auto fields) {
      std::string line(message);
      for (const service::LogField& field : fields) line.append(": ").append(field.value);
      const MutexLock lock(mutex_);
      log_.push_back(line);
    });
    return options;
  }

  absl::StatusOr<Gpus> Open(const cuda::Options& options = {}) {
    return OnNewThread([&] { return cuda::OpenGpus(Watched(options)); });
  }

  std::vector<std::string> Log() {
    const MutexLock lock(mutex_);
    return log_;
  }

  static cuda::Options Placed(std::string_view placement) { return {.placement = *cuda::ParsePlacement(placement)}; }

  // Uses every kind of resource, and destroys each on a new thread.
  static void Exercise(Backend& gpu) {
    auto worker = OnNewThread([&] { return gpu.NewWorker(); }).value();
    std::vector<Key> keys;
    for (const Mode mode : {Mode::kLight, Mode::kFast}) keys.push_back(Load(gpu, mode).value());
    if (gpu.info().cache_build.max_key_count > 0) {
      auto built = OnNewThread([&] { return gpu.BuildKeys(Rx0().cache, std::array{AsBytes("a")}, {}); }).value();
      keys.push_back(OnNewThread([&] { return gpu.BuildDataset(*built[0], {}); }).value());
    }
    constexpr uint32_t kLast = randomx::kDatasetItemCount - 1;
    for (const Key& key : keys) {
      EXPECT_EQ(HashWith(*worker, *key), absl::OkStatus());
      EXPECT_THAT(OnNewThread([&] { return key->ReadItems(std::array{kLast}); }).value(),
                  ElementsAre(ComputeDatasetItem(*ZeroCache(AsBytes("a")), kLast)));
    }
    OnNewThread([&] { keys.clear(); });
    OnNewThread([&] { worker.reset(); });
  }

 private:
  Mutex mutex_;
  std::vector<std::string> log_ ABSL_GUARDED_BY(mutex_);
};

TEST(StandIn, CatchesAStreamThatIsUsedWhileAnotherGpuIsCurrent) {
  const Machine machine({H100(), H100()});
  cuda::Stream stream;
  ASSERT_EQ(Create(stream, cuda::Gpu(1)), absl::OkStatus());
  ASSERT_EQ(cuda::Gpu(0).Select(), absl::OkStatus());
  EXPECT_NONFATAL_FAILURE(cuda::Wait(stream.get()).IgnoreError(), "another's stream");
  EXPECT_EQ(Wait(stream), absl::OkStatus());
}

TEST_F(SeveralGpus, OfEveryKindServeSideBySide) {
  const Machine machine({T4(), Rtx4090(), H100(), Rtx5090()});
  Gpus gpus = Open().value();
  ASSERT_EQ(gpus.size(), 4);
  for (const auto& gpu : gpus) Exercise(*gpu);
  const DeviceInfo& ada = gpus[1]->info();
  EXPECT_EQ(ada.uuid, UuidOf(1));
  EXPECT_EQ(ada.pci_address, "00000000:3C:00.0");
  EXPECT_EQ(ada.code_path, "CUDA device 1, sm_89 with code for sm_80, 128 multiprocessors with 7 warps each");
  EXPECT_EQ(gpus[1]->key_kernels().assembled_count, 3);
  EXPECT_THAT(Log(), ElementsAre(StartsWith("GPU limited: gpu3: keys are slower to start")));
  OnNewThread([&] { gpus.clear(); });
}

TEST_F(SeveralGpus, ThatWereNotAskedForGetNoContext) {
  const Machine machine({H100(), H100(), Rtx5090()});
  for (const cuda::GpuId& id : {cuda::GpuId(1), cuda::GpuId(UuidOf(2))}) {
    cuda::Options options = Placed("local=75,host=25");
    options.gpus = {id};
    Gpus gpus = Open(options).value();
    EXPECT_EQ(gpus.at(0)->info().name, "gpu0");
    Exercise(*gpus[0]);
    OnNewThread([&] { gpus.clear(); });
  }
  EXPECT_THAT(machine.contexts(), ElementsAre(1, 2));
}

TEST_F(SeveralGpus, AreNamedByNumberOrByTheStartOfAUuid) {
  const Machine machine({T4(), H100()});
  const auto open = [&](std::string_view text) { return Open({.gpus = cuda::ParseGpus(text).value()}); };
  const Gpus gpus = open("GPU-C0FFEE01,0").value();
  EXPECT_EQ(gpus.at(0)->info().model, "H100");
  EXPECT_EQ(gpus.at(1)->info().model, "Tesla T4");
  EXPECT_THAT(TextOf(open("GPU-c0ffee").status()), HasSubstr("several UUIDs begin with GPU-c0ffee"));
  EXPECT_THAT(TextOf(open("GPU-dead").status()), AllOf(HasSubstr("there is no GPU GPU-dead"), HasSubstr(UuidOf(1))));
  EXPECT_THAT(TextOf(open("2").status()), HasSubstr("there is no GPU 2"));
}

TEST_F(SeveralGpus, ThatCannotBeUsedAreSkippedByName) {
  const Machine machine({Gtx1080(), Changed(H100(), [](GpuSpec& spec) { spec.is_held = true; }), T4(),
                         Changed(H100(), [](GpuSpec& spec) { spec.free_bytes = 100 * kMiB; }),
                         Changed(H100(), [](GpuSpec& spec) { spec.free_bytes = kGiB; }), H100(), H100()});
  machine.faults(6).is_broken = true;
  const service::Devices devices = service::OpenDevices({.gpu = Watched({})}, "auto").value();
  ASSERT_EQ(devices.backends.size(), 3);
  EXPECT_EQ(devices.backends[1]->info().name, "gpu2");
  EXPECT_EQ(devices.backends[2]->info().name, "gpu5");
  EXPECT_EQ(devices.skipped_gpu_count, 5);
  EXPECT_THAT(devices.reason, StartsWith("2 GPUs and the CPU; skipped CUDA device 0 (GeForce GTX 1080, " + UuidOf(0)));
  const auto skipped = [](int ordinal, const char* cause) {
    return AllOf(StartsWith("GPU skipped: gpu" + std::to_string(ordinal)), HasSubstr(UuidOf(ordinal)),
                 HasSubstr(cause));
  };
  EXPECT_THAT(Log(), ElementsAre(skipped(0, "compute capability is 6.1"), skipped(1, "busy or unavailable"),
                                 skipped(3, "out of memory"), skipped(6, "illegal memory access"),
                                 skipped(4, "the GPU has 624 MiB free")));
  EXPECT_THAT(machine.contexts(), ElementsAre(2, 5));
  Exercise(*devices.backends[2]);
}

TEST_F(SeveralGpus, ThatFailTheStartUpTestGetNoWork) {
  const Machine machine({H100(), H100(), H100()});
  machine.faults(0).argon2_is_wrong = machine.faults(1).interpreter_is_wrong = true;
  machine.faults(2).v2_is_wrong_on_chip = true;
  const Gpus gpus = Open().value();
  EXPECT_THAT(Log(), ElementsAre(AllOf(StartsWith("GPU skipped: gpu0"), HasSubstr("computed Argon2d wrong")),
                                 AllOf(StartsWith("GPU skipped: gpu1"), HasSubstr("computed dataset items wrong"))));
  ASSERT_EQ(gpus.size(), 1);
  EXPECT_EQ(gpus[0]->NewWorker().status(),
            absl::DataLossError("it ran 8 of 8 rx/2 programs wrong in the start-up test"));
}

TEST_F(SeveralGpus, ThatWereNamedAreAllNeeded) {
  const Machine machine({H100(), Gtx1080()});
  EXPECT_THAT(TextOf(Open({.gpus = {0, 1}}).status()), StartsWith("CUDA device 1 (GeForce GTX 1080"));
  EXPECT_THAT(machine.contexts(), IsEmpty());
}

TEST_F(SeveralGpus, ThatAreInUseKeepTheirContextWhenAnotherOpeningFails) {
  const Machine machine({H100(), T4()});
  const Gpus gpus = Open({.gpus = {0}}).value();
  EXPECT_THAT(TextOf(Open({.memory_bytes = kMiB}).status()), AllOf(HasSubstr(UuidOf(0)), HasSubstr(UuidOf(1))));
  EXPECT_THAT(machine.contexts(), ElementsAre(0));
  Exercise(*gpus[0]);
}

TEST_F(SeveralGpus, SayWhenTheyHaveLessMemoryThanWasAskedFor) {
  const Machine machine({T4()});
  EXPECT_THAT(Open({.memory_bytes = 20 * kGiB}).value()[0]->info().code_path, HasSubstr("MiB and not 20480"));
  EXPECT_THAT(Log(), ElementsAre(StartsWith("GPU limited: gpu0: its budget is")));
}

// Every other test has the oldest driver that works.
TEST_F(SeveralGpus, NeedADriverOfTheToolkitsMajorVersion) {
  for (const int version : {0, 11080}) {
    const Machine machine({H100()}, Links::kNone, version);
    const std::string cause = TextOf(Open().status());
    EXPECT_THAT(cause, StartsWith("no NVIDIA driver for CUDA " + std::to_string(CUDART_VERSION / 1000) + " or later"));
    EXPECT_EQ(cause.ends_with("this machine's is for CUDA 11.8"), version != 0) << cause;
  }
}

TEST_F(SeveralGpus, ThatCannotEvenBeFoundAreReportedUnlessTheMachineHasNone) {
  const auto skipped_count = [&](const cuda::Options& options) {
    return service::OpenDevices({.gpu = Watched(options)}, "auto").value().skipped_gpu_count;
  };
  {
    const Machine no_driver({}, Links::kNone, 0);
    EXPECT_EQ(skipped_count({}), 0);
    EXPECT_FALSE(service::OpenDevices({.gpu = Watched({.gpus = {0}})}, "--gpus").ok());
  }
  {
    const Machine no_gpu({});
    EXPECT_EQ(skipped_count({}), 0);
  }
  {
    const Machine old_driver({H100()}, Links::kNone, 11080);
    EXPECT_EQ(skipped_count({}), 1);
  }
  const Machine machine({H100()});
  EXPECT_FALSE(service::OpenDevices({.gpu = Watched({.gpus = {"GPU-dead"}})}, "--gpus").ok());
  EXPECT_THAT(Log(), ElementsAre(StartsWith("GPU skipped: all: no NVIDIA driver"), HasSubstr("is for CUDA 11.8"),
                                 StartsWith("GPU skipped: all: there is no GPU GPU-dead")));
}

TEST_F(SeveralGpus, WithoutMemoryPoolsUsePlainAllocations) {
  const GpuSpec virtual_gpu = Changed(H100(), [](GpuSpec& spec) { spec.has_pools = false; });
  const Machine machine({virtual_gpu, H100(), virtual_gpu}, Links::kPcie);
  for (const char* placement : {"auto", "partitioned", "partitioned"}) {
    const Gpus gpus = Open(Placed(placement)).value();
    ASSERT_EQ(gpus.size(), 3);
    EXPECT_THAT(gpus[0]->info().code_path, HasSubstr("no memory pool"));
    for (const auto& gpu : gpus) Exercise(*gpu);
  }
}

using KeyKernels = SeveralGpus;

TEST_F(KeyKernels, ThatFailAreReportedAndTheInterpreterServes) {
  const Machine machine({H100()});
  const Gpus gpus = Open().value();
  machine.faults(0).refuses_code = true;
  const Key key = Load(*gpus[0], Mode::kLight).value();
  ASSERT_TRUE(Eventually([&] { return gpus[0]->key_kernels().failed_count == 2; }));  // Assembled, and then compiled.
  EXPECT_THAT(gpus[0]->key_kernels().last_failure, HasSubstr("kernel image is invalid"));
  const auto line = StartsWith("key kernel failed: gpu0: device kernel image is invalid");
  EXPECT_THAT(Log(), ElementsAre(line, line));
  EXPECT_EQ(gpus[0]->fault(), absl::OkStatus());
  EXPECT_EQ(HashWith(*gpus[0]->NewWorker().value(), *key), absl::OkStatus());
}

TEST_F(KeyKernels, ThatDisagreeAreAFaultOfTheDevice) {
  const Machine machine({H100(), Rtx5090(), H100()});
  const Gpus gpus = Open().value();
  const absl::Status disagrees = absl::DataLossError("a key's kernel disagrees with the interpreter");
  machine.faults(0).assembled_is_wrong = true;
  EXPECT_EQ(Load(*gpus[0], Mode::kLight).status(), disagrees);
  EXPECT_EQ(gpus[0]->fault(), disagrees);

  // The driver's compiler works in the background.
  const auto worker = gpus[1]->NewWorker().value();
  const Key sound = Load(*gpus[1], Mode::kLight).value();
  ASSERT_TRUE(Eventually([&] { return gpus[1]->key_kernels().compiled_count == 1; }));
  machine.faults(1).compiled_is_wrong = true;
  const absl::StatusOr<Key> other = Load(*gpus[1], Mode::kLight, "b");
  ASSERT_TRUE(Eventually([&] { return gpus[1]->fault() == disagrees; }));
  EXPECT_EQ(HashWith(*worker, *sound), disagrees);
  EXPECT_EQ(gpus[2]->fault(), absl::OkStatus());
}

TEST_F(KeyKernels, AreLeftToTheDriverIfTheAssemblersTrialDisagreesOrCrashes) {
  const Machine machine({T4(), Rtx4090()});
  machine.faults(0).assembled_is_wrong = true;
  machine.faults(1).assembled_crashes = true;
  const Gpus gpus = Open().value();
  ASSERT_EQ(gpus.size(), 2);
  EXPECT_THAT(Log(),
              ElementsAre(HasSubstr("gpu0: keys are slower to start, since the assembler's trial failed: a key's"),
                          HasSubstr("gpu1: keys are slower to start, since the assembler's trial failed: an ill")));
  for (const auto& gpu : gpus) {
    const Key key = Load(*gpu, Mode::kLight).value();
    EXPECT_TRUE(Eventually([&] { return gpu->key_kernels().compiled_count == 1; }));
    Exercise(*gpu);
    EXPECT_EQ(gpu->fault(), absl::OkStatus());
  }
}

TEST_F(KeyKernels, CanBeLeftToTheDriverWhereACrashCannotBeUndone) {
  {
    const Machine machine({T4()});
    machine.faults(0).assembled_crashes = machine.faults(0).stays_broken = true;
    EXPECT_THAT(TextOf(Open().status()), HasSubstr("so try with the GPU assembler off"));
  }
  const Machine restarted({T4()});
  restarted.faults(0).assembled_crashes = restarted.faults(0).stays_broken = true;
  Exercise(*Open({.assemble_keys = false}).value().at(0));
}

using Partitions = SeveralGpus;

TEST_F(Partitions, NeedPeerAccess) {
  const Machine machine({H100(), H100()});
  const Gpus gpus = Open(Placed("partitioned")).value();
  EXPECT_FALSE(gpus[0]->info().shares_datasets);
  EXPECT_THAT(gpus[0]->info().fast.placement, HasSubstr("no peer access"));
  const auto limited = AllOf(StartsWith("GPU limited"), HasSubstr("partitioned was asked for, but"));
  EXPECT_THAT(Log(), ElementsAre(limited, limited));
  Exercise(*gpus[1]);
}

TEST_F(Partitions, AreDividedBetweenTheGpusThatAreLeft) {
  const Machine machine({H100(), Changed(T4(), [](GpuSpec& spec) { spec.free_bytes = kGiB; }), H100()}, Links::kPcie);
  const Gpus gpus = Open(Placed("partitioned")).value();
  ASSERT_EQ(gpus.size(), 2);
  const KeyCost& cost = gpus[1]->info().fast.key_cost;
  EXPECT_EQ((cost.device_bytes - cost.transient_bytes) / kMiB, 1040);
  Exercise(*gpus[1]);
}

TEST_F(Partitions, ServeEveryGpuAndTakeWhatTheyStateOnEach) {
  const Machine machine({H100(), T4(), Rtx4090()}, Links::kPcie);
  for (const char* placement : {"partitioned", "local=75,peer=25", "local=30,peer=30,host=20,computed=20"}) {
    SCOPED_TRACE(placement);
    const Gpus gpus = Open(Placed(placement)).value();
    Key key = Load(*gpus[1], Mode::kFast).value();
    for (int ordinal = 0; ordinal < 3; ++ordinal) {
      const DeviceInfo& info = gpus[ordinal]->info();
      EXPECT_TRUE(info.shares_datasets);
      const size_t stated = info.fast.key_cost.device_bytes - info.fast.key_cost.transient_bytes;
      EXPECT_THAT(machine.used_bytes(ordinal), AllOf(testing::Le(stated), testing::Gt(stated - kMiB)));
      EXPECT_EQ(machine.pinned_bytes(), info.fast.key_cost.host_bytes);
      EXPECT_EQ(HashWith(*gpus[ordinal]->NewWorker().value(), *key), absl::OkStatus());
    }
    OnNewThread([&] { key.reset(); });
    for (int ordinal = 0; ordinal < 3; ++ordinal) EXPECT_EQ(machine.used_bytes(ordinal), 0);
  }
}

TEST_F(Partitions, LeaveNothingBehindWhenOneGpuIsFull) {
  const Machine machine({H100(), Changed(T4(), [](GpuSpec& spec) { spec.free_bytes = 3 * kGiB; })}, Links::kPcie);
  const Gpus gpus = Open(Placed("partitioned")).value();
  const Key first = Load(*gpus[0], Mode::kFast).value();
  const size_t used = machine.used_bytes(0);
  const absl::Status second = Load(*gpus[0], Mode::kFast, "b").status();
  EXPECT_TRUE(absl::IsResourceExhausted(second));
  EXPECT_THAT(TextOf(second), StartsWith("gpu1: "));
  EXPECT_EQ(machine.used_bytes(0), used);
  EXPECT_EQ(gpus[1]->fault(), absl::OkStatus());
}

TEST_F(Partitions, BlameTheGpuThatFails) {
  for (const auto flaw : {&GpuFaults::is_broken, &GpuFaults::spoils_datasets, &GpuFaults::misreads_peers,
                          &GpuFaults::assembled_is_wrong}) {
    const Machine machine({H100(), H100(), H100()}, Links::kNvLink);
    const Gpus gpus = Open(Placed("partitioned")).value();
    const auto worker = gpus[0]->NewWorker().value();
    const Key earlier = Load(*gpus[0], Mode::kFast).value();
    machine.faults(1).*flaw = true;
    const absl::Status shortage = absl::ResourceExhaustedError("gpu1 holds a part of the dataset, and has faulted");
    EXPECT_EQ(Load(*gpus[0], Mode::kFast, "b").status(), shortage);
    EXPECT_FALSE(gpus[1]->fault().ok());
    EXPECT_EQ(Load(*gpus[1], Mode::kFast, "b").status(), gpus[1]->fault());
    EXPECT_EQ(HashWith(*worker, *earlier), shortage);
    EXPECT_EQ(HashWith(*worker, *Load(*gpus[0], Mode::kLight).value()), absl::OkStatus());
    EXPECT_TRUE(gpus[0]->fault().ok() && gpus[2]->fault().ok());
  }
}

// About every other build meets one of them.
TEST_F(Partitions, BlameTheHolderOfAFewWrongItems) {
  for (int round = 0; round < 4; ++round) {
    const Machine machine({H100(), H100(), H100()}, Links::kNvLink);
    const Gpus gpus = Open(Placed("partitioned")).value();
    machine.faults(1).has_bad_cells = true;
    ASSERT_TRUE(Eventually([&] { return !Load(*gpus[0], Mode::kFast).ok(); }));
    EXPECT_THAT(TextOf(gpus[1]->fault()), HasSubstr("its part of a new dataset has a wrong item"));
    EXPECT_TRUE(gpus[0]->fault().ok() && gpus[2]->fault().ok());
  }
}

TEST_F(Partitions, GiveUpOnAGpuThatHangs) {
  const Machine machine({H100(), H100()}, Links::kNvLink);
  cuda::Options options = Placed("partitioned");
  options.patience_seconds = 0.5;
  const Gpus gpus = Open(options).value();
  test::Gate& launches = machine.faults(1).launches;
  launches.Close();
  EXPECT_TRUE(absl::IsResourceExhausted(Load(*gpus[0], Mode::kFast).status()));
  EXPECT_THAT(TextOf(gpus[1]->fault()), HasSubstr("it hangs"));
  EXPECT_EQ(gpus[0]->fault(), absl::OkStatus());
  EXPECT_EQ(machine.used_bytes(0), 0);
  launches.Open();
}

// The real scheduler on three GPUs that have their datasets between them, and room for two each.
class PartitionedEngine : public SeveralGpus {
 protected:
  void SetUp() override {
    cuda::Options options = Placed("partitioned");
    options.memory_bytes = 2 * kGiB;
    scheduler::Engine::Parts parts = {.build_cache = [](const auto&, ByteSpan key) { return ZeroCache(key); }};
    parts.backends.push_back(cpu_.Open());
    for (Gpus gpus = Open(options).value(); auto& gpu : gpus) parts.backends.push_back(std::move(gpu));
    const scheduler::Options settings = {
        .host_memory_bytes = 16 * kGiB, .cpu_checks_only = true, .spot_check_fraction = 0, .known_answers = {}};
    engine = scheduler::Engine::Start(std::move(parts), settings).value();
    ASSERT_EQ(engine->WaitUntilReady(), absl::OkStatus());
  }

  // Gives the mode in which the last of some hashes ran, and expects all of them to be right.
  absl::StatusOr<Mode> Hash(std::string_view key, std::optional<Mode> mode) {
    const std::vector<scheduler::Item> items(24, {&Rx0(), AsBytes(key), AsBytes("input")});
    const auto answer = std::make_shared<std::promise<scheduler::JobResult>>();
    const auto done = [answer](scheduler::JobResult result) { answer->set_value(std::move(result)); };
    RXHASH_RETURN_IF_ERROR(engine->Submit(items, {.mode = mode}, done).status());
    const scheduler::JobResult results = answer->get_future().get();
    RXHASH_RETURN_IF_ERROR(results.status());
    for (const scheduler::ItemResult& result : *results) {
      RXHASH_RETURN_IF_ERROR(result.status);
      EXPECT_EQ(result.hash, RightHash());
    }
    return results->back().execution.mode;
  }

  scheduler::DeviceSnapshot DeviceOf(int ordinal) const { return engine->GetSnapshot().devices.at(1 + ordinal); }

  test::FakeDevice cpu_{test::FakeCpuInfo()};
  const Machine machine{{H100(), T4(), Rtx4090()}, Links::kPcie};
  std::unique_ptr<scheduler::Engine> engine;
};

TEST_F(PartitionedEngine, ChargesEachGpuForWhatItHolds) {
  for (const char* key : {"a", "b", "c", "d", "a"})
    ASSERT_EQ(Hash(key, Mode::kFast), absl::StatusOr<Mode>(Mode::kFast));
  for (int ordinal = 0; ordinal < 3; ++ordinal) {
    const DeviceInfo& info = *DeviceOf(ordinal).info;
    EXPECT_TRUE(Eventually([&] {
      const keys::MemoryUse charged = DeviceOf(ordinal).memory;
      const size_t held = machine.used_bytes(ordinal) - info.scratchpad_bytes;
      return (charged.cache_bytes + charged.dataset_bytes - held + kMiB) / (2 * kMiB) == 0 && held > 1400 * kMiB;
    })) << ordinal;
  }
}

TEST_F(PartitionedEngine, GoesOnInLightModeWithoutAMemberThatFails) {
  ASSERT_EQ(Hash("a", Mode::kFast), absl::StatusOr<Mode>(Mode::kFast));
  machine.faults(1).spoils_datasets = true;
  EXPECT_FALSE(Hash("b", Mode::kFast).ok());
  ASSERT_TRUE(Eventually([&] { return DeviceOf(1).lost; }));
  EXPECT_THAT(TextOf(DeviceOf(1).fault), HasSubstr("its part of a new dataset has a wrong item"));
  for (const int ordinal : {0, 2}) {
    EXPECT_EQ(DeviceOf(ordinal).state, scheduler::DeviceState::kHealthy);
    EXPECT_EQ(DeviceOf(ordinal).best_mode, Mode::kLight);
    EXPECT_TRUE(Eventually([&] { return machine.used_bytes(ordinal) < 100 * kMiB; }));
  }
  EXPECT_EQ(Hash("a", std::nullopt), absl::StatusOr<Mode>(Mode::kLight));
}

}  // namespace
}  // namespace rxhash::stand_in
