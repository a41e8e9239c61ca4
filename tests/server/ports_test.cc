// Clients that hold connections and bytes, and do not let go.
#include <grpcpp/generic/generic_stub.h>
#include <sys/socket.h>

#include <future>
#include <list>

#include "absl/strings/str_cat.h"
#include "tests/server/fixture.h"
#include "tests/server/rude_clients.h"

namespace rxhash::test {
namespace {

constexpr double kMiB = 1 << 20;

std::string ApiPath(const std::string& method) { return "/rxhash.v1.RxHashService/" + method; }

std::vector<std::string> ApiMethods() {
  const auto* service = v1::VerifyRequest::descriptor()->file()->service(0);
  std::vector<std::string> names(service->method_count());
  for (int i = 0; i < service->method_count(); ++i) names[i] = service->method(i)->name();
  return names;
}

class RudeClients : public FakeServerTest {
 protected:
  std::string grpc() const { return Address("grpc"); }
  std::string http() const { return Address("http"); }

  double InFlight(const std::string& stage) const { return Metric("rxhash_in_flight_bytes{stage=\"" + stage + "\"}"); }
  double InFlight() const { return InFlight("receiving") + InFlight("working") + InFlight("sending"); }
  double Cuts(const std::string& port, const std::string& reason) const {
    return Metric(absl::StrCat("rxhash_connections_cut_total{port=\"", port, "\",reason=\"", reason, "\"}"));
  }

  std::string VerifyAsNewClient(int count = 1) const {
    Stub stub(Connect(grpc()));
    return Invoke(stub, &Stub::Verify, ManyProofs(count)).outcome;
  }

  // A pool's stream, which is lost if its connection ever is.
  bool StreamAnswers() {
    if (stream_ == nullptr) stream_ = stub_->VerifyStream(&stream_call_);
    v1::VerifyStreamRequest request;
    *request.mutable_batch() = ManyProofs(1);
    v1::VerifyStreamResponse response;
    return stream_->Write(request) && stream_->Read(&response) &&
           response.batch().results(0).hash() == TrueHash("k", "0");
  }

