// The HTTP API of randomx-service.
#include <list>
#include <nlohmann/json.hpp>

#include "engine/text/text.h"
#include "tests/server/fixture.h"

namespace rxhash::test {
namespace {

using ::testing::HasSubstr;

class Http : public FakeServerTest {
 protected:
  static constexpr const char* kHex = "application/x.randomx+hex";
  static constexpr const char* kBinary = "application/x.randomx+bin";
  static constexpr const char* kHexBatch = "application/x.randomx.batch+hex";
  static constexpr const char* kBinaryBatch = "application/x.randomx.batch+bin";

  std::string address() const { return Address("http"); }

  HttpAnswer Post(const std::string& path, const std::string& type, const std::string& body,
                  const std::string& headers = "") const {
    return HttpConnection(address()).Post(path, type, body, headers);
  }

  nlohmann::json Info() const { return nlohmann::json::parse(HttpConnection(address()).Get("/info").body); }

  void ServeSeeded(const std::vector<std::string>& flags = {}) {
    Serve(flags);
    ASSERT_EQ(Post("/seed", kBinary, "k").status, 204);
  }

  static std::string HexHash(std::string_view key, std::string_view input) {
    return rxhash::ToHex(TrueHash(key, input));
  }

  static std::string Repeated(int count, const std::string& text) {
    std::string all;
    while (count-- > 0) all += text;
    return all;
  }
};

TEST_F(Http, SpeaksTheProtocolOnOneConnection) {
  Serve();
  EXPECT_TRUE(Info()["seed"].is_null());
  const HttpConnection pool(address());
  EXPECT_EQ(pool.Post("/seed", kHex, "6B").status, 204);
  const HttpAnswer hex = pool.Post("/hash", kHex, "61", "RandomX-Seed: 6b\r\n");
  EXPECT_EQ(hex.body, HexHash("k", "a"));
  EXPECT_THAT(hex.head, HasSubstr(kHex));
  EXPECT_EQ(pool.Post("/hash", kBinary, "", std::string("Accept: ") + kBinary + "\r\n").body, TrueHash("k", ""));
  EXPECT_EQ(pool.Post("/batch", kHexBatch, "61 62").body, HexHash("k", "a") + " " + HexHash("k", "b") + " ");
  const HttpAnswer binary =
      pool.Post("/batch", kBinaryBatch, "\1a\2bc", std::string("Accept: ") + kBinaryBatch + "\r\n");
  EXPECT_EQ(binary.body, "\x20" + TrueHash("k", "a") + "\x20" + TrueHash("k", "bc"));
  EXPECT_THAT(binary.head, HasSubstr(kBinary));

  nlohmann::json info = Info();
  info.erase("rxhash");
  EXPECT_EQ(info.dump(), R"({"algorithm":"rx/0","hashes":6,"randomx_service":"v1.0.2","seed":"6b","threads":2})");
  EXPECT_EQ(Metric(R"(rxhash_requests_total{code="OK",method="HttpBatch"})"), 2);
}

TEST_F(Http, ErrorsComeInTheProtocolsOrderWithACause) {
  Serve();
  const std::string other_seed = "randomx-seed: 00\r\n";
  EXPECT_EQ(Post("/hash", "text/plain", "zz", other_seed).status, 403);
  EXPECT_EQ(Post("/batch", kHexBatch, "61").status, 403);
  EXPECT_EQ(Post("/seed", "text/plain", "6b").status, 415);
  EXPECT_EQ(Post("/seed", kHex, "6").status, 400);
  EXPECT_EQ(Post("/seed", kBinary, std::string(61, 'k')).status, 413);
  EXPECT_EQ(Post("/seed", kHex, std::string(120, '1')).status, 204);
  EXPECT_EQ(Post("/hash", kHexBatch, "zz", other_seed).status, 415);
  EXPECT_EQ(Post("/hash", kHex, "61", "Content-Encoding: gzip\r\n").status, 415);
  EXPECT_EQ(Post("/hash", kHex, "zz", other_seed).status, 400);
  EXPECT_EQ(Post("/hash", kHex, "61", other_seed).status, 422);
  EXPECT_EQ(Post("/hash", kBinary, std::string(20'000, 'x')).status, 200);
  EXPECT_EQ(Post("/hash", kBinary, std::string(20'001, 'x')).status, 413);
  EXPECT_EQ(Post("/batch", kHexBatch, Repeated(257, "61 ")).status, 413);
  EXPECT_EQ(Post("/batch", kHexBatch, "").status, 400);
  EXPECT_EQ(Post("/batch", kHexBatch, "61 6").body, "item 2 is not an even number of hex digits\n");
  EXPECT_EQ(Post("/info", kHex, "").status, 405);
  EXPECT_EQ(Post("/metrics", kHex, "").status, 404);
}

TEST_F(Http, TakesWhatRandomxServiceWronglyRefusesAndNotWhatItWronglyTakes) {
  ServeSeeded();
  const std::string blob(76, 'b');
  EXPECT_EQ(Post("/batch", kHexBatch, Repeated(256, rxhash::ToHex(blob) + "  ")).body,
            Repeated(256, HexHash("k", blob) + " "));
  EXPECT_EQ(Post("/hash", std::string(kHex) + "; charset=utf-8", "61\n").body, HexHash("k", "a"));
  EXPECT_EQ(HttpConnection(address()).Get("/info", "Content-Length: many\r\n").status, 400);
}

TEST_F(Http, AChunkedBodyIsRefusedAtTheLimit) {
  ServeSeeded({"--max-request-size=1000"});
  const std::string head = std::string("POST /hash HTTP/1.1\r\nTransfer-Encoding: chunked\r\nContent-Type: ") + kBinary;
  const std::string ten_chunks = head + "\r\n\r\n" + Repeated(10, "64\r\n" + std::string(100, 'x') + "\r\n");
  const HttpConnection within(address()), beyond(address()), declared(address());
  within.Send(ten_chunks + "0\r\n\r\n");
  EXPECT_EQ(within.Receive().body, HexHash("k", std::string(1000, 'x')));
  beyond.Send(ten_chunks + "1\r\n");  // The body never ends.
  EXPECT_EQ(beyond.Receive().status, 413);
  declared.Send("POST /hash HTTP/1.1\r\nContent-Length: 1001\r\n\r\n");
  EXPECT_EQ(declared.Receive().status, 413);
}

TEST_F(Http, ChunkLinesThatNeverEndCloseTheConnection) {
  ServeSeeded({"--max-request-size=1000"});
  for (const char filler : {'0', '\n'}) {
    const HttpConnection endless(address());
    endless.Send("POST /hash HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n");
    EXPECT_FALSE(endless.Send(std::string(64 << 20, filler)));
  }
  EXPECT_EQ(Post("/hash", kBinary, "a").status, 200);
}

TEST_F(Http, TheLimitOnBytesIsForEachRequestOfAConnection) {
  ServeSeeded({"--max-request-size=256KiB"});
  const HttpConnection pool(address());
  const std::string padded = std::string(250'000, ' ') + "6b";
  for (int i = 0; i < 8; ++i) ASSERT_EQ(pool.Post("/seed", kHex, padded).status, 204);
}

TEST_F(Http, TwoSeedsAtOnceBothSucceedAndInfoAnswersMeanwhile) {
  Serve();
  caches_.gate.Close();
  const HttpConnection first(address()), twin(address()), last(address()), share(address());
  first.SendPost("/seed", kBinary, "a");
  twin.SendPost("/seed", kBinary, "a");
  ASSERT_TRUE(Eventually([&] { return Metric("rxhash_open_requests") == 2 && Info()["seed"] == "61"; }));
  last.SendPost("/seed", kBinary, "b");
  ASSERT_TRUE(Eventually([&] { return Info()["seed"] == "62"; }));
  share.SendPost("/hash", kBinary, "x");
  caches_.gate.Open();
  for (const HttpConnection* caller : {&first, &twin, &last}) EXPECT_EQ(caller->Receive().status, 204);
  EXPECT_EQ(share.Receive().body, HexHash("b", "x"));
  EXPECT_EQ(Info()["seed"], "62");
  EXPECT_EQ(Post("/seed", kBinary, "a").status, 204);
  EXPECT_EQ(caches_.build_count, 2);
}

TEST_F(Http, ASeedThatFailsLeavesTheOldOne) {
  ServeSeeded();
  caches_.out_of_memory = true;
  EXPECT_EQ(Post("/seed", kBinary, "new").status, 503);
  EXPECT_EQ(Post("/hash", kBinary, "a").body, HexHash("k", "a"));
}

TEST_F(Http, ASeedDoesNotWaitForItsDataset) {
  cpu_.dataset_gate.Close();
  ServeSeeded({"--mode=fast"});
  EXPECT_TRUE(Eventually([&] { return cpu_.dataset_gate.waiting() == 1; }));
  EXPECT_EQ(Post("/hash", kBinary, "a").body, HexHash("k", "a"));
}

TEST_F(Http, IdleAndHalfSentConnectionsHoldNothing) {
  ServeSeeded();
  std::list<HttpConnection> idle;
  for (int i = 0; i < 100; ++i) {
    idle.emplace_back(address()).Send(i % 2 == 0 ? "" : "POST /hash HTTP/1.1\r\nContent-Length: 9\r\n\r\nabc");
    idle.emplace_back(Address("metrics"));
  }
  EXPECT_EQ(Post("/hash", kBinary, "a").body, HexHash("k", "a"));
  EXPECT_EQ(Probe("/readyz"), 200);
}

TEST_F(Http, AFullQueueRefusesAndAnAbandonedBatchIsDropped) {
  ServeSeeded({"--bulk-queue-hashes=256"});
  cpu_.run_gate.Close();
  {
    // Each connection is a client, and eight may each have a request that is larger than their part.
    std::list<HttpConnection> leavers;
    for (int i = 0; i < 8; ++i) leavers.emplace_back(address()).SendPost("/batch", kHexBatch, Repeated(256, "61 "));
    ASSERT_TRUE(AwaitQueued(int64_t{8} * 256));
    const HttpAnswer refusal = Post("/batch", kHexBatch, Repeated(256, "61 "));
    EXPECT_EQ(refusal.status, 503);
    EXPECT_THAT(refusal.head, HasSubstr("Retry-After"));
  }
  EXPECT_TRUE(AwaitQueued(0));
  cpu_.run_gate.Open();
  EXPECT_EQ(Post("/hash", kBinary, "a").status, 200);
  EXPECT_LT(cpu_.hash_count, 256);
}

TEST_F(Http, ADrainAnswersABatchInFlight) {
  ServeSeeded();
  cpu_.run_gate.Close();
  const HttpConnection pool(address());
  pool.SendPost("/batch", kHexBatch, "61");
  ASSERT_TRUE(AwaitQueued(1));
  std::thread drainer([&] { EXPECT_TRUE(server_->Drain()); });
  EXPECT_TRUE(Eventually([&] { return Post("/seed", kBinary, "k").status == 503; }));
  cpu_.run_gate.Open();
  drainer.join();
  server_.reset();
  EXPECT_EQ(pool.Receive().body, HexHash("k", "a") + " ");
}

TEST_F(Http, SharesTheServersTokensAndLimits) {
  const TempFolder folder;
  Serve({"--token-file", folder.Write("tokens", "secret"), "--max-items=2", "--max-input-size=2",
         "--http-algorithm=rx/2"});
  const std::string token = "Authorization: Bearer secret\r\n";
  EXPECT_THAT(HttpConnection(address()).Get("/info").head, HasSubstr("WWW-Authenticate: Bearer"));
  for (const char* path : {"/seed", "/hash", "/batch"}) {
    EXPECT_EQ(Post(path, kBinary, "k", "Authorization: Bearer guess\r\n").status, 401);
  }
  EXPECT_EQ(Post("/seed", kBinary, "k", token).status, 204);
  EXPECT_EQ(Post("/hash", kBinary, "ab", token).body, rxhash::ToHex(TrueHash("k", "ab", "rx/2")));
  EXPECT_EQ(Post("/hash", kBinary, "abc", token).status, 413);
  EXPECT_EQ(Post("/batch", kHexBatch, "61 61 61", token).status, 413);
}

}  // namespace
}  // namespace rxhash::test
