// The HTTP API's JSON routes, the pool's port, and the readers behind them.
#include <list>
#include <random>

#include "tests/server/fixture.h"
#include "tests/server/json_properties.h"

namespace rxhash::test {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

const std::string& SeedHex() {
  static const std::string hex = rxhash::ToHex(std::string(32, 'k'));
  return hex;
}

std::string PoolLine(const std::string& algorithm = "rx/0", const std::string& blob = "61",
                     const std::string& more = "") {
  return R"({"algo":")" + algorithm + R"(","blob":")" + blob + R"(","seed_hash":")" + SeedHex() + '"' + more + "}\n";
}

std::string CalcPowBody(const std::string& version = "16", const std::string& blob = "61") {
  return R"({"jsonrpc":"2.0","id":"x","method":"calc_pow","params":{"major_version":)" + version +
         R"(,"height":9,"block_blob":")" + blob + R"(","seed_hash":")" + SeedHex() + R"("}})";
}

TEST(JsonMessage, AFaultNamesItsField) {
  const std::pair<const char*, const char*> faults[] = {
      {"", "the request is not JSON"},
      {R"({"items":[]} {})", "the request is not JSON in UTF-8, at byte 14"},
      {R"({"key":"00"})", "the request has no items"},
      {"[]", "the request must be an object"},
      {R"({"seed_hash":"00"})", R"(the request has the unknown field "seed_hash"; its fields are algorithm key items)"},
      {R"({"items":[{},{"claimedHash":""}]})", R"(items[1] has the unknown field "claimedHash")"},
      {R"({"key":"00","key":"01"})", "the request has the field key twice"},
      {R"({"items":[{"input":"","block":""}]})", "items[0] has both input and block"},
      {R"({"items":[{"input":"dGVzdA=="}]})", "items[0].input must be a string with an even number of hex digits"},
      {R"({"key":"abc"})", "key must be a string with an even"},
      {R"({"key":1234})", "key must be a string with an even"},
      {R"({"algorithm":0})", "algorithm must be a string"},
      {R"({"block_difficulty":null})", "block_difficulty must be a string"},
      {R"({"difficulty":1e3})", "difficulty must be a string"},
      {R"({"difficulty":-1})", "difficulty must be a string"},
      {R"({"difficulty":18446744073709551616})", "difficulty must be a string"},
      {R"({"items":{}})", "items must be an array of objects"},
      {R"({"items":[[]]})", "items must be an array of objects"},
      {R"({"items":["61"]})", "items must be an array of objects"},
      {R"({"routing":{"mode":"fast"}})", "routing.mode must be one of MODE_UNSPECIFIED MODE_LIGHT MODE_FAST"},
      {R"({"items":[{},{},{},)", "more items than the limit of 2"},
  };
  for (const auto& [text, cause] : faults) {
    v1::VerifyRequest request;
    EXPECT_THAT(server::MessageFromJson(text, {.item_count = 2}, request).ToString(), HasSubstr(cause)) << text;
  }
}

TEST(JsonReader, TheLibraryMeetsNoNulAndNoLineBreakBetweenValues) {
  EXPECT_EQ(rxhash::TamedJson("\n\r\t[\"\\\"\n\\\\\"\n]\nx"), "   [\"\\\"\n\\\\\" ] x");
  const std::string tail("\0more", 5);
  v1::HashRequest request;
  EXPECT_THAT(server::MessageFromJson(R"({"items":[]})" + tail, {}, request).ToString(),
              HasSubstr("not JSON in UTF-8, at byte 13"));
  EXPECT_FALSE(server::ReadPoolLine(PoolLine() + tail, {}).ok());
  EXPECT_FALSE(server::ReadCalcPow(CalcPowBody() + tail, {}).request.ok());
}

TEST(JsonReader, ALackOfMemoryFailsOnlyTheRequest) {
  struct StarvedReader final : rxhash::JsonReader {
    absl::Status OnValue(JsonValue /*value*/) override { throw std::bad_alloc(); }
    absl::Status OnName(std::string /*name*/) override { return absl::OkStatus(); }
    absl::Status OnEnd() override { return absl::OkStatus(); }
  };
  EXPECT_EQ(Classify(StarvedReader().Read("[null]")), Reason::kOutOfMemory);
}

