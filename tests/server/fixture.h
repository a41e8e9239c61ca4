// A whole server in the test's process, on fake devices and free loopback ports.
#pragma once

#include <csignal>

#include "engine/text/text.h"
#include "server/config/invocation.h"
#include "server/server.h"
#include "tests/engine/fakes/fake_backend.h"
#include "tests/server/clients.h"

namespace rxhash::test {

class FakeServerTest : public ::testing::Test {
 protected:
  // Returns once the ports are bound.
  void Launch(std::vector<std::string> flags = {}, bool with_gpu = false) {
    std::signal(SIGPIPE, SIG_IGN);
    flags.insert(flags.begin(), {"--listen=127.0.0.1:0", "--metrics-listen=127.0.0.1:0", "--http-listen=127.0.0.1:0",
                                 "--self-test=false", "--host-memory=16GiB"});
    server::ConfigureLog(server::LogFormat::kText, server::LogLevel::kError);
    service::Devices devices{.build_cache = caches_.builder(), .reason = "fakes"};
    devices.backends.push_back(cpu_.Open());
    if (with_gpu) devices.backends.push_back(gpu_.Open());
    server_ = server::Server::Start(server::ReadInvocation(flags, {}).value().options, std::move(devices)).value();
    channel_ = Connect(Address("grpc"));
    stub_ = std::make_unique<Stub>(channel_);
  }

  void Serve(const std::vector<std::string>& flags = {}, bool with_gpu = false) {
    Launch(flags, with_gpu);
    EXPECT_EQ(server_->WaitUntilReady(), absl::OkStatus());
  }

  template <typename Request, typename Response>
  Answer<Response> Ask(grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&, Response*),
                       const std::string& text = "") {
    return Invoke(*stub_, method, Parse<Request>(text));
  }

  std::string Address(const char* port) const { return server_->ports().Named(port)->endpoint().ToString(); }

  double Metric(const std::string& series) const { return MetricValue(Address("metrics"), series); }
  int Probe(const std::string& path) const { return HttpConnection(Address("metrics")).Get(path).status; }

  // Accepted and not yet answered, in both queues.
  int64_t QueuedHashes() {
    const auto queues = Ask(&Stub::GetServerInfo).response.queues();
    return queues[0].hash_count() + queues[1].hash_count();
  }
  bool AwaitQueued(int64_t count) {
    return Eventually([&] { return QueuedHashes() == count; });
  }

  static std::string TrueHash(std::string_view key, std::string_view input, std::string_view algorithm = "rx/0") {
    return std::string(AsText(FakeHash(*randomx::FindAlgorithm(algorithm), AsBytes(key), AsBytes(input))));
  }

  FakeCaches caches_;
  FakeDevice cpu_{FakeCpuInfo()};
  FakeDevice gpu_{FakeGpuInfo()};
  std::unique_ptr<server::Server> server_;
  std::shared_ptr<grpc::Channel> channel_;
  std::unique_ptr<Stub> stub_;

 private:
  void TearDown() override {
    for (Gate* gate : {&caches_.gate, &cpu_.run_gate, &gpu_.run_gate}) gate->Open();
  }
};

// A request with `count` different inputs under the key "k", at difficulty 1.
inline v1::VerifyRequest ManyProofs(int count) {
  auto request = Parse<v1::VerifyRequest>(R"(key: "k" difficulty: "1")");
  for (int i = 0; i < count; ++i) request.add_items()->set_input(std::to_string(i));
  return request;
}

}  // namespace rxhash::test
