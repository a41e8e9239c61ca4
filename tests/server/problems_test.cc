// What the server says is wrong now.
#include <future>
#include <nlohmann/json.hpp>

#include "engine/cpu/hardware.h"
#include "tests/server/fixture.h"

namespace rxhash::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using std::chrono_literals::operator""h, std::chrono_literals::operator""s;

class ProblemRules : public ::testing::Test {
 protected:
  ProblemRules() { symptoms_.engine.devices = {{.info = &cpu_, .best_mode = Mode::kFast}}; }

  std::vector<std::string_view> Codes() const {
    std::vector<std::string_view> codes;
    for (const server::Problem& problem : finder_.Find(symptoms_, now_)) {
      EXPECT_FALSE(problem.message.empty() || problem.advice.empty()) << problem.code;
      codes.push_back(problem.code);
    }
    return codes;
  }

  // For a minute, each worker spends `part` of its time in light mode.
  void Hash(scheduler::ModeReason reason, double part) {
    const scheduler::BatchEvent::Part whole{scheduler::Purpose::kRequest, Mode::kLight, reason, 1};
    for (size_t i = 0; i < 60 * cpu_.worker_count; ++i) {
      if (i % cpu_.worker_count == 0) now_ += 1s;
      finder_.NoteBatch({cpu_, randomx::Algorithms().front(), 1, part, 1, {&whole, 1}}, now_);
    }
  }

  DeviceInfo cpu_ = FakeCpuInfo();
  server::Options options_;
  server::Symptoms symptoms_{options_};
  server::ProblemFinder finder_;
  Time now_{1h};
};

TEST_F(ProblemRules, LightModeIsAProblemOnlyUnderLoadAndIfNobodyAskedForIt) {
  options_.engine.mode = scheduler::ModePolicy::kLight;
  symptoms_.engine.devices[0].best_mode = Mode::kLight;
  Hash(scheduler::ModeReason::kRequested, 1);
  Hash(scheduler::ModeReason::kConfigured, 0.5);
  EXPECT_THAT(Codes(), IsEmpty());
  Hash(scheduler::ModeReason::kConfigured, 0.9);
  EXPECT_THAT(Codes(), ElementsAre("light_mode_overloaded"));
  now_ += 10s;
  EXPECT_THAT(Codes(), IsEmpty());
}

TEST_F(ProblemRules, EventsLapseAfterAMinute) {
  Hash(scheduler::ModeReason::kDatasetBuilding, 1);
  finder_.NoteFailure(Reason::kMalformedBlock, now_);
  EXPECT_THAT(Codes(), IsEmpty());
  Hash(scheduler::ModeReason::kNoMemory, 0.1);
  finder_.NoteFailure(Reason::kQueueFull, now_);
  now_ += 59s;
  EXPECT_THAT(Codes(), ElementsAre("queue_full", "dataset_does_not_fit"));
  now_ += 1s;
  EXPECT_THAT(Codes(), IsEmpty());
}

TEST_F(ProblemRules, HugePagesThatWereTurnedOffAreNoProblem) {
  cpu_.fast.placement = "host memory, in " + cpu::DescribeMemory(randomx::kDatasetSize, true, "/nonexistent");
  EXPECT_THAT(Codes(), ElementsAre("no_huge_pages"));
  options_.cpu.huge_pages = false;
  EXPECT_THAT(Codes(), IsEmpty());
}

TEST_F(ProblemRules, EveryCodeCanAriseAndTheGravestComesFirst) {
  const DeviceInfo gpu = FakeGpuInfo();
  symptoms_.engine.devices.push_back({.info = &gpu, .state = scheduler::DeviceState::kFailed});
  cpu_.fast.placement = "small pages";
  Hash(scheduler::ModeReason::kNoMemory, 1);
  for (const Reason reason : {Reason::kQueueFull, Reason::kOutOfMemory}) finder_.NoteFailure(reason, now_);
  symptoms_.stuck_port = absl::UnavailableError("stuck");
  symptoms_.skipped_gpus = "gpu1 is too old";
  symptoms_.certificate_time_left = 71h;
  symptoms_.reloads[0] = absl::InvalidArgumentError("bad");
  EXPECT_THAT(Codes(), ::testing::ElementsAreArray(server::kProblemCodes));
}