TEST(JsonReader, NoFieldOfOneHashMayBeRepeated) {
  for (const std::string name : {"algo", "blob", "seed_hash", "bl\\u006fb"}) {
    const std::string line = PoolLine("rx/0", "61", ",\"" + name + R"(":"62")");
    EXPECT_THAT(server::ReadPoolLine(line, {}).status().ToString(), HasSubstr("twice")) << name;
  }
  const std::string call = CalcPowBody(R"(16,"block_blob":"62")");
  EXPECT_THAT(server::ReadCalcPow(call, {}).request.status().ToString(), HasSubstr("twice"));
  EXPECT_TRUE(server::ReadCalcPow(CalcPowBody(R"(16,"id":[{"id":1},[],{"id":2}])"), {}).request.ok());
}

TEST(JsonMessage, MutatedRequestsAreReadOrRefused) {
  const std::string texts[] = {
      PoolLine(), CalcPowBody(),
      R"({"key":"6b","items":[{"input":"61","key":""},{"input":""}],"routing":{"mode":"MODE_FAST"},"include_commitments":true})",
      R"({"difficulty":18446744073709551615,"items":[{"block":"0A","claimed_hash":"00","algorithm":"\u00e9"}]})"};
  using std::string_view_literals::operator""sv;
  constexpr std::string_view kBytes = "{}[]\",:\\ 0a-.tn\xff\n\t\0"sv;
  std::mt19937 random(1);
  for (int round = 0; round < 2000; ++round) {
    std::string text = texts[round % std::size(texts)];
    ASSERT_TRUE(JsonReadersHold(text)) << text;
    text.replace(random() % text.size(), random() % 4, random() % 3, kBytes[random() % kBytes.size()]);
    ASSERT_TRUE(JsonReadersHold(text)) << text;
  }
  EXPECT_TRUE(JsonReadersHold(R"({"id":)" + std::string(60'000, '[') + std::string(60'000, ']') + "}"));
}

class JsonApi : public FakeServerTest {
 protected:
  static constexpr const char* kOneItem = R"({"key":"6b","items":[{"input":"61"}]})";

  std::string address() const { return Address("http"); }

  HttpAnswer Post(const std::string& path, const std::string& body, const std::string& headers = "") const {
    return HttpConnection(address()).Post(path, "application/json", body, headers);
  }

  // Of an answer that has an error: its status, and the reason or code.
  static std::string Refusal(const HttpAnswer& answer) {
    const nlohmann::json error = nlohmann::json::parse(answer.body).at("error");
    return std::to_string(answer.status) + " " + error.value("reason", error.value("code", nlohmann::json()).dump());
  }

  HttpAnswer Preflight(const std::string& origin) const {
    const HttpConnection browser(address());
    browser.Send("OPTIONS /v1/hash HTTP/1.1\r\nOrigin: " + origin + "\r\n\r\n");
    return browser.Receive();
  }
};

TEST_F(JsonApi, TheLimitsAndTokensOfGrpcApply) {
  const TempFolder folder;
  Serve({"--token-file", folder.Write("tokens", "secret\n"), "--max-items=1", "--max-input-size=2",
         "--max-request-size=999"});
  const std::string token = "Authorization: Bearer secret\r\n";
  EXPECT_EQ(Refusal(Post("/v1/hash", kOneItem)), "401 ERROR_REASON_UNAUTHENTICATED");
  EXPECT_EQ(Refusal(Post("/json_rpc", CalcPowBody())), "401 -5");
  EXPECT_THAT(Post("/v1/hash", kOneItem, token).body, HasSubstr(rxhash::ToHex(TrueHash("k", "a"))));
  EXPECT_EQ(Refusal(Post("/v1/verify", R"({"items":[{},{}]})", token)), "413 ERROR_REASON_TOO_MANY_ITEMS");
  EXPECT_EQ(Refusal(Post("/v1/verify", R"({"itmes":[]})", token)), "400 ERROR_REASON_MALFORMED_REQUEST");
  EXPECT_EQ(Refusal(Post("/v1/hash", R"({"key":"","items":[{"input":""}],"routing":{"device_kind":"DEVICE_KIND_GPU"}})",
                         token)),
            "400 ERROR_REASON_NO_SUCH_DEVICE");
  EXPECT_EQ(Refusal(Post("/json_rpc", CalcPowBody("16", "616161"), token)), "200 -10");
  EXPECT_EQ(Post("/v1/hash", std::string(1000, ' '), token).status, 413);
  EXPECT_EQ(HttpConnection(address()).Get("/v1/openapi.yaml").status, 200);
  EXPECT_EQ(Metric(R"(rxhash_requests_total{code="OK",method="JsonHash"})"), 1);
}

TEST_F(JsonApi, AnAbsentInputIsNotAnEmptyOne) {
  Serve();
  const HttpAnswer absent = Post("/v1/hash", R"({"key":"6b","items":[{"input":"61"},{"key":"6b"}]})");
  EXPECT_EQ(Refusal(absent), "400 ERROR_REASON_INPUT_MISSING");
  EXPECT_THAT(absent.body, HasSubstr("items[1] has no input"));
  EXPECT_THAT(Post("/v1/hash", R"({"key":"6b","items":[{"input":""}]})").body,
              HasSubstr(rxhash::ToHex(TrueHash("k", ""))));
  for (const char* path : {"/v1/hash", "/v1/verify"}) {
    EXPECT_EQ(Refusal(Post(path, R"({"key":"6b"})")), "400 ERROR_REASON_INPUT_MISSING");
    EXPECT_EQ(Post(path, R"({"items":[]})").body, "{\"results\":[]}\n");
  }
}

TEST_F(JsonApi, NoAnswerEchoesAControlCharacter) {
  Serve();
  for (const auto& [path, body] :
       {std::pair("/json_rpc", R"({"id":"\u009b2J"})"), std::pair("/v1/hash", R"({"\u009b2J":1})"),
        std::pair("/v1/hash", R"({"algorithm":"\u009b2J","items":[{"input":""}]})"),
        std::pair("/v1/verify", R"({"key":"","items":[{"difficulty":"\u009b2J"}]})")}) {
    const std::string answer = Post(path, body).body;
    EXPECT_THAT(answer, HasSubstr("9b")) << body;
    EXPECT_THAT(answer, Not(HasSubstr("\x9b"))) << body;
  }
}

TEST_F(JsonApi, ALargeRequestIsTakenButNotByTheSeededRoutes) {
  Serve();
  const std::string padding(3 << 20, ' ');
  EXPECT_THAT(Post("/v1/hash", padding + kOneItem).body, HasSubstr(rxhash::ToHex(TrueHash("k", "a"))));
  EXPECT_EQ(HttpConnection(address()).Post("/seed", "application/x.randomx+hex", padding + "6b").status, 413);
}

TEST_F(JsonApi, AnUnreadAnswerCountsAsBytesInFlight) {
  Serve();
  std::string keyless = R"({"items":[{})";
  for (int i = 1; i < 65'536; ++i) keyless += ",{}";
  const std::string series = R"(rxhash_in_flight_bytes{stage="sending"})";
  {
    const HttpConnection deaf(address());
    deaf.SendPost("/v1/verify", "application/json", keyless + "]}");
    EXPECT_TRUE(Eventually([&] { return Metric(series) > 1 << 20; }));
  }
  EXPECT_TRUE(Eventually([&] { return Metric(series) == 0; }));
}

TEST_F(JsonApi, AFullQueueSaysToRetryAndAHangUpDropsTheWork) {
  const TempFolder folder;
  Serve({"--interactive-queue-hashes=1", "--token-file", folder.Write("tokens", "one\ntwo\n")});
  const std::string same_client = "Authorization: Bearer one\r\n";
  cpu_.run_gate.Close();
  const std::string queued = R"(rxhash_queued_hashes{priority="interactive"})";
  {
    const HttpConnection first(address());
    first.SendPost("/v1/hash", "application/json", kOneItem, same_client);
    ASSERT_TRUE(Eventually([&] { return Metric(queued) == 1; }));
    const HttpAnswer refused = Post("/v1/hash", kOneItem, same_client);
    EXPECT_EQ(Refusal(refused), "503 ERROR_REASON_QUEUE_FULL");
    EXPECT_THAT(refused.head, HasSubstr("Retry-After"));
    EXPECT_THAT(refused.body, HasSubstr(R"("retryable":true)"));
    EXPECT_EQ(Refusal(Post("/json_rpc", CalcPowBody(), same_client)), "503 -9");
  }
  EXPECT_TRUE(Eventually([&] { return Metric(queued) == 0; }));
}

TEST_F(JsonApi, AHostIsOneClientOnAllItsConnectionsAndOnThePoolPort) {
  Serve({"--interactive-queue-hashes=1", "--pool-listen=127.0.0.1:0"});
  cpu_.run_gate.Close();
  const RawConnection pool(Address("pool"));
  pool.Send(PoolLine());
  ASSERT_TRUE(AwaitQueued(1));
  EXPECT_EQ(Refusal(Post("/v1/hash", kOneItem)), "503 ERROR_REASON_QUEUE_FULL");
  EXPECT_EQ(Refusal(Post("/json_rpc", CalcPowBody())), "503 -9");
}

TEST_F(JsonApi, OnlyTheSeededRoutesSayToRetryAKeyThatDoesNotFit) {
  Serve({"--host-memory=300MiB", "--pin-key=01"});
  const HttpAnswer answer = Post("/json_rpc", CalcPowBody());
  EXPECT_EQ(Refusal(answer), "500 -5");
  EXPECT_THAT(answer.head, Not(HasSubstr("Retry-After")));
  EXPECT_EQ(HttpConnection(address()).Post("/seed", "application/x.randomx+bin", "k").status, 503);
}

TEST_F(JsonApi, ItIsTheTokenAndNotTheStatusThatKeepsAConnectionFromBeingAStranger) {
  const TempFolder folder;
  Serve({"--token-file", folder.Write("tokens", "secret\n"), "--max-connections=8"});
  const HttpConnection admitted(address());
  const auto mistake = [&] { return admitted.Post("/v1/hash", "", "[]", "Authorization: Bearer secret\r\n").status; };
  ASSERT_EQ(mistake(), 400);
  std::list<HttpConnection> strangers;
  for (int i = 0; i < 20; ++i) EXPECT_EQ(strangers.emplace_back(address()).Get("/v1/openapi.yaml").status, 200);
  EXPECT_TRUE(Eventually([&] { return strangers.front().WasClosedByServer(); }));
  EXPECT_EQ(mistake(), 400);
}

TEST_F(JsonApi, CalcPowNeverGuesses) {
  Serve();
  EXPECT_EQ(Post("/json_rpc", CalcPowBody()).body,
            R"({"id":"x","jsonrpc":"2.0","result":")" + rxhash::ToHex(TrueHash(std::string(32, 'k'), "a")) + "\"}\n");
  EXPECT_EQ(Refusal(Post("/json_rpc", CalcPowBody("11"))), "200 -1");
  EXPECT_EQ(Refusal(Post("/json_rpc", CalcPowBody("17"))), "200 -1");
  EXPECT_EQ(Refusal(Post("/json_rpc", CalcPowBody("16.5"))), "200 -32602");
  EXPECT_EQ(Refusal(Post("/json_rpc", R"({"method":"calc_pow","params":{"major_version":16,"block_blob":""}})")),
            "200 -1");
  EXPECT_EQ(Refusal(Post("/json_rpc", "{}")), "200 -32600");
}

TEST_F(JsonApi, NoPageMayCallByDefault) {
  Serve();
  const std::string page = "Origin: https://a.example\r\n";
  EXPECT_EQ(Preflight("https://a.example").status, 405);
  for (const char* path : {"/v1/hash", "/v1/verify", "/json_rpc", "/seed", "/hash", "/batch"}) {
    const HttpAnswer answer = HttpConnection(address()).Post(path, "application/x.randomx+bin", kOneItem, page);
    EXPECT_EQ(answer.status, 403);
    EXPECT_THAT(answer.head, Not(HasSubstr("Access-Control")));
  }
  EXPECT_THAT(HttpConnection(address()).Get("/info").body, HasSubstr(R"("seed":null)"));
  EXPECT_EQ(HttpConnection(address()).Post("/v1/hash", "text/plain", kOneItem).status, 200);
}

TEST_F(JsonApi, ANamedPageMayCallEveryRoute) {
  Serve({"--http-origin=https://A.example", "--http-origin=http://b.example:8080"});
  const HttpAnswer asked = Preflight("https://a.example");
  EXPECT_EQ(asked.status, 204);
  EXPECT_THAT(asked.head, HasSubstr("Access-Control-Allow-Origin: https://a.example\r\n"));
  EXPECT_THAT(asked.head, HasSubstr("RandomX-Seed"));
  for (const char* other : {"https://a.example.org", "null"}) EXPECT_EQ(Preflight(other).status, 405);
  for (const char* path : {"/v1/hash", "/hash"}) {
    EXPECT_THAT(Post(path, kOneItem, "Origin: http://b.example:8080\r\n").head,
                HasSubstr("Origin: http://b.example:8080"));
  }
  EXPECT_FALSE(server::ReadInvocation({"--http-origin=https://a.example/"}, {}).ok());
  EXPECT_FALSE(server::ReadInvocation({"--http-origin=https://a.example:443"}, {}).ok());
  EXPECT_FALSE(server::ReadInvocation({"--http-origin=a.example"}, {}).ok());
}

TEST_F(JsonApi, WithoutTheSeededRoutesThePortHasNoState) {
  Serve({"--http-algorithm=off"});
  EXPECT_EQ(Post("/seed", "6b").status, 404);
  EXPECT_EQ(Post("/v1/hash", kOneItem).status, 200);
}

class PoolPort : public FakeServerTest {
 protected:
  void ServePool(std::vector<std::string> flags = {}) {
    flags.emplace_back("--pool-listen=127.0.0.1:0");
    Serve(flags);
  }

  std::string address() const { return Address("pool"); }

  // As the pool does, it takes the reply only once the server has closed.
  static std::string ReplyOn(const RawConnection& pool) {
    std::string reply;
    for (std::string byte(1, '\0'); pool.Fill(byte, std::chrono::seconds(30));) reply += byte;
    return pool.WasClosedByServer() ? reply : "still open";
  }

  std::string Exchange(const std::string& line) const {
    const RawConnection pool(address());
    pool.Send(line);
    return ReplyOn(pool);
  }

  static std::string Result(const char* algorithm = "rx/0") {
    return R"({"result":")" + rxhash::ToHex(TrueHash(std::string(32, 'k'), "a", algorithm)) + "\"}\n";
  }

  static bool HasNoResult(const std::string& reply) {
    const auto object = nlohmann::json::parse(reply, nullptr, false);
    return object.contains("error") && !object.contains("result");
  }
};

