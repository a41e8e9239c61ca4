// Listeners at unix:PATH.
#include <sys/stat.h>

#include <future>
#include <list>

#include "engine/text/files.h"
#include "tests/server/fixture.h"
#include "tests/support/server_process.h"

namespace rxhash::test {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

class UnixSockets : public FakeServerTest {
 protected:
  std::string At(const std::string& name) const { return "unix:" + folder_.Path(name); }

  absl::StatusOr<std::unique_ptr<ServerProcess>> StartProcess(const std::string& setup = "") const {
    return ServerProcess::Start({"--backend=cpu", "--self-test=false", "--listen=" + At("grpc")}, {}, setup);
  }

  std::string InfoAsNewClient() const {
    Stub stub(Connect(At("grpc")));
    return Invoke(stub, &Stub::GetServerInfo, {}).outcome;
  }

  const TempFolder folder_;
};

TEST_F(UnixSockets, ServeEveryPort) {
  Serve({"--listen=" + At("grpc"), "--metrics-listen=" + At("metrics"), "--http-listen=" + At("http"),
         "--pool-listen=unix://" + folder_.Path("pool")});
  EXPECT_EQ(Invoke(*stub_, &Stub::Verify, ManyProofs(1)).response.results(0).hash(), TrueHash("k", "0"));
  EXPECT_THAT(HttpConnection(At("http")).Post("/v1/hash", "", R"({"key":"6b","items":[{"input":"61"}]})").body,
              HasSubstr(rxhash::ToHex(TrueHash("k", "a"))));
  EXPECT_EQ(Probe("/readyz"), 200);
  const RawConnection pool(At("pool"));
  pool.Send(R"({"algo":"rx/0","blob":"61","seed_hash":")" + std::string(64, '0') + "\"}\n");
  std::string reply(77, '\0');
  ASSERT_TRUE(pool.Fill(reply, std::chrono::seconds(30)));
  EXPECT_THAT(reply, HasSubstr(rxhash::ToHex(TrueHash(std::string(32, '\0'), "a"))));
  server_.reset();
  EXPECT_TRUE(std::filesystem::is_empty(folder_.Path("")));
}

TEST_F(UnixSockets, AreClosedToOthersAndTakenOverOnlyFromTheDead) {
  const auto first = StartProcess("umask 0").value();
  EXPECT_EQ(first->address(), At("grpc"));
  EXPECT_EQ(std::filesystem::status(folder_.Path("grpc")).permissions(), std::filesystem::perms{0660});
  EXPECT_THAT(StartProcess().status().ToString(),
              AllOf(HasSubstr("status 1"), HasSubstr("another server is listening")));
  EXPECT_EQ(InfoAsNewClient(), "OK");

  first->Kill();
  ASSERT_TRUE(std::filesystem::is_socket(folder_.Path("grpc")));
  const auto second = StartProcess("umask 077").value();
  EXPECT_EQ(std::filesystem::status(folder_.Path("grpc")).permissions(), std::filesystem::perms{0660});
  EXPECT_EQ(InfoAsNewClient(), "OK");
  EXPECT_EQ(second->Stop(), 0);
  EXPECT_FALSE(std::filesystem::exists(folder_.Path("grpc")));
}

TEST_F(UnixSockets, NeverRemoveWhatIsNotTheirs) {
  const std::string path = folder_.Write("file", "precious");
  EXPECT_THAT(server::Port::Bind("grpc", {.path = path}).status().ToString(), HasSubstr("is no socket"));
  EXPECT_EQ(ReadSmallFile(path, "the test").value(), "precious");
  EXPECT_THAT(server::Port::Bind("grpc", {.path = folder_.Path("absent/s")}).status().ToString(),
              HasSubstr("No such file"));

  std::filesystem::remove(path);
  auto earlier = server::Port::Bind("grpc", {.path = path}).value();
  std::filesystem::remove(path);
  const auto later = server::Port::Bind("grpc", {.path = path}).value();
  earlier.reset();
  EXPECT_TRUE(RawConnection("unix:" + path).connected());
}

TEST_F(UnixSockets, KeepAConnectionThatWaitsForItsAnswer) {
  Serve({"--listen=" + At("grpc"), "--max-connections=1"});
  cpu_.run_gate.Close();
  auto waiting = std::async(std::launch::async, [&] { return Invoke(*stub_, &Stub::Verify, ManyProofs(1)).outcome; });
  EXPECT_TRUE(Eventually([&] { return cpu_.run_gate.waiting() > 0; }));
  const RawConnection newcomer(At("grpc"));
  EXPECT_TRUE(Eventually([&] { return newcomer.WasClosedByServer(); }));
  cpu_.run_gate.Open();
  EXPECT_EQ(waiting.get(), "OK");
}

TEST_F(UnixSockets, KeepUnreadAnswersWithinTheBudget) {
  Serve({"--listen=" + At("grpc"), "--max-request-size=256KiB", "--max-in-flight=1MiB"});
  std::list<RawCall> calls;
  for (int i = 0; i < 5; ++i) {
    calls.emplace_back(At("grpc"), "/rxhash.v1.RxHashService/Verify").SendMessage(KeylessItems(12'000, false));
  }
  EXPECT_TRUE(Eventually([&] {
    return Metric(R"(rxhash_connections_cut_total{port="grpc",reason="memory_limit"})") > 0 &&
           Metric(R"(rxhash_in_flight_bytes{stage="sending"})") <= 1 << 20;
  }));
  EXPECT_TRUE(Eventually([&] { return InfoAsNewClient() == "OK"; }));
}

}  // namespace
}  // namespace rxhash::test