class ServerProblems : public FakeServerTest {
 protected:
  nlohmann::json Listed(const std::string& headers = "") const {
    return nlohmann::json::parse(HttpConnection(Address("http")).Get("/v1/info", headers).body).at("problems");
  }
};

TEST_F(ServerProblems, ALostGpuIsOneOnEveryPort) {
  Serve({}, true);
  EXPECT_EQ(Listed().dump(), "[]");
  gpu_.run_error = absl::StatusCode::kInternal;
  Ask(&Stub::Hash, "key: 'k' items { input: 'a' } routing { device_kind: DEVICE_KIND_GPU }");
  const auto problems = Ask(&Stub::GetServerInfo).response.problems();
  ASSERT_EQ(problems.size(), 1);
  EXPECT_THAT(problems[0].message(), HasSubstr("gpu0 is out of service: "));
  EXPECT_EQ(
      Listed().at(0),
      nlohmann::json({{"code", "device_out"}, {"message", problems[0].message()}, {"advice", problems[0].advice()}}));
  EXPECT_EQ(Metric(R"(rxhash_problems{code="device_out"})"), 1);
}

TEST_F(ServerProblems, ASmallBudgetIsNamedAndTheCallersKeyIsNot) {
  Serve({"--host-memory=300MiB", "--pin-key=01"});
  Ask(&Stub::Hash, "key: 'private' items {}");
  const nlohmann::json problems = Listed();
  ASSERT_EQ(problems.size(), 2) << problems;
  EXPECT_EQ(problems[0]["code"], "cannot_compute");
  EXPECT_EQ(problems[1]["code"], "dataset_does_not_fit");
  EXPECT_THAT(problems[1].value("advice", ""), HasSubstr("Raise --host-memory, which is 300 MiB"));
  EXPECT_THAT(problems.dump(),
              ::testing::Not(::testing::AnyOf(HasSubstr("private"), HasSubstr(rxhash::ToHex("private")))));
}

TEST_F(ServerProblems, AQueueThatRefusesIsOne) {
  Serve({"--interactive-queue-hashes=1"});
  cpu_.run_gate.Close();
  auto accepted = std::async(std::launch::async, [&] { return Invoke(*stub_, &Stub::Verify, ManyProofs(1)).outcome; });
  EXPECT_TRUE(AwaitQueued(1));
  EXPECT_THAT(Listed(), IsEmpty());
  EXPECT_EQ(Invoke(*stub_, &Stub::Verify, ManyProofs(1)).outcome, "UNAVAILABLE QUEUE_FULL");
  cpu_.run_gate.Open();
  EXPECT_EQ(accepted.get(), "OK");
  EXPECT_EQ(Listed().at(0).at("code"), "queue_full");
}

TEST_F(ServerProblems, AFailedReloadIsOneUntilAGoodOne) {
  const TempFolder folder;
  Serve({"--token-file", folder.Write("tokens", "t\n")});
  const std::string token = "Authorization: Bearer t\r\n";
  folder.Write("tokens", "t\nmy secret\n");
  ASSERT_FALSE(server_->ReloadTokens().ok());
  EXPECT_THAT(Listed(token).dump(), ::testing::AllOf(HasSubstr("tokens:2"), ::testing::Not(HasSubstr("secret"))));
  EXPECT_EQ(Metric(R"(rxhash_reload_failed{file="tokens"})"), 1);
  folder.Write("tokens", "t\n");
  ASSERT_EQ(server_->ReloadTokens(), absl::OkStatus());
  EXPECT_THAT(Listed(token), IsEmpty());
}

}  // namespace
}  // namespace rxhash::test