TEST_F(PoolPort, AnswersOneLineAndCloses) {
  const TempFolder folder;
  ServePool({"--token-file", folder.Write("tokens", "secret\n")});
  EXPECT_EQ(Exchange(PoolLine()), Result());
  EXPECT_EQ(Exchange(PoolLine("rx/arq", "61", R"(,"height":5)") + PoolLine()), Result("rx/arq"));
  const RawConnection slow(address());
  for (const char byte : PoolLine()) slow.Send({&byte, 1});
  EXPECT_EQ(ReplyOn(slow), Result());
  EXPECT_EQ(Metric(R"(rxhash_requests_total{code="OK",method="PoolHash"})"), 3);
}

TEST_F(PoolPort, WhateverItCannotComputeHasNoResult) {
  ServePool({"--max-input-size=100"});
  for (const std::string& line :
       {PoolLine("panthera"), PoolLine(""), PoolLine("rx/2"), PoolLine("rx/0", "6"), PoolLine("rx/0", ""),
        PoolLine("rx/0", "61", R"(,"nonce":"00")"), PoolLine("rx/0", std::string(202, '6')),
        std::string(R"({"algo":"cn/r","blob":"61","height":1})") + "\n",
        std::string(R"({"algo":"rx/0","blob":"61","seed_hash":""})") + "\n", std::string("\xff\"result\"\n"),
        std::string("\n"), std::string(1300, ' ')}) {
    EXPECT_PRED1(HasNoResult, Exchange(line)) << line;
  }
  const RawConnection endless(address());
  EXPECT_FALSE(endless.Send(std::string(64 << 20, ' ')));
  EXPECT_EQ(Exchange(PoolLine()), Result());
}

