// The promise of docs/reference/server.md: the program serves, or is visibly not serving and exits.
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <fstream>
#include <future>
#include <list>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "engine/text/text.h"
#include "tests/server/fixture.h"
#include "tests/server/rude_clients.h"
#include "tests/support/server_process.h"

namespace rxhash::test {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;

#ifdef __SANITIZE_ADDRESS__
constexpr bool kSanitizerOwnsMemory = true;
#else
constexpr bool kSanitizerOwnsMemory = false;
#endif

class BadDay : public ::testing::Test {
 protected:
  absl::Status Start(const std::string& shell_setup, std::vector<std::string> flags = {}) {
    flags.insert(flags.begin(), {"--backend=cpu", "--mode=light", "--self-test=false", "--cpu-threads=2"});
    auto started = ServerProcess::Start(flags, {}, shell_setup);
    if (!started.ok()) return started.status();
    process_ = *std::move(started);
    stub_ = std::make_unique<Stub>(Connect(process_->address()));
    return absl::OkStatus();
  }

  // The hash in hex, or the item's error, or the call's.
  std::string Hash(const std::string& key = "test key 000") {
    v1::HashRequest request;
    request.set_key(key);
    request.add_items()->set_input("This is a test");
    const auto answer = Invoke(*stub_, &Stub::Hash, request);
    if (answer.outcome != "OK") return answer.outcome;
    const v1::HashResult& result = answer.response.results(0);
    return result.has_error() ? v1::ErrorReason_Name(result.error().reason()) : rxhash::ToHex(result.hash());
  }

  std::string InfoAsNewClient() const {
    Stub stub(Connect(process_->address()));
    return Invoke(stub, &Stub::GetServerInfo, {}).outcome;
  }

  double Metric(const std::string& series) const { return MetricValue(process_->metrics_address(), series); }
  bool Logs(const std::string& text) const {
    return Eventually([&] { return process_->Log().find(text) != std::string::npos; });
  }

  // Sets the running server's soft limit, and gives the one that it had.
  rlim_t SetLimit(decltype(RLIMIT_AS) resource, rlim_t value) const {
    rlimit limit{};
    prlimit(process_->pid(), resource, nullptr, &limit);
    const rlim_t earlier = std::exchange(limit.rlim_cur, value);
    EXPECT_EQ(prlimit(process_->pid(), resource, &limit, nullptr), 0);
    return earlier;
  }

