// The unary methods and HashNonces.
#include <google/protobuf/text_format.h>
#include <grpcpp/generic/generic_stub.h>

#include <future>

#include "engine/text/text.h"
#include "server/api/call.h"
#include "tests/server/fixture.h"

namespace rxhash::test {
namespace {

// Newer releases of Protobuf make ShortDebugString differ from run to run.
std::string OneLine(const google::protobuf::Message& message) {
  google::protobuf::TextFormat::Printer printer;
  printer.SetSingleLineMode(true);
  std::string text;
  EXPECT_TRUE(printer.PrintToString(message, &text));
  return text.substr(0, text.find_last_not_of(' ') + 1);
}

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Api = FakeServerTest;

std::string CommitmentOf(std::string_view input, const std::string& hash) {
  return std::string(AsText(randomx::Commitment(AsBytes(input), LoadBytes<Hash256>(hash.data()))));
}

std::string ReachedBy(const std::string& proof) {
  return monero::FormatDifficulty(monero::ReachedDifficulty(LoadBytes<Hash256>(proof.data())));
}

// For each result, its verdict's name or its error's reason.
std::vector<std::string> Judgements(const v1::VerifyResponse& response) {
  std::vector<std::string> names;
  for (const v1::VerifyResult& result : response.results()) {
    EXPECT_EQ(result.has_error(), result.verdict() == v1::VERDICT_UNSPECIFIED);
    names.push_back(result.has_error() ? v1::ErrorReason_Name(result.error().reason()).substr(sizeof "ERROR_REASON")
                                       : v1::Verdict_Name(result.verdict()).substr(sizeof "VERDICT"));
  }
  return names;
}

// A block with no outputs and no transactions. `height` is a varint in hex.
std::string BareBlock(char major_version, std::string_view height = "05") {
  const std::string header = std::string{major_version, major_version, 0} + std::string(36, 'p');
  return header + *rxhash::FromHex("020001ff" + std::string(height) + "00000000");
}

TEST(Reasons, HaveTheProtosNamesAndNumbers) {
  for (const Reason reason : kReasons) {
    EXPECT_EQ("ERROR_REASON_" + server::ApiName(reason), v1::ErrorReason_Name(static_cast<v1::ErrorReason>(reason)));
    EXPECT_EQ(Classify(Error(reason, "cause")), reason);
  }
}

TEST_F(Api, HashesMixedKeysAlgorithmsAndLengthsInOrder) {
  Serve();
  auto request = Parse<v1::HashRequest>(R"(key: "k" include_commitments: true
      items { input: "a" } items { key: "" input: "b" } items { algorithm: "rx/2" } items { key: "other" })");
  const std::string longest(64 << 10, 'x');
  request.mutable_items(3)->set_input(longest);
  const auto results = Invoke(*stub_, &Stub::Hash, request).response.results();
  ASSERT_EQ(results.size(), 4);
  EXPECT_EQ(results[0].hash(), TrueHash("k", "a"));
  EXPECT_EQ(results[1].hash(), TrueHash("", "b"));
  EXPECT_EQ(results[2].hash(), TrueHash("k", "", "rx/2"));
  EXPECT_EQ(results[3].hash(), TrueHash("other", longest));
  EXPECT_EQ(results[1].commitment(), CommitmentOf("b", results[1].hash()));
  EXPECT_EQ(Ask(&Stub::Hash, R"(key: "k" items {})").response.results(0).commitment(), "");
  EXPECT_EQ(Ask(&Stub::Hash).outcome, "OK");
}

TEST_F(Api, AMalformedItemFailsAlone) {
  Serve({"--max-key-size=4", "--max-input-size=4", "--max-block-size=4"});
  const auto answer = Ask(&Stub::Verify, R"(
      items { key: "1234" input: "1234" difficulty: "0x1" }
      items { input: "a" difficulty: "1" }
      items { key: "12345" input: "a" difficulty: "1" }
      items { key: "k" input: "12345" difficulty: "1" }
      items { key: "k" block: "12345" difficulty: "1" }
      items { key: "k" block: "\x10" difficulty: "1" }
      items { key: "k" difficulty: "1" }
      items { key: "k" input: "a" difficulty: "1" algorithm: "rx/9" }
      items { key: "k" input: "a" }
      items { key: "k" input: "a" difficulty: "0" }
      items { key: "k" input: "a" difficulty: "340282366920938463463374607431768211456" }
      items { key: "k" input: "a" difficulty: "1" block_difficulty: "3.08E+11" }
      items { key: "k" input: "a" difficulty: "1" claimed_hash: "short" }
      items { key: "k" input: "" difficulty: "1" })");
  ASSERT_THAT(Judgements(answer.response),
              ElementsAre("VALID", "KEY_MISSING", "KEY_TOO_LONG", "INPUT_TOO_LONG", "BLOCK_TOO_LONG", "MALFORMED_BLOCK",
                          "INPUT_MISSING", "UNKNOWN_ALGORITHM", "INVALID_DIFFICULTY", "INVALID_DIFFICULTY",
                          "INVALID_DIFFICULTY", "INVALID_DIFFICULTY", "INVALID_CLAIMED_HASH", "VALID"));
  EXPECT_EQ(answer.response.results(2).error().message(), "the key has 5 bytes; the limit is 4");
  EXPECT_FALSE(answer.response.results(2).error().retryable());
  EXPECT_THAT(answer.response.results(11).error().message(), HasSubstr("block difficulty \"3.08E+11\""));
  EXPECT_EQ(answer.response.results(13).hash(), TrueHash("k", ""));
  EXPECT_EQ(Metric(R"(rxhash_item_errors_total{reason="invalid_difficulty"})"), 4);
}

TEST_F(Api, AFaultOfTheWholeRequestIsAStatusWithAReason) {
  Serve({"--max-items=3", "--max-request-size=1KiB", "--mode=light"});
  EXPECT_EQ(Invoke(*stub_, &Stub::Verify, ManyProofs(4)).outcome, "INVALID_ARGUMENT TOO_MANY_ITEMS");
  EXPECT_EQ(Ask(&Stub::Hash, "items {} items {} items {} items {}").outcome, "INVALID_ARGUMENT TOO_MANY_ITEMS");
  EXPECT_EQ(Ask(&Stub::Hash, "key: '" + std::string(1024, 'k') + "'").outcome, "RESOURCE_EXHAUSTED");
  const auto routed = [&](const std::string& how) {
    return Ask(&Stub::Hash, "key: 'k' items {} routing {" + how + "}");
  };
  EXPECT_EQ(routed("priority: 7").outcome, "INVALID_ARGUMENT INVALID_ROUTING");
  EXPECT_EQ(routed("device_kind: DEVICE_KIND_GPU").outcome, "FAILED_PRECONDITION NO_SUCH_DEVICE");
  EXPECT_EQ(routed("mode: MODE_FAST").outcome, "FAILED_PRECONDITION MODE_UNAVAILABLE");
  EXPECT_THAT(routed("mode: 9").status.error_details(), HasSubstr("type.googleapis.com/google.rpc.ErrorInfo"));
  const auto compress = [](grpc::ClientContext& call) { call.set_compression_algorithm(GRPC_COMPRESS_GZIP); };
  EXPECT_EQ(Invoke(*stub_, &Stub::Verify, ManyProofs(1), compress).outcome, "UNIMPLEMENTED");
  EXPECT_EQ(Invoke(*stub_, &Stub::Verify, ManyProofs(3)).outcome, "OK");
}

// Reading the name for each item would take minutes.
TEST_F(Api, ALongFieldThatItemsShareIsNotReadOrQuotedWholeForEach) {
  Serve();
  for (const bool is_algorithm : {true, false}) {
    v1::VerifyRequest request = ManyProofs(4096);
    (is_algorithm ? request.mutable_algorithm() : request.mutable_difficulty())->assign(8 << 20, 'X');
    const auto answer = Invoke(*stub_, &Stub::Verify, request);
    ASSERT_THAT(Judgements(answer.response),
                ::testing::Each(is_algorithm ? "UNKNOWN_ALGORITHM" : "INVALID_DIFFICULTY"));
    ASSERT_EQ(answer.response.results_size(), 4096);
    EXPECT_LT(answer.response.results(0).error().message().size(), 500);
  }
}

TEST_F(Api, BytesThatAreNoRequestAreRefused) {
  Serve({"--max-items=1"});
  grpc::GenericStub raw(channel_);
  for (const std::string bytes : {"\x1a\x7f", "\xff\xff\xff\xff\xff\xff", "\x0a\x01\xff"}) {
    grpc::ClientContext call;
    const grpc::Slice slice(bytes);
    grpc::ByteBuffer request(&slice, 1), response;
    const auto done = std::make_shared<std::promise<grpc::Status>>();
    raw.UnaryCall(&call, "/rxhash.v1.RxHashService/Verify", {}, &request, &response,
                  [done](const grpc::Status& status) { done->set_value(status); });
    EXPECT_EQ(Outcome(done->get_future().get(), call), "INVALID_ARGUMENT MALFORMED_REQUEST");
  }
}

TEST_F(Api, TakesTheLargestRequest) {
  Serve();
  const auto results = Invoke(*stub_, &Stub::Verify, ManyProofs(65'536)).response.results();
  ASSERT_EQ(results.size(), 65'536);
  EXPECT_EQ(results[65'535].hash(), TrueHash("k", "65535"));
  EXPECT_EQ(Invoke(*stub_, &Stub::Verify, ManyProofs(65'537)).outcome, "INVALID_ARGUMENT TOO_MANY_ITEMS");
}

TEST_F(Api, TheVerdictRestsOnTheTrueHashAndTheWholeDifficulty) {
  Serve();
  const std::string hash = TrueHash("k", "a");
  const std::string reached = ReachedBy(hash);
  const std::string beyond = std::to_string(std::stoull(reached) + 1);
  auto request = Parse<v1::VerifyRequest>(R"(key: "k" difficulty: "1")");
  for (int i = 0; i < 6; ++i) request.add_items()->set_input("a");
  request.mutable_items(0)->set_block_difficulty(reached);
  request.mutable_items(1)->set_block_difficulty(beyond);
  request.mutable_items(1)->set_claimed_hash(hash);
  request.mutable_items(2)->set_difficulty(beyond);
  request.mutable_items(3)->set_difficulty("18446744073709551617");  // 2^64 + 1, whose low half anything meets.
  request.mutable_items(4)->set_claimed_hash(std::string(32, '\0'));
  request.mutable_items(4)->set_block_difficulty("1");
  request.mutable_items(5)->set_claimed_hash(TrueHash("k", "b"));
  const v1::VerifyResponse response = Invoke(*stub_, &Stub::Verify, request).response;
  ASSERT_THAT(Judgements(response),
              ElementsAre("VALID", "VALID", "LOW_DIFFICULTY", "LOW_DIFFICULTY", "HASH_MISMATCH", "HASH_MISMATCH"));
  for (int i = 0; i < 6; ++i) {
    EXPECT_EQ(response.results(i).hash(), hash);
    EXPECT_EQ(response.results(i).reached_difficulty(), reached);
    EXPECT_EQ(response.results(i).meets_block_difficulty(), i == 0);
  }
  EXPECT_EQ(Metric(R"(rxhash_verdicts_total{verdict="hash_mismatch"})"), 2);
  EXPECT_EQ(Metric("rxhash_block_candidates_total"), 1);
}

TEST_F(Api, V2ProvesByCommitmentAndJunkCostsNoHash) {
  Serve();
  auto request =
      Parse<v1::VerifyRequest>(R"(algorithm: "rx/2" key: "k" items { input: "a" difficulty: "0xffffffffff" })");
  request.mutable_items(0)->set_claimed_hash(std::string(32, '\0'));
  const v1::VerifyResult junk = Invoke(*stub_, &Stub::Verify, request).response.results(0);
  EXPECT_EQ(junk.verdict(), v1::VERDICT_LOW_DIFFICULTY);
  EXPECT_TRUE(junk.hash().empty() && junk.commitment().empty() && !junk.has_execution());
  EXPECT_EQ(cpu_.hash_count, 0);
  EXPECT_EQ(Metric("rxhash_commitment_rejections_total"), 1);

  const std::string commitment = CommitmentOf("a", TrueHash("k", "a", "rx/2"));
  request.mutable_items(0)->set_claimed_hash(TrueHash("k", "a", "rx/2"));
  request.mutable_items(0)->set_difficulty(ReachedBy(commitment));
  const v1::VerifyResult real = Invoke(*stub_, &Stub::Verify, request).response.results(0);
  EXPECT_EQ(real.verdict(), v1::VERDICT_VALID);
  EXPECT_EQ(real.commitment(), commitment);
  EXPECT_EQ(real.reached_difficulty(), ReachedBy(commitment));
}

TEST_F(Api, WholeBlocksChooseTheirAlgorithmAndNoHeightIsSpecial) {
  Serve();
  auto request = Parse<v1::VerifyRequest>(R"(key: "k" difficulty: "1")");
  for (const std::string& block :
       {BareBlock(16, "f4ae0c"), BareBlock(11), BareBlock(17), BareBlock(12), BareBlock(16) + "x"}) {
    request.add_items()->set_block(block);
  }
  request.mutable_items(3)->set_algorithm("rx/2");
  const v1::VerifyResponse response = Invoke(*stub_, &Stub::Verify, request).response;
  ASSERT_THAT(Judgements(response),
              ElementsAre("VALID", "UNSUPPORTED_BLOCK", "UNSUPPORTED_BLOCK", "ALGORITHM_MISMATCH", "MALFORMED_BLOCK"));
  const v1::BlockInfo& block = response.results(0).block();
  EXPECT_EQ(block.height(), 202'612);
  EXPECT_EQ(block.previous_id(), std::string(32, 'p'));
  EXPECT_EQ(block.nonce_offset(), 35);
  EXPECT_EQ(block.algorithm(), "rx/0");
  EXPECT_EQ(block.id().size(), 32);
  EXPECT_EQ(response.results(0).hash(), TrueHash("k", block.hashing_blob()));
  EXPECT_EQ(response.results(1).block().major_version(), 11);
}

TEST_F(Api, WhatCouldNotBeComputedIsARetryableErrorAndNoVerdict) {
  Serve();
  EXPECT_EQ(Invoke(*stub_, &Stub::Verify, ManyProofs(1)).outcome, "OK");
  caches_.out_of_memory = true;
  auto request = ManyProofs(2);
  request.mutable_items(0)->set_key("new");
  const v1::VerifyResponse response = Invoke(*stub_, &Stub::Verify, request).response;
  ASSERT_THAT(Judgements(response), ElementsAre("OUT_OF_MEMORY", "VALID"));
  EXPECT_TRUE(response.results(0).error().retryable());
  EXPECT_GE(Metric(R"(rxhash_key_build_failures_total{device="cpu",kind="cache"})"), 1);
}

TEST_F(Api, TheAnswerSaysWhatRanAndWhy) {
  Serve({}, true);
  const auto ran = [&](const std::string& routing) {
    return OneLine(Ask(&Stub::Hash, "key: 'k' items {} routing {" + routing + "}").response.results(0).execution());
  };
  EXPECT_EQ(ran("device_kind: DEVICE_KIND_CPU"), R"(device: "cpu" mode: MODE_LIGHT mode_reason: "low_traffic")");
  EXPECT_EQ(ran("device_kind: DEVICE_KIND_GPU mode: MODE_FAST"), R"(device: "gpu0" mode: MODE_FAST)");
  EXPECT_TRUE(
      Eventually([&] { return Metric(R"(rxhash_light_hashes_total{device="cpu",reason="low_traffic"})") == 1; }));
  EXPECT_TRUE(Eventually([&] { return Ask(&Stub::GetServerInfo).response.devices(1).fast().hash_count() == 1; }));
  EXPECT_EQ(Metric(R"(rxhash_hashes_total{algorithm="rx/0",backend="cuda",device="gpu0",mode="fast"})"), 1);
  EXPECT_GT(Metric(R"(rxhash_dataset_memory_bytes{device="gpu0"})"), 2e9);
}

TEST_F(Api, KeysArePreparedListedAndReleased) {
  Serve({"--host-memory=300MiB"});
  caches_.gate.Close();
  EXPECT_EQ(Ask(&Stub::PrepareKey, "key: 'k' pin: true").response.key().state(), v1::KEY_STATE_PREPARING);
  caches_.gate.Open();
  const v1::Key key = Ask(&Stub::PrepareKey, "algorithm: 'rx/2' key: 'k' wait: true").response.key();
  EXPECT_TRUE(key.state() == v1::KEY_STATE_ACTIVE && key.pinned());
  EXPECT_THAT(key.algorithms(), ::testing::IsSupersetOf({"rx/0", "rx/2"}));
  EXPECT_EQ(Ask(&Stub::ListKeys).response.keys(0).copies(0).device(), "cpu");
  EXPECT_EQ(caches_.build_count, 1);
  EXPECT_EQ(Ask(&Stub::PrepareKey, "key: 'other' pin: true wait: true").outcome, "RESOURCE_EXHAUSTED KEY_DOES_NOT_FIT");
  EXPECT_EQ(Ask(&Stub::PrepareKey).outcome, "INVALID_ARGUMENT KEY_MISSING");
  EXPECT_FALSE(Ask(&Stub::ReleaseKey, "key: 'unknown'").response.found());
  EXPECT_TRUE(Ask(&Stub::ReleaseKey, "key: 'k'").response.found());
  EXPECT_EQ(Ask(&Stub::PrepareKey, "key: 'other' wait: true").outcome, "OK");
}

TEST_F(Api, APinWithADurationEndsByItself) {
  Serve();
  for (const std::string bad :
       {"pin_duration { seconds: 1 }", "pin: true pin_duration {}", "pin: true pin_duration { seconds: -1 }",
        "pin: true pin_duration { seconds: 9000000000000000000 }"}) {
    EXPECT_EQ(Ask(&Stub::PrepareKey, "key: 'k' " + bad).outcome, "INVALID_ARGUMENT INVALID_PIN_DURATION") << bad;
  }
  EXPECT_TRUE(Ask(&Stub::PrepareKey, "key: 'long' pin: true pin_duration { seconds: 3600 } wait: true")
                  .response.key()
                  .pinned());
  EXPECT_EQ(Ask(&Stub::PrepareKey, "key: 'short' pin: true pin_duration { nanos: 20000000 } wait: true").outcome, "OK");
  EXPECT_TRUE(Eventually([&] { return !Ask(&Stub::ListKeys).response.keys(1).pinned(); }));
  EXPECT_TRUE(Ask(&Stub::ListKeys).response.keys(0).pinned());
}

TEST_F(Api, ReleasingAKeyEndsTheWaitForIt) {
  Serve();
  caches_.gate.Close();
  auto waiter = std::async(std::launch::async, [&] { return Ask(&Stub::PrepareKey, "key: 'k' wait: true").outcome; });
  EXPECT_TRUE(Eventually([&] { return caches_.gate.waiting() == 1; }));
  EXPECT_TRUE(Ask(&Stub::ReleaseKey, "key: 'k'").response.found());
  EXPECT_EQ(waiter.get(), "CANCELLED CANCELLED");
}

TEST_F(Api, ServerInfoReportsTheSettings) {
  Serve({"--backend=cuda", "--mode=light", "--max-items=7", "--bulk-queue-hashes=99"}, true);
  const v1::GetServerInfoResponse info = Ask(&Stub::GetServerInfo).response;
  EXPECT_EQ(info.state(), v1::SERVER_STATE_SERVING);
  EXPECT_EQ(OneLine(info.limits()),
            "max_key_bytes: 256 max_input_bytes: 65536 max_block_bytes: 4194304 max_item_count: 7 "
            "max_request_bytes: 16777216");
  EXPECT_EQ(info.mode(), v1::MODE_LIGHT);
  EXPECT_EQ(info.algorithms_size(), randomx::Algorithms().size());
  ASSERT_EQ(info.devices_size(), 2);
  EXPECT_TRUE(info.devices(0).standby());
  EXPECT_EQ(info.devices(1).kind(), v1::DEVICE_KIND_GPU);
  EXPECT_EQ(info.devices(1).state(), v1::DEVICE_STATE_ACTIVE);
  EXPECT_EQ(info.devices(1).light().full_batch_size(), gpu_.info.light.full_batch_size);
  EXPECT_FALSE(info.devices(1).fast().available());
  EXPECT_EQ(info.devices(0).fast().hashes_per_second(), 0);
  EXPECT_EQ(info.queues(1).max_hash_count(), 99);
}

class Nonces : public FakeServerTest {
 protected:
  // The stream's messages, merged.
  Answer<v1::HashNoncesResponse> Search(const v1::HashNoncesRequest& request) {
    grpc::ClientContext call;
    const auto reader = stub_->HashNonces(&call, request);
    Answer<v1::HashNoncesResponse> answer;
    for (v1::HashNoncesResponse message; reader->Read(&message);) {
      EXPECT_GT(message.next_nonce(), answer.response.next_nonce());
      answer.response.MergeFrom(message);
    }
    answer.outcome = Outcome(reader->Finish(), call);
    return answer;
  }

  static std::string WithNonce(std::string blob, size_t offset, int64_t nonce) {
    StoreBytes(&blob[offset], static_cast<uint32_t>(nonce));
    return blob;
  }
};

TEST_F(Nonces, GoAtAnyOffsetUpToTheLastNonce) {
  Serve();
  auto request = Parse<v1::HashNoncesRequest>("key: 'k' first_nonce: 4294967196 nonce_count: 100");
  request.set_input(std::string(140, 'b'));
  for (const int offset : {39, 0, 126, 136}) {
    if (offset != 39) request.set_nonce_offset(offset);
    const v1::HashNoncesResponse all = Search(request).response;
    EXPECT_EQ(all.next_nonce(), int64_t{1} << 32);
    ASSERT_EQ(all.results_size(), 100);
    for (int i = 0; i < 100; ++i) {
      ASSERT_EQ(all.results(i).nonce(), request.first_nonce() + i);
      ASSERT_EQ(all.results(i).hash(), TrueHash("k", WithNonce(request.input(), offset, request.first_nonce() + i)));
    }
  }
}

TEST_F(Nonces, ResumeFromTheLastProgressWithEveryMatchOnce) {
  Serve();
  auto request = Parse<v1::HashNoncesRequest>(
      "algorithm: 'rx/2' key: 'k' input: '12345' nonce_offset: 1 nonce_count: 2000 difficulty: '10'");
  grpc::ClientContext broken;
  const auto reader = stub_->HashNonces(&broken, request);
  v1::HashNoncesResponse all;
  ASSERT_TRUE(reader->Read(&all));
  broken.TryCancel();
  ASSERT_LT(all.next_nonce(), 2000);
  request.set_first_nonce(all.next_nonce());
  request.set_nonce_count(2000 - all.next_nonce());
  all.MergeFrom(Search(request).response);

  v1::HashNoncesResponse expected;
  for (int nonce = 0; nonce < 2000; ++nonce) {
    const std::string input = WithNonce("12345", 1, nonce);
    v1::NonceResult result;
    result.set_nonce(nonce);
    result.set_hash(TrueHash("k", input, "rx/2"));
    result.set_commitment(CommitmentOf(input, result.hash()));
    result.set_reached_difficulty(ReachedBy(result.commitment()));
    if (std::stoull(result.reached_difficulty()) >= 10) *expected.add_results() = result;
  }
  all.clear_executions();
  expected.set_next_nonce(2000);
  EXPECT_EQ(all.DebugString(), expected.DebugString());
}

TEST_F(Nonces, BadRangesAreRefused) {
  Serve();
  for (const auto& [fields, reason] : std::map<std::string, std::string>{
           {"nonce_count: 1", "INVALID_NONCE_OFFSET"},
           {"nonce_count: 1 nonce_offset: 2", "INVALID_NONCE_OFFSET"},
           {"nonce_count: 1 nonce_offset: -1", "INVALID_NONCE_OFFSET"},
           {"nonce_count: 1 nonce_offset: 2147483647", "INVALID_NONCE_OFFSET"},
           {"nonce_offset: 0", "INVALID_NONCE_RANGE"},
           {"nonce_offset: 0 nonce_count: 1 first_nonce: -1", "INVALID_NONCE_RANGE"},
           {"nonce_offset: 0 nonce_count: 2 first_nonce: 4294967295", "INVALID_NONCE_RANGE"},
           {"nonce_offset: 0 nonce_count: 9223372036854775807 first_nonce: 1", "INVALID_NONCE_RANGE"},
           {"nonce_offset: 0 nonce_count: 1 difficulty: '0'", "INVALID_DIFFICULTY"},
       }) {
    EXPECT_EQ(Search(Parse<v1::HashNoncesRequest>("key: 'k' input: '12345' " + fields)).outcome,
              "INVALID_ARGUMENT " + reason)
        << fields;
  }
}

}  // namespace
}  // namespace rxhash::test
