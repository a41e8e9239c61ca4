// Names, rights and request ids.
#include <future>

#include "absl/strings/str_cat.h"
#include "tests/server/fixture.h"

namespace rxhash::test {
namespace {

using ::testing::HasSubstr;

class Callers : public FakeServerTest {
 protected:
  void ServeTokens(const std::string& file, std::vector<std::string> flags = {}) {
    flags.push_back("--token-file=" + folder_.Write("tokens", file));
    Serve(flags);
  }

  static std::function<void(grpc::ClientContext&)> As(const std::string& token) {
    return [token](grpc::ClientContext& call) { call.AddMetadata("authorization", "Bearer " + token); };
  }

  std::string NoncesAs(const std::string& token) {
    grpc::ClientContext call;
    As(token)(call);
    const auto reader =
        stub_->HashNonces(&call, Parse<v1::HashNoncesRequest>("key: 'k' input: '1234' nonce_offset: 0 nonce_count: 7"));
    for (v1::HashNoncesResponse message; reader->Read(&message);) continue;
    return Outcome(reader->Finish(), call);
  }

  // Every method and route that does not refuse the token for its rights.
  std::string AllowedTo(const std::string& token) {
    std::string allowed;
    const auto note = [&](const char* name, const std::string& outcome) {
      if (outcome != "PERMISSION_DENIED PERMISSION_DENIED") absl::StrAppend(&allowed, allowed.empty() ? "" : " ", name);
    };
    note("Verify", Invoke(*stub_, &Stub::Verify, {}, As(token)).outcome);
    grpc::ClientContext call;
    As(token)(call);
    const auto stream = stub_->VerifyStream(&call);
    stream->WritesDone();
    note("VerifyStream", Outcome(stream->Finish(), call));
    note("Hash", Invoke(*stub_, &Stub::Hash, {}, As(token)).outcome);
    note("HashNonces", NoncesAs(token));
    note("PrepareKey", Invoke(*stub_, &Stub::PrepareKey, {}, As(token)).outcome);
    note("ReleaseKey", Invoke(*stub_, &Stub::ReleaseKey, {}, As(token)).outcome);
    note("ListKeys", Invoke(*stub_, &Stub::ListKeys, {}, As(token)).outcome);
    note("GetServerInfo", Invoke(*stub_, &Stub::GetServerInfo, {}, As(token)).outcome);
    const HttpConnection http(Address("http"));
    const std::string header = "Authorization: Bearer " + token + "\r\n";
    for (const std::string path :
         {"/v1/verify", "/v1/hash", "/v1/info", "/json_rpc", "/info", "/seed", "/hash", "/batch"}) {
      const HttpAnswer answer =
          path.ends_with("info") ? http.Get(path, header) : http.Post(path, "text/plain", "{}", header);
      const bool denied = answer.status == 403 && answer.body.find("needs the right") != std::string::npos;
      note(path.c_str(), denied ? "PERMISSION_DENIED PERMISSION_DENIED" : "");
    }
    return allowed;
  }