  static constexpr const char* kTrueHash = "639183aae1bf4c9a35884cb46b09cad9175f04efd7684e7262a0ac1c2f0b4e3f";
  const TempFolder folder_;
  std::unique_ptr<ServerProcess> process_;
  std::unique_ptr<Stub> stub_;
};

TEST_F(BadDay, MoreConnectionsThanDescriptorsKeepNobodyOut) {
  ASSERT_EQ(Start("ulimit -n 256", {"--http-listen=127.0.0.1:0"}), absl::OkStatus());
  std::list<RawConnection> idle;
  for (const std::string& address : {process_->address(), process_->http_address(), process_->metrics_address()}) {
    for (int i = 0; i < 300; ++i) idle.emplace_back(address);
  }
  for (int round = 0; round < 2; ++round, idle.clear()) {
    EXPECT_EQ(InfoAsNewClient(), "OK");
    EXPECT_EQ(HttpConnection(process_->http_address()).Get("/info").status, 200);
    EXPECT_LT(Metric("process_open_fds"), 256);
  }
  EXPECT_TRUE(Logs("connection cut"));
  EXPECT_THAT(process_->Log(), ::testing::Not(HasSubstr("cannot accept")));
  EXPECT_EQ(process_->Stop(), 0);
  EXPECT_THAT(Start("ulimit -n 40").ToString(), AllOf(HasSubstr("status 1"), HasSubstr("ulimit -n")));
}

TEST_F(BadDay, APortThatCannotAcceptFailsTheProbesAndThenEndsTheProcess) {
  ASSERT_EQ(Start("", {"--stall-timeout=2s"}), absl::OkStatus());
  const auto channel = Connect(process_->address());
  const HttpConnection probes(process_->metrics_address());
  ASSERT_EQ(probes.Get("/healthz").status, 200);
  ASSERT_EQ(Health(channel, "liveness"), "SERVING");

  const rlim_t descriptors = SetLimit(RLIMIT_NOFILE, 3);
  const RawConnection brief(process_->address());
  ASSERT_TRUE(Logs("cannot accept a connection"));
  SetLimit(RLIMIT_NOFILE, descriptors);
  EXPECT_EQ(InfoAsNewClient(), "OK");

  SetLimit(RLIMIT_NOFILE, 3);
  const RawConnection waiting(process_->address());
  ASSERT_TRUE(Eventually([&] { return Health(channel, "liveness") == "NOT_SERVING"; }));
  EXPECT_EQ(probes.Get("/healthz").body, "the grpc port accepts no connection\n");
  EXPECT_EQ(probes.Get("/readyz").status, 503);
  EXPECT_EQ(process_->Wait(), 1);
  EXPECT_THAT(process_->Log(), ContainsRegex("cannot serve[^\n]*accepts no connection"));
}

TEST_F(BadDay, ItServesWithStandardInputAndErrorClosed) {
  ASSERT_EQ(Start("exec <&- 2>&-", {"--log-level=debug"}), absl::OkStatus());
  for (const char* number : {"0", "2"}) {
    EXPECT_EQ(std::filesystem::read_symlink(absl::StrCat("/proc/", process_->pid(), "/fd/", number)), "/dev/null");
  }
  EXPECT_EQ(Hash(), kTrueHash);
  EXPECT_EQ(process_->Stop(), 0);
}

TEST_F(BadDay, ALogThatNobodyReadsStopsNothingAndCountsWhatItDrops) {
  const std::string path = folder_.Path("log");
  ASSERT_EQ(mkfifo(path.c_str(), 0600), 0);
  const int pipe = open(path.c_str(), O_RDWR | O_NONBLOCK | O_CLOEXEC);
  const auto fill = [&] {
    while (write(pipe, "\n", 1) == 1) continue;
  };
  fill();
  ASSERT_EQ(Start("exec 2>'" + path + "'", {"--log-level=debug"}), absl::OkStatus());
  EXPECT_EQ(Hash(), kTrueHash);
  for (int round = 0; round < 100 && Metric("rxhash_log_dropped_lines_total") == 0; ++round) {
    for (int i = 0; i < 500; ++i) Invoke(*stub_, &Stub::ReleaseKey, Parse<v1::ReleaseKeyRequest>("algorithm: 'none'"));
  }
  EXPECT_GT(Metric("rxhash_log_dropped_lines_total"), 0);

  std::string log, part(1 << 16, '\0');
  EXPECT_TRUE(Eventually([&] {
    Invoke(*stub_, &Stub::ListKeys, {});
    for (ssize_t size = 0; (size = read(pipe, part.data(), part.size())) > 0;) log.append(part, 0, size);
    return log.find("log lines were dropped count=") != std::string::npos;
  }));
  fill();
  EXPECT_EQ(process_->Stop(), 0);
  close(pipe);
}

TEST_F(BadDay, WithLittleAddressSpaceItServesOrExitsWithTheCause) {
  if (kSanitizerOwnsMemory) GTEST_SKIP() << "AddressSanitizer cannot run under ulimit -v";
  const auto serves = [&](const std::string& limits) {
    const absl::Status status = Start(limits);
    if (status.ok()) {
      EXPECT_EQ(Hash(), kTrueHash) << limits;
      EXPECT_EQ(process_->Stop(), 0) << limits;
    } else {
      EXPECT_THAT(status.ToString(), AllOf(HasSubstr("status 1:"), ContainsRegex("cannot serve[^\n]*(thread|memory)")));
    }
    return status.ok();
  };
  for (const int mebibytes : {400, 600, 1024}) serves(absl::StrCat("ulimit -v ", mebibytes << 10));
  // With room for one more stack each time, every thread of the start fails in turn.
  constexpr int kStackKiB = 256 << 10;
  int stack_count = 1;
  while (!serves(absl::StrCat("ulimit -s ", kStackKiB, "; ulimit -v ", stack_count * kStackKiB + kStackKiB * 3 / 4))) {
    ASSERT_LT(++stack_count, 200);
  }
  EXPECT_GT(stack_count, 10);
}

TEST_F(BadDay, RunningOutOfAddressSpaceLaterCostsOnlyTheRequest) {
  if (kSanitizerOwnsMemory) GTEST_SKIP() << "AddressSanitizer cannot run under ulimit -v";
  // The pin keeps the failed build from evicting "test key 000", whose room a new thread could then take.
  ASSERT_EQ(Start("ulimit -s 131072; export RXHASH_PIN_KEY=74657374206b657920303030"), absl::OkStatus());
  ASSERT_EQ(Hash(), kTrueHash);
  size_t pages = 0;
  std::ifstream(absl::StrCat("/proc/", process_->pid(), "/statm")) >> pages;
  const rlim_t earlier = SetLimit(RLIMIT_AS, pages * getpagesize() + (64 << 20));  // Too little for a thread or a key.
  EXPECT_EQ(Hash("new"), "ERROR_REASON_OUT_OF_MEMORY");
  EXPECT_EQ(Hash(), kTrueHash);
  EXPECT_EQ(InfoAsNewClient(), "OK");
  SetLimit(RLIMIT_AS, earlier);
  EXPECT_TRUE(Eventually([&] { return Hash("new").size() == 64; }));
  EXPECT_EQ(process_->Stop(), 0);
}

TEST_F(BadDay, TheMemoryOfUnfinishedUploadsGoesBackToTheSystem) {
  if (kSanitizerOwnsMemory) GTEST_SKIP() << "AddressSanitizer keeps freed memory";
  ASSERT_EQ(Start(""), absl::OkStatus());
  const auto resident = [&] { return Metric("process_resident_memory_bytes") / (1 << 20); };
  const double before = resident();
  const std::string body(16 << 20, 'x');
  std::list<RawCall> uploads;
  for (int i = 0; i < 8; ++i)
    uploads.emplace_back(process_->address(), "/rxhash.v1.RxHashService/Hash").SendMessage(body, 1);
  ASSERT_TRUE(Eventually([&] { return resident() > before + 120; }));
  uploads.clear();
  EXPECT_TRUE(Eventually([&] { return resident() < before + 30; })) << resident() - before;
}

TEST_F(BadDay, AForgottenPinShowsInTheLogOnceAndInTheMetrics) {
  ASSERT_EQ(Start("", {"--host-memory=300MiB", "--pin-key=01"}), absl::OkStatus());
  for (int i = 0; i < 20; ++i) EXPECT_EQ(Hash(), "ERROR_REASON_KEY_DOES_NOT_FIT");
  EXPECT_EQ(Metric(R"(rxhash_item_errors_total{reason="key_does_not_fit"})"), 20);
  EXPECT_LE(Metric(R"(rxhash_huge_page_bytes{kind="transparent"})"), Metric("process_resident_memory_bytes"));
  EXPECT_EQ(process_->Stop(), 0);
  EXPECT_THAT(process_->Log(), HasSubstr("the pinned keys fill --host-memory"));
  const std::vector<std::string> parts = absl::StrSplit(process_->Log(), R"(item failed reason="KEY_DOES_NOT_FIT")");
  EXPECT_THAT(parts.size() - 1, AllOf(::testing::Ge(1), ::testing::Lt(10)));
}

TEST_F(BadDay, CheckConfigAddsUpThePinnedKeys) {
  const auto check = [&](const std::string& pins, const std::string& warm) {
    return Start("", {"--check-config", "--host-memory=600MiB", "--pin-key", pins, "--warm-key", warm}).ToString();
  };
  EXPECT_THAT(check("01,02,rx/2:02", "01"), AllOf(HasSubstr("status 0"), HasSubstr("no other key can be served")));
  EXPECT_THAT(check("01", "02,03,04"), HasSubstr("status 0"));
  EXPECT_THAT(check("01,02,03", "01"),
              AllOf(HasSubstr("status 2"), HasSubstr("need 768 MiB, and --host-memory is 600")));
  EXPECT_THAT(check("01,02", "03"), HasSubstr("status 2"));
}

TEST_F(BadDay, SystemdHearsOfReadinessLifeAndTheStop) {
  const int listener = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  sockaddr_un address{.sun_family = AF_UNIX};
  folder_.Path("notify").copy(address.sun_path, sizeof address.sun_path - 1);
  ASSERT_EQ(bind(listener, reinterpret_cast<const sockaddr*>(&address), sizeof address), 0);
  std::set<std::string> heard;
  const auto hears = [&](const std::string& state) {
    return Eventually([&] {
      std::string text(256, '\0');
      if (const ssize_t size = recv(listener, text.data(), text.size(), 0); size > 0)
        heard.insert(text.substr(0, size));
      return heard.contains(state);
    });
  };
  ASSERT_EQ(Start("export NOTIFY_SOCKET='" + folder_.Path("notify") + "'"), absl::OkStatus());
  EXPECT_TRUE(hears("READY=1") && hears("WATCHDOG=1"));
  EXPECT_EQ(process_->Stop(), 0);
  EXPECT_TRUE(hears("STOPPING=1"));
  close(listener);
}

// The program exits on the watchdog's verdict, as the test of a port that cannot accept shows.
class LostDevice : public FakeServerTest {
 protected:
  void BreakTheGpu() {
    gpu_.run_error = absl::StatusCode::kInternal;
    Ask(&Stub::Hash, "key: 'k' items { input: 'a' } routing { device_kind: DEVICE_KIND_GPU }");
    ASSERT_TRUE(Eventually([&] { return Metric(R"(rxhash_device_faults_total{device="gpu0",fault="error"})") == 1; }));
  }

