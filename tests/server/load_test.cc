// Streams, overload, cancellation, faults, health and draining.
#include <future>
#include <list>
#include <thread>

#include "engine/text/text.h"
#include "tests/server/fixture.h"
#include "tests/support/vectors.h"

#include "absl/strings/str_split.h"
#include "engine/text/files.h"

namespace rxhash::test {
namespace {

class Load : public FakeServerTest {
 protected:
  struct Stream {
    explicit Stream(Stub& stub) : calls(stub.VerifyStream(&call)) {}

    bool Send(int64_t tag, const v1::VerifyRequest& batch) const {
      v1::VerifyStreamRequest request;
      request.set_tag(tag);
      *request.mutable_batch() = batch;
      return calls->Write(request);
    }

    // Sends `batch` under the tags from 0 on and ends the writing. Gives those tags as Rest does.
    std::string SendAll(int count, const v1::VerifyRequest& batch) const {
      std::string tags;
      for (int tag = 0; tag < count; ++tag) {
        Send(tag, batch);
        tags += std::to_string(tag) + " ";
      }
      calls->WritesDone();
      return tags;
    }

    // Reads to the end, and gives the tags and then the outcome, such as "1 2 OK".
    std::string Rest() const {
      std::string seen;
      for (v1::VerifyStreamResponse response; calls->Read(&response);) seen += std::to_string(response.tag()) + " ";
      return seen + Outcome(calls->Finish(), call);
    }

    grpc::ClientContext call;
    std::unique_ptr<grpc::ClientReaderWriter<v1::VerifyStreamRequest, v1::VerifyStreamResponse>> calls;
  };

  std::future<std::string> VerifyAside(int count) {
    return std::async(std::launch::async,
                      [=, this] { return Invoke(*stub_, &Stub::Verify, ManyProofs(count)).outcome; });
  }