 private:
  grpc::ClientContext stream_call_;
  std::unique_ptr<grpc::ClientReaderWriter<v1::VerifyStreamRequest, v1::VerifyStreamResponse>> stream_;
};

TEST_F(RudeClients, IdleAndDrippingConnectionsPushOutOnlyEachOther) {
  Serve({"--max-connections=16"});
  const HttpConnection pool(http());
  ASSERT_EQ(pool.Get("/info").status, 200);
  ASSERT_TRUE(StreamAnswers());
  std::list<RawConnection> idle;
  std::list<RawCall> dripping;
  for (int i = 0; i < 40; ++i) {
    idle.emplace_back(grpc());
    dripping.emplace_back(grpc(), ApiPath("Verify")).SendMessage("abc", 1);
    idle.emplace_back(http()).Send(i % 2 == 0 ? "" : "POST /hash HTTP/1.1\r\nContent-Length: 9\r\n\r\nabc");
    idle.emplace_back(Address("metrics"));
  }
  EXPECT_EQ(VerifyAsNewClient(), "OK");
  EXPECT_EQ(HttpConnection(http()).Get("/info").status, 200);
  EXPECT_EQ(Probe("/readyz"), 200);
  EXPECT_TRUE(StreamAnswers());
  EXPECT_EQ(pool.Get("/info").status, 200);
  for (const std::string port : {"grpc", "http", "metrics"}) {
    EXPECT_LE(Metric("rxhash_connections{port=\"" + port + "\"}"), 16);
    EXPECT_GE(Cuts(port, "connection_limit"), 40 - 16);
  }
  EXPECT_TRUE(idle.front().WasClosedByServer());
}

TEST_F(RudeClients, AtTheLimitAConnectionThatWaitsForItsAnswerIsKept) {
  Serve({"--max-connections=1"});
  cpu_.run_gate.Close();
  auto waiting = std::async(std::launch::async, [&] { return VerifyAsNewClient(); });
  EXPECT_TRUE(Eventually([&] { return cpu_.run_gate.waiting() > 0; }));
  const RawConnection newcomer(grpc());
  EXPECT_TRUE(Eventually([&] { return newcomer.WasClosedByServer(); }));
  cpu_.run_gate.Open();
  EXPECT_EQ(waiting.get(), "OK");
}

TEST_F(RudeClients, ACallerWithoutATokenIsRefusedBeforeItsBodyIsTaken) {
  const TempFolder folder;
  Serve({"--token-file", folder.Write("tokens", "secret")});
  const std::string body(4 << 20, 'x');
  std::list<RawCall> calls;
  for (const std::string& method : ApiMethods()) {
    EXPECT_LT(calls.emplace_back(grpc(), ApiPath(method)).SendMessage(body, 1), 64 << 10) << method;
  }
  EXPECT_EQ(Metric(R"(rxhash_rejections_total{reason="unauthenticated"})"), calls.size());
  EXPECT_EQ(RawCall(grpc(), ApiPath("Verify"), "secret").SendMessage(body, 1), body.size() - 1);
}

TEST_F(RudeClients, UnfinishedUploadsAreCountedBoundedAndGivenBack) {
  Serve({"--max-request-size=1MiB", "--max-in-flight=4MiB"});
  ASSERT_TRUE(StreamAnswers());
  const std::string body(1 << 20, 'x');
  // The health service takes no token, and gRPC reads its requests by itself.
  for (const std::string& path :
       {ApiPath("Verify"), ApiPath("VerifyStream"), std::string("/grpc.health.v1.Health/Check")}) {
    const double earlier_cuts = Cuts("grpc", "memory_limit");
    std::list<RawCall> uploads;
    for (int i = 0; i < 3; ++i) uploads.emplace_back(grpc(), path).SendMessage(body, 1);
    EXPECT_TRUE(Eventually([&] { return std::abs(InFlight("receiving") / kMiB - 3) < 0.1; })) << path;
    for (int i = 0; i < 9; ++i) uploads.emplace_back(grpc(), path).SendMessage(body, 1);
    EXPECT_TRUE(Eventually([&] { return Cuts("grpc", "memory_limit") >= earlier_cuts + 8 && InFlight() <= 4 * kMiB; }));
    EXPECT_TRUE(Eventually([&] { return uploads.front().connection().WasClosedByServer(); }));
    EXPECT_TRUE(StreamAnswers());
    EXPECT_EQ(VerifyAsNewClient(100), "OK");
    uploads.clear();
    EXPECT_TRUE(Eventually([&] { return InFlight() == 0 && Metric("rxhash_open_requests") == 1; }));
  }
}

TEST_F(RudeClients, AMessagePastTheLimitThatNeverEndsIsCut) {
  Serve({"--max-request-size=1MiB", "--max-in-flight=4MiB"});
  RawCall call(grpc(), ApiPath("Verify"));
  // A newer gRPC resets the stream at the message's header, so that the budget is never reached.
  const size_t sent = call.SendMessage(std::string(16 << 20, 'x'), 1);
  EXPECT_TRUE(sent < 4 << 20 || Eventually([&] { return call.connection().WasClosedByServer(); }));
}

TEST_F(RudeClients, UnfinishedHttpBodiesShareTheBudget) {
  Serve({"--max-request-size=256KiB", "--max-in-flight=1MiB"});
  std::list<RawConnection> uploads;
  for (int i = 0; i < 20; ++i) {
    uploads.emplace_back(http()).Send("POST /batch HTTP/1.1\r\nContent-Length: 200001\r\n\r\n" +
                                      std::string(200'000, 'x'));
  }
  EXPECT_TRUE(Eventually([&] { return Cuts("http", "memory_limit") >= 15 && InFlight() <= kMiB; }));
  EXPECT_EQ(HttpConnection(http()).Get("/info").status, 200);
}

TEST_F(RudeClients, AnswersThatNobodyReadsAreCountedBoundedAndGivenBack) {
  Serve({"--max-request-size=256KiB", "--max-in-flight=4MiB"});
  ASSERT_TRUE(StreamAnswers());
  for (const bool stream : {false, true}) {
    const double earlier_cuts = Cuts("grpc", "memory_limit");
    const std::string request = KeylessItems(12'000, stream);  // Its answer has about 280 KiB.
    std::list<RawCall> calls;
    for (int i = 0; i < 20; ++i) {
      const double errors = Metric(R"(rxhash_item_errors_total{reason="key_missing"})");
      calls.emplace_back(grpc(), ApiPath(stream ? "VerifyStream" : "Verify")).SendMessage(request);
      ASSERT_TRUE(
          Eventually([&] { return Metric(R"(rxhash_item_errors_total{reason="key_missing"})") >= errors + 12'000; }));
    }
    EXPECT_TRUE(Eventually([&] { return Cuts("grpc", "memory_limit") > earlier_cuts && InFlight() <= 4 * kMiB; }));
    EXPECT_TRUE(Eventually([&] { return InFlight("sending") > 0; }));  // The last answer may be under way.
    EXPECT_TRUE(StreamAnswers());
    calls.clear();
    EXPECT_TRUE(Eventually([&] { return InFlight() == 0 && Metric("rxhash_open_requests") == 1; }));
  }
}

TEST_F(RudeClients, AStreamWaitsInsteadOfBeingCutWhenTheBudgetIsHalfUsed) {
  Serve({"--max-request-size=1MiB", "--max-in-flight=4MiB", "--stream-window=1000"});
  std::list<RawCall> uploads;
  for (int i = 0; i < 3; ++i) uploads.emplace_back(grpc(), ApiPath("Verify")).SendMessage(std::string(1 << 20, 'x'), 1);
  ASSERT_TRUE(Eventually([&] { return InFlight() > 2.5 * kMiB; }));
  cpu_.run_gate.Close();
  v1::VerifyStreamRequest request;
  *request.mutable_batch() = ManyProofs(20);
  RawCall stream(grpc(), ApiPath("VerifyStream"));
  for (int i = 0; i < 5; ++i) stream.SendMessage(request.SerializeAsString());
  ASSERT_TRUE(Eventually([&] { return InFlight("working") > 0; }));
  EXPECT_EQ(QueuedHashes(), 20);
  cpu_.run_gate.Open();
  EXPECT_TRUE(Eventually([&] { return cpu_.hash_count == 100; }));
  EXPECT_EQ(Cuts("grpc", "memory_limit"), 0);
}

TEST_F(RudeClients, OrdinaryTrafficLeavesNothingCounted) {
  Serve();

  const HttpConnection pool(http());
  ASSERT_EQ(pool.Post("/seed", "application/x.randomx+bin", "k").status, 204);
  v1::VerifyRequest request = ManyProofs(20);
  for (v1::VerifyItem& item : *request.mutable_items()) item.mutable_input()->resize(50'000);
  for (int i = 0; i < 10; ++i) {
    ASSERT_EQ(Invoke(*stub_, &Stub::Verify, request).outcome, "OK");
    ASSERT_EQ(pool.Post("/hash", "application/x.randomx+bin", std::string(20'000, 'x')).status, 200);
  }
  const uint64_t round = server_->watchdog().round_count();
  ASSERT_TRUE(Eventually([&] { return server_->watchdog().round_count() > round + 2; }));
  EXPECT_TRUE(Eventually([&] { return InFlight() == 0; }));
}

TEST_F(RudeClients, EveryMethodRefusesBytesThatAreNoRequest) {
  Serve();
  grpc::GenericStub raw(channel_);
  const auto outcome = [&](const std::string& path) {
    grpc::ClientContext call;
    const grpc::Slice slice(std::string("\xff\xff\xff"));
    grpc::ByteBuffer request(&slice, 1), response;
    const auto done = std::make_shared<std::promise<grpc::Status>>();
    raw.UnaryCall(&call, path, {}, &request, &response,
                  [done](const grpc::Status& status) { done->set_value(status); });
    return Outcome(done->get_future().get(), call);
  };
  for (const std::string& method : ApiMethods()) {
    EXPECT_EQ(outcome(ApiPath(method)), "INVALID_ARGUMENT MALFORMED_REQUEST") << method;
  }
  EXPECT_EQ(outcome(ApiPath("HttpInfo")), "UNIMPLEMENTED");
}

// Nothing is accepted from this socket.
TEST(Port, TheIpv4WildcardOpensNoIpv6) {
  const auto port = server::Port::Bind("grpc", {.host = "0.0.0.0"}).value();
  int family = 0;
  socklen_t size = sizeof family;
  ASSERT_EQ(getsockopt(port->socket(), SOL_SOCKET, SO_DOMAIN, &family, &size), 0);
  EXPECT_EQ(family, AF_INET);
}

TEST(PeerName, IsTheSameFromGrpcAndFromTheSocket) {
  for (const char* text :
       {"ipv4:10.0.0.1:80", "10.0.0.1:80", "[::ffff:10.0.0.1]:80", "ipv6:%5B::ffff:10.0.0.1%5D:80"}) {
    EXPECT_EQ(server::PeerName(text), "10.0.0.1:80");
  }
  for (const char* text : {"ipv6:%5Bfe80::1%252%5D:80", "ipv6:[fe80::1]:80", "[fe80::1%eth0]:80"}) {
    EXPECT_EQ(server::PeerName(text), "[fe80::1]:80");
  }
}

}  // namespace
}  // namespace rxhash::test