  // Once the watchdog has had time to look.
  std::string Verdict() const {
    const uint64_t round = server_->watchdog().round_count();
    Eventually([&] { return server_->watchdog().round_count() > round + 10; });
    return std::string(server_->watchdog().fatal_fault().message());
  }
};

TEST_F(LostDevice, TheLastOneEndsTheServer) {
  Serve({"--backend=cuda"}, true);
  BreakTheGpu();
  EXPECT_THAT(Verdict(), HasSubstr("no device is left; gpu0: "));
  EXPECT_EQ(Probe("/healthz"), 503);
}

TEST_F(LostDevice, TheLastGpuEndsAServerThatNeedsOne) {
  Serve({"--backend=both"}, true);
  EXPECT_FALSE(Ask(&Stub::GetServerInfo).response.devices(0).standby());
  BreakTheGpu();
  EXPECT_THAT(Verdict(), HasSubstr("no GPU is left; gpu0: "));
  EXPECT_EQ(Probe("/readyz"), 503);
}

TEST_F(LostDevice, AServerThatNeedsAGpuIsNeverReadyIfItsOwnFailsTheSelfTest) {
  gpu_.lies = true;
  server::Options options = server::ReadInvocation({"--backend=both"}, {}).value().options;
  options.listen.port = 0;
  options.metrics_listen.reset();
  const randomx::Algorithm* algorithm = randomx::FindAlgorithm("rx/0");
  options.engine.known_answers = {
      {algorithm, "k", "a", FakeHash(*algorithm, AsBytes(std::string_view("k")), AsBytes(std::string_view("a")))}};
  service::Devices devices{.build_cache = caches_.builder()};
  devices.backends.push_back(cpu_.Open());
  devices.backends.push_back(gpu_.Open());
  server_ = server::Server::Start(options, std::move(devices)).value();
  EXPECT_THAT(server_->WaitUntilReady().ToString(), HasSubstr("no GPU is left; gpu0: "));
}

TEST_F(LostDevice, AStalledOneMayReturnAndDoesNotEndTheServer) {
  Serve({"--backend=cuda", "--exit-on-device-loss", "--stall-timeout=2s"}, true);
  gpu_.ignores_stop = true;
  gpu_.run_gate.Close();
  auto stalled = std::async(std::launch::async, [&] { return Invoke(*stub_, &Stub::Verify, ManyProofs(1)); });
  EXPECT_TRUE(Eventually([&] { return Probe("/readyz") == 503; }));
  EXPECT_EQ(Probe("/healthz"), 200);
  gpu_.run_gate.Open();
  stalled.wait();
  EXPECT_TRUE(Eventually([&] { return Health(channel_, "") == "SERVING"; }));
  EXPECT_EQ(Verdict(), "");
}

TEST_F(LostDevice, TheCpuThatRechecksEndsTheServer) {
  Serve({"--backend=cuda"}, true);
  cpu_.run_error = absl::StatusCode::kInternal;
  Ask(&Stub::Verify, "key: 'k' items { input: 'a' difficulty: '1000000000000' }");
  EXPECT_TRUE(Eventually([&] { return Probe("/readyz") == 503; }));
  EXPECT_THAT(Verdict(), HasSubstr("cpu: "));
}

TEST_F(LostDevice, OneOfSeveralDoesNot) {
  Serve({}, true);
  BreakTheGpu();
  EXPECT_EQ(Verdict(), "");
  EXPECT_EQ(Probe("/readyz"), 200);
}

TEST_F(LostDevice, OneOfSeveralDoesIfTheOperatorAsks) {
  Serve({"--exit-on-device-loss"}, true);
  BreakTheGpu();
  EXPECT_THAT(Verdict(), HasSubstr("a device is lost; gpu0: "));
}

}  // namespace
}  // namespace rxhash::test