TEST_F(PoolPort, AFullQueueHasNoResultAndADrainAnswersWhatWasAccepted) {
  ServePool({"--interactive-queue-hashes=1"});
  cpu_.run_gate.Close();
  const RawConnection waiting(address());
  waiting.Send(PoolLine());
  ASSERT_TRUE(AwaitQueued(1));
  EXPECT_PRED1(HasNoResult, Exchange(PoolLine()));
  std::jthread drain([this] { EXPECT_TRUE(server_->Drain()); });
  EXPECT_TRUE(Eventually([&] { return Probe("/readyz") == 503; }));
  cpu_.run_gate.Open();
  drain.join();
  server_.reset();
  EXPECT_EQ(ReplyOn(waiting), Result());
}

TEST_F(PoolPort, IdleConnectionsGiveWayToAShare) {
  ServePool({"--max-connections=8"});
  std::list<RawConnection> idle;
  for (int i = 0; i < 30; ++i) idle.emplace_back(address());
  EXPECT_EQ(Exchange(PoolLine()), Result());
  EXPECT_TRUE(idle.front().WasClosedByServer());
  EXPECT_LE(Metric(R"(rxhash_connections{port="pool"})"), 8);
}

// The GPU has the key ready, and would give wrong hashes.
class BareHashes : public PoolPort, public ::testing::WithParamInterface<std::string> {};