  const TempFolder folder_;
};

TEST_F(Callers, EachRightOpensItsOwnMethodsOnEveryProtocol) {
  ServeTokens("v may=verify\nh may=hash\nn may=nonces\nk may=keys\ni may=info\nall name=admin\n");
  EXPECT_EQ(AllowedTo("v"), "Verify VerifyStream /v1/verify");
  EXPECT_EQ(AllowedTo("h"), "Hash /v1/hash /json_rpc /hash /batch");
  EXPECT_EQ(AllowedTo("n"), "HashNonces");
  EXPECT_EQ(AllowedTo("k"), "PrepareKey ReleaseKey /seed");
  EXPECT_EQ(AllowedTo("i"), "ListKeys GetServerInfo /v1/info /info");
  EXPECT_EQ(std::ranges::count(AllowedTo("all"), ' '), 15);
}

TEST_F(Callers, AreCountedByTheNameThatTheirTokensShare) {
  ServeTokens("old name=pool-a may=verify,nonces\nnew name=pool-a may=verify\nplain\nidle name=pool-b\n");
  const auto proofs = Parse<v1::VerifyRequest>(R"(key: "k" difficulty: "1" items { input: "a" } items {}
      items { input: "a" difficulty: "0xffffffffffffffff" })");
  for (const char* token : {"old", "new", "plain", "wrong"}) Invoke(*stub_, &Stub::Verify, proofs, As(token));
  EXPECT_EQ(NoncesAs("old"), "OK");
  EXPECT_EQ(NoncesAs("new"), "PERMISSION_DENIED PERMISSION_DENIED");
  for (const auto& [series, count] :
       std::map<std::string, double>{{R"(requests_total{client="pool-a"})", 4},
                                     {R"(items_total{client="pool-a"})", 3 + 3 + 7},
                                     {R"(verdicts_total{client="pool-a",verdict="valid"})", 2},
                                     {R"(verdicts_total{client="pool-a",verdict="low_difficulty"})", 2},
                                     {R"(refusals_total{client="pool-a",reason="permission_denied"})", 1},
                                     {R"(requests_total{client="unnamed"})", 2},
                                     {R"(refusals_total{client="unnamed",reason="unauthenticated"})", 1},
                                     {R"(verdicts_total{client="pool-b",verdict="hash_mismatch"})", 0}}) {
    EXPECT_EQ(Metric("rxhash_client_" + series), count) << series;
  }
}

TEST_F(Callers, TwoTokensWithOneNameShareOnePartOfAQueue) {
  ServeTokens("old name=pool-a\nnew name=pool-a\nother name=pool-b\n", {"--interactive-queue-hashes=2"});
  cpu_.run_gate.Close();
  const auto verify = [this](const char* token, int count) {
    return Invoke(*stub_, &Stub::Verify, ManyProofs(count), As(token)).outcome;
  };
  const auto queued = [this](int count) {
    return Eventually([&] { return Metric(R"(rxhash_queued_hashes{priority="interactive"})") == count; });
  };
  auto first = std::async(std::launch::async, verify, "old", 2);
  EXPECT_TRUE(queued(2));
  EXPECT_EQ(verify("new", 1), "UNAVAILABLE QUEUE_FULL");
  auto second = std::async(std::launch::async, verify, "other", 1);
  EXPECT_TRUE(queued(3));
  cpu_.run_gate.Open();
  EXPECT_EQ(first.get() + second.get(), "OKOK");
}

TEST_F(Callers, AReloadBringsNewNamesAndEndsAStreamThatHasLostItsRight) {
  ServeTokens("t name=pool-a\n");
  grpc::ClientContext call;
  As("t")(call);
  const auto stream = stub_->VerifyStream(&call);
  v1::VerifyStreamResponse response;
  ASSERT_TRUE(stream->Write({}) && stream->Read(&response));
  folder_.Write("tokens", "t name=pool-b may=info\n");
  ASSERT_EQ(server_->ReloadTokens(), absl::OkStatus());
  EXPECT_EQ(Metric(R"(rxhash_client_requests_total{client="pool-b"})"), 0);
  stream->Write({});
  ASSERT_FALSE(stream->Read(&response));
  EXPECT_EQ(Outcome(stream->Finish(), call), "PERMISSION_DENIED PERMISSION_DENIED");
}

TEST_F(Callers, GetTheirRequestIdBackWhateverTheOutcome) {
  ServeTokens("t\n");
  for (const char* token : {"t", "wrong"}) {
    grpc::ClientContext call;
    As(token)(call);
    call.AddMetadata("x-request-id", "share 7");
    v1::VerifyResponse response;
    EXPECT_EQ(stub_->Verify(&call, ManyProofs(1), &response).ok(), *token == 't');
    const auto id = call.GetServerTrailingMetadata().find("x-request-id");
    ASSERT_NE(id, call.GetServerTrailingMetadata().end());
    EXPECT_EQ(id->second, "share 7");
  }
  const HttpConnection http(Address("http"));
  for (const char* path : {"/v1/info", "/nowhere"}) {
    EXPECT_THAT(http.Get(path, "x-request-id: share 7\r\n").head, HasSubstr("X-Request-Id: share 7\r\n"));
  }
  EXPECT_THAT(http.Get("/info", "X-Request-Id: \x1b\xff" + std::string(200, 'x') + "\r\n").head,
              HasSubstr("X-Request-Id: ??" + std::string(126, 'x') + "\r\n"));
  EXPECT_THAT(http.Get("/info").head, ::testing::Not(HasSubstr("X-Request-Id")));
}

}  // namespace
}  // namespace rxhash::test