  // Waits until `count` has stood still for a while, and gives it. Ending early can only make it smaller.
  static size_t Settled(const std::atomic<size_t>& count) {
    for (size_t before = SIZE_MAX; std::exchange(before, count) != count;) {
      std::this_thread::sleep_for(std::chrono::milliseconds(300));
    }
    return count;
  }
};

TEST_F(Load, AStreamAnswersInOrderThoughLaterRequestsFinishFirst) {
  Serve();
  ASSERT_EQ(VerifyAside(1).get(), "OK");
  caches_.gate.Close();
  Stream stream(*stub_);
  v1::VerifyRequest slow = ManyProofs(1);
  slow.set_key("new");
  stream.Send(1, slow);
  stream.Send(2, ManyProofs(40));
  stream.Send(3, ManyProofs(0));
  stream.calls->WritesDone();
  ASSERT_TRUE(Eventually([&] { return cpu_.hash_count == 41; }));
  caches_.gate.Open();
  v1::VerifyStreamResponse first;
  ASSERT_TRUE(stream.calls->Read(&first));
  EXPECT_EQ(first.batch().results(0).hash(), TrueHash("new", "0"));
  EXPECT_EQ(stream.Rest(), "2 3 OK");
}

TEST_F(Load, ABadRequestEndsAStreamAfterTheEarlierAnswers) {
  Serve({"--max-items=2"});
  v1::VerifyRequest unroutable = ManyProofs(1);
  unroutable.mutable_routing()->set_device_kind(v1::DEVICE_KIND_GPU);
  for (const auto& [bad, outcome] : {std::pair(ManyProofs(3), "1 INVALID_ARGUMENT TOO_MANY_ITEMS"),
                                     std::pair(unroutable, "1 FAILED_PRECONDITION NO_SUCH_DEVICE")}) {
    Stream stream(*stub_);
    stream.Send(1, ManyProofs(2));
    stream.Send(2, bad);
    stream.Send(3, ManyProofs(1));
    EXPECT_EQ(stream.Rest(), outcome);
  }
}

TEST_F(Load, AStreamWaitsForRoomInsteadOfBeingRefused) {
  Serve({"--bulk-queue-hashes=50", "--stream-window=100"});
  cpu_.run_gate.Close();
  Stream stream(*stub_);
  const std::string expected = stream.SendAll(20, ManyProofs(20));
  EXPECT_TRUE(AwaitQueued(100));
  cpu_.run_gate.Open();
  EXPECT_EQ(stream.Rest(), expected + "OK");
}

TEST_F(Load, AStreamOfSharesFillsOnlyHalfOfTheirQueue) {
  Serve({"--interactive-queue-hashes=64"});
  cpu_.run_gate.Close();
  Stream stream(*stub_);
  const std::string expected = stream.SendAll(20, ManyProofs(8));
  EXPECT_TRUE(AwaitQueued(32));
  std::this_thread::sleep_for(std::chrono::milliseconds(100));
  EXPECT_TRUE(AwaitQueued(32));
  cpu_.run_gate.Open();
  EXPECT_EQ(stream.Rest(), expected + "OK");
}

TEST_F(Load, AClientThatDoesNotReadIsNoLongerRead) {
  Serve({"--stream-window=1000"});
  constexpr size_t kRequestCount = 200, kItemCount = 500;
  Stream stream(*stub_);
  std::thread writer([&] {
    for (size_t tag = 0; tag < kRequestCount; ++tag) stream.Send(0, ManyProofs(kItemCount));
    stream.calls->WritesDone();
  });
  EXPECT_TRUE(Eventually([&] { return cpu_.hash_count >= 1000; }));
  // The window, and the responses that fit in the client's receive window.
  EXPECT_LE(Settled(cpu_.hash_count), 10 * kItemCount);
  EXPECT_EQ(VerifyAside(1).get(), "OK");
  size_t answered = 0;
  for (v1::VerifyStreamResponse response; stream.calls->Read(&response);) answered += response.batch().results_size();
  writer.join();
  EXPECT_EQ(answered, kRequestCount * kItemCount);
  EXPECT_EQ(stream.Rest(), "OK");
}

TEST_F(Load, StreamsAreLimitedInNumber) {
  Serve({"--max-streams=1"});
  Stream first(*stub_);
  first.Send(1, ManyProofs(1));
  ASSERT_TRUE(Eventually([&] { return cpu_.hash_count == 1; }));
  EXPECT_EQ(Stream(*stub_).Rest(), "UNAVAILABLE QUEUE_FULL");
  first.calls->WritesDone();
  EXPECT_EQ(first.Rest(), "1 OK");
  ASSERT_TRUE(Eventually([&] { return Metric("rxhash_open_requests") == 0; }));
  Stream second(*stub_);
  second.calls->WritesDone();
  EXPECT_EQ(second.Rest(), "OK");
}

TEST_F(Load, IdleStreamsOfOneClientLeaveAnotherItsPart) {
  Serve({"--max-streams=4"});
  std::list<Stream> idle;
  for (size_t count = 1; count <= 4; ++count) {
    idle.emplace_back(*stub_).Send(0, ManyProofs(1));
    ASSERT_TRUE(Eventually([&] { return cpu_.hash_count == count; }));
  }
  Stub other(Connect(Address("grpc")));
  Stream stream(other);
  stream.Send(1, ManyProofs(1));
  EXPECT_EQ(idle.back().Rest(), "0 UNAVAILABLE QUEUE_FULL");
  EXPECT_EQ(Stream(*stub_).Rest(), "UNAVAILABLE QUEUE_FULL");
  stream.calls->WritesDone();
  EXPECT_EQ(stream.Rest(), "1 OK");
  idle.front().calls->WritesDone();
  EXPECT_EQ(idle.front().Rest(), "0 OK");
}

TEST_F(Load, AFullQueueRefusesWhileTheDevicesAreStillBusy) {
  Serve({"--bulk-queue-hashes=100"});
  cpu_.run_gate.Close();
  auto accepted = VerifyAside(100);
  EXPECT_TRUE(AwaitQueued(100));
  EXPECT_EQ(VerifyAside(50).get(), "UNAVAILABLE QUEUE_FULL");
  EXPECT_EQ(Metric(R"(rxhash_queued_hashes{priority="bulk"})"), 100);
  EXPECT_EQ(Metric(R"(rxhash_rejections_total{reason="queue_full"})"), 1);
  EXPECT_EQ(Metric(R"(rxhash_requests_total{code="UNAVAILABLE",method="Verify"})"), 1);
  cpu_.run_gate.Open();
  EXPECT_EQ(accepted.get(), "OK");
}

TEST_F(Load, AbandonedWorkOfEveryKindIsDropped) {
  Serve();
  caches_.gate.Close();
  grpc::ClientContext unary, nonces;
  const v1::VerifyRequest request = ManyProofs(100);
  v1::VerifyResponse response;
  std::thread caller([&] { EXPECT_FALSE(stub_->Verify(&unary, request, &response).ok()); });
  Stream stream(*stub_);
  stream.Send(1, request);
  EXPECT_TRUE(AwaitQueued(200));
  const auto reader = stub_->HashNonces(
      &nonces, Parse<v1::HashNoncesRequest>("key: 'k' input: '1234' nonce_offset: 0 nonce_count: 1000000"));
  EXPECT_TRUE(Eventually([&] { return QueuedHashes() > 200; }));
  for (grpc::ClientContext* call : {&unary, &nonces, &stream.call}) call->TryCancel();
  caller.join();
  const auto hurry = [](grpc::ClientContext& call) {
    call.set_deadline(std::chrono::system_clock::now() + std::chrono::milliseconds(100));
  };
  EXPECT_THAT(Invoke(*stub_, &Stub::Verify, request, hurry).outcome, ::testing::StartsWith("DEADLINE_EXCEEDED"));

  EXPECT_TRUE(AwaitQueued(0));
  EXPECT_TRUE(Eventually([&] { return Metric("rxhash_open_requests") == 0; }));
  caches_.gate.Open();
  EXPECT_EQ(VerifyAside(1).get(), "OK");
  EXPECT_EQ(cpu_.hash_count, 1);
}

TEST_F(Load, ASlowStartIsAliveButNotReady) {
  caches_.gate.Close();
  Launch({"--warm-key=6b"});
  EXPECT_EQ(Health(channel_, "liveness"), "SERVING");
  EXPECT_EQ(Health(channel_, ""), "NOT_SERVING");
  EXPECT_EQ(Probe("/healthz"), 200);
  EXPECT_EQ(Probe("/readyz"), 503);
  EXPECT_EQ(Ask(&Stub::GetServerInfo).response.state(), v1::SERVER_STATE_STARTING);
  caches_.gate.Open();
  EXPECT_TRUE(Eventually([&] { return Health(channel_, "rxhash.v1.RxHashService") == "SERVING"; }));
  EXPECT_EQ(Probe("/readyz"), 200);
  EXPECT_EQ(Metric("rxhash_ready"), 1);
}

TEST_F(Load, AWithdrawnTokenEndsItsStreams) {
  const TempFolder folder;
  Serve({"--token-file", folder.Write("tokens", "old\nnew\n")});
  grpc::ClientContext proofs_call, nonces_call;
  for (grpc::ClientContext* call : {&proofs_call, &nonces_call}) call->AddMetadata("authorization", "Bearer old");
  const auto proofs = stub_->VerifyStream(&proofs_call);
  v1::VerifyStreamResponse verdicts;
  ASSERT_TRUE(proofs->Write({}) && proofs->Read(&verdicts));
  cpu_.run_gate.Close();
  const auto nonces = stub_->HashNonces(
      &nonces_call, Parse<v1::HashNoncesRequest>("key: 'k' input: '1234' nonce_offset: 0 nonce_count: 1"));
  ASSERT_TRUE(Eventually([&] { return cpu_.run_gate.waiting() > 0; }));

  folder.Write("tokens", "new\n");
  ASSERT_EQ(server_->ReloadTokens(), absl::OkStatus());
  cpu_.run_gate.Open();
  proofs->Write({});
  v1::HashNoncesResponse hashes;
  ASSERT_FALSE(proofs->Read(&verdicts));
  ASSERT_FALSE(nonces->Read(&hashes));
  EXPECT_EQ(Outcome(proofs->Finish(), proofs_call), "UNAUTHENTICATED UNAUTHENTICATED");
  EXPECT_EQ(Outcome(nonces->Finish(), nonces_call), "UNAUTHENTICATED UNAUTHENTICATED");
}

TEST_F(Load, ALyingGpuIsCountedAndTakenOut) {
  Serve({"--backend=cuda"}, true);
  gpu_.lies = true;
  v1::VerifyRequest request = ManyProofs(1);
  request.mutable_items(0)->set_claimed_hash(TrueHash("k", "0"));
  const v1::VerifyResult result = Invoke(*stub_, &Stub::Verify, request).response.results(0);
  EXPECT_EQ(result.verdict(), v1::VERDICT_VALID);
  EXPECT_TRUE(result.rechecked());
  EXPECT_TRUE(Eventually([&] { return Health(channel_, "liveness") == "NOT_SERVING"; }));
  EXPECT_TRUE(Eventually([&] { return Metric(R"(rxhash_audit_mismatches_total{device="gpu0"})") >= 1; }));
  EXPECT_TRUE(Eventually([&] { return Metric(R"(rxhash_device_faults_total{device="gpu0",fault="mismatch"})") == 1; }));
  EXPECT_EQ(Metric(R"(rxhash_device_healthy{device="gpu0"})"), 0);
  EXPECT_EQ(Probe("/healthz"), 503);
  EXPECT_EQ(VerifyAside(1).get(), "UNAVAILABLE DEVICE_FAILED");
}

TEST_F(Load, ADrainAnswersWhatWasAcceptedAndRefusesTheRest) {
  Serve({"--drain-timeout=10m"});
  cpu_.run_gate.Close();
  auto accepted = VerifyAside(30);
  Stream busy(*stub_), idle(*stub_);
  busy.Send(7, ManyProofs(20));
  EXPECT_TRUE(AwaitQueued(50));
  auto drained = std::async(std::launch::async, [&] { return server_->Drain(); });
  EXPECT_EQ(idle.Rest(), "UNAVAILABLE SHUTTING_DOWN");
  EXPECT_EQ(Health(channel_, ""), "NOT_SERVING");
  EXPECT_EQ(Health(channel_, "liveness"), "SERVING");
  EXPECT_TRUE(Eventually([&] { return Ask(&Stub::PrepareKey, "key: 'k'").outcome == "UNAVAILABLE SHUTTING_DOWN"; }));
  EXPECT_EQ(VerifyAside(1).get(), "UNAVAILABLE SHUTTING_DOWN");
  cpu_.run_gate.Open();
  EXPECT_EQ(accepted.get(), "OK");
  EXPECT_EQ(busy.Rest(), "7 UNAVAILABLE SHUTTING_DOWN");
  EXPECT_TRUE(drained.get());
}

TEST_F(Load, ADrainEndsAtItsLimitWithARetryableError) {
  Serve({"--drain-timeout=50ms"});
  cpu_.run_gate.Close();
  auto accepted = VerifyAside(30);
  EXPECT_TRUE(AwaitQueued(30));
  EXPECT_FALSE(server_->Drain());
  EXPECT_EQ(accepted.get(), "UNAVAILABLE SHUTTING_DOWN");
}

TEST_F(Load, EveryMethodNeedsATokenButHealthDoesNot) {
  const TempFolder folder;
  Serve({"--token-file", folder.Write("tokens", "secret")});
  const std::string refused = "UNAUTHENTICATED UNAUTHENTICATED";
  EXPECT_EQ(Ask(&Stub::Hash).outcome, refused);
  EXPECT_EQ(Ask(&Stub::Verify).outcome, refused);
  EXPECT_EQ(Ask(&Stub::PrepareKey).outcome, refused);
  EXPECT_EQ(Ask(&Stub::ReleaseKey).outcome, refused);
  EXPECT_EQ(Ask(&Stub::ListKeys).outcome, refused);
  EXPECT_EQ(Ask(&Stub::GetServerInfo).outcome, refused);
  EXPECT_EQ(Stream(*stub_).Rest(), refused);
  grpc::ClientContext call;
  EXPECT_EQ(Outcome(stub_->HashNonces(&call, {})->Finish(), call), refused);
  EXPECT_EQ(Health(channel_, ""), "SERVING");
  const auto with_token = [](grpc::ClientContext& own) { own.AddMetadata("authorization", "Bearer secret"); };
  EXPECT_EQ(Invoke(*stub_, &Stub::Verify, ManyProofs(1), with_token).outcome, "OK");
}

TEST_F(Load, MetricsAreThoseOfTheManualAndUseAddsNoSeries) {
  Serve({}, true);
  const auto series = [&] {
    std::vector<std::string> lines = absl::StrSplit(HttpConnection(Address("metrics")).Get("/metrics").body, '\n');
    for (std::string& line : lines) line = line.substr(0, line.rfind(' '));
    return std::set(lines.begin(), lines.end());
  };
  const std::set<std::string> at_start = series();
  Ask(&Stub::Verify,
      "key: 'k' items { input: 'a' difficulty: '999999' } items { algorithm: 'text' }"
      "routing { device_kind: DEVICE_KIND_GPU mode: MODE_FAST }");
  Ask(&Stub::PrepareKey, "algorithm: 'text'");
  Ask(&Stub::ReleaseKey, "key: 'k'");
  EXPECT_EQ(series(), at_start);

  std::set<std::string> exported = {"rxhash_gpu_stage_seconds_total"};  // Fakes have no stages.
  for (const std::string& line : at_start) {
    if (line.starts_with("# TYPE ")) exported.insert(line.substr(line.rfind(' ') + 1));
  }
  std::set<std::string> documented;
  const std::vector<NumberedLine> manual =
      rxhash::ReadLines(SourceDir() / "docs/reference/metrics.md", "the test").value();
  for (const auto& [number, text] : manual) {
    if (text.starts_with("| `rxhash_") || text.starts_with("| `process_")) {
      documented.insert(text.substr(3, text.find('`', 3) - 3));
    }
  }
  EXPECT_EQ(exported, documented);
}

}  // namespace
}  // namespace rxhash::test