TEST_P(BareHashes, ComeFromTheCpu) {
  Serve({"--backend=" + GetParam(), "--pool-listen=127.0.0.1:0"}, true);
  gpu_.lies = true;
  const std::string key(32, 'k'), hash = TrueHash(key, "a"), hex = rxhash::ToHex(hash);
  ASSERT_EQ(Ask(&Stub::PrepareKey, "wait: true key: '" + key + "'").outcome, "OK");
  const HttpConnection http(Address("http"));
  ASSERT_EQ(http.Post("/seed", "application/x.randomx+bin", key).status, 204);

  EXPECT_EQ(Exchange(PoolLine()), Result());
  EXPECT_THAT(http.Post("/json_rpc", "", CalcPowBody()).body, HasSubstr(hex));
  EXPECT_EQ(http.Post("/hash", "application/x.randomx+bin", "a").body, hex);
  EXPECT_THAT(http.Post("/v1/hash", "", R"({"key":")" + SeedHex() + R"(","items":[{"input":"61"}]})").body,
              HasSubstr(hex));
  const std::string request = "key: '" + key + "' items { input: 'a' } routing { ";
  for (const char* routing : {"}", "device_kind: DEVICE_KIND_CPU priority: PRIORITY_BULK }"}) {
    const auto answer = Ask(&Stub::Hash, request + routing);
    ASSERT_EQ(answer.outcome, "OK");
    EXPECT_EQ(answer.response.results(0).hash(), hash);
  }
  std::string inputs, hashes;
  for (int i = 0; i < 256; ++i) {
    inputs += "61 ";
    hashes += hex + " ";
  }
  EXPECT_EQ(http.Post("/batch", "application/x.randomx.batch+hex", inputs).body, hashes);
  EXPECT_EQ(gpu_.hash_count, 0);

  gpu_.lies = false;
  const auto on_request = Ask(&Stub::Hash, request + "device_kind: DEVICE_KIND_GPU }");
  ASSERT_EQ(on_request.outcome, "OK");
  EXPECT_EQ(on_request.response.results(0).execution().device(), "gpu0");
}

INSTANTIATE_TEST_SUITE_P(EveryBackend, BareHashes, ::testing::Values("auto", "both", "cuda"));

TEST(PoolSetting, BeyondLoopbackEvenTokensDoNotProtectIt) {
  const auto check = [](const std::vector<std::string>& flags) {
    const auto invocation = server::ReadInvocation(flags, {});
    return invocation.ok() ? server::CheckOptions(invocation->options) : invocation.status();
  };
  EXPECT_THAT(check({"--pool-listen=0.0.0.0:2222", "--token-file=t"}).ToString(), HasSubstr("--allow-insecure"));
  EXPECT_EQ(check({"--pool-listen=0.0.0.0:2222", "--allow-insecure"}), absl::OkStatus());
}

}  // namespace
}  // namespace rxhash::test
