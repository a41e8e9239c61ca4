// The program itself, with the real CPU back end.
#include <csignal>
#include <future>
#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "engine/text/files.h"
#include "engine/text/text.h"
#include "tests/engine/fakes/fake_backend.h"
#include "tests/server/clients.h"
#include "tests/support/server_process.h"
#include "tests/support/vectors.h"

namespace rxhash::test {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

// RandomX's first published vector: the key "test key 000" and the input "This is a test".
constexpr const char* kPublishedKeyHex = "74657374206b657920303030";
constexpr const char* kPublishedHash = "639183aae1bf4c9a35884cb46b09cad9175f04efd7684e7262a0ac1c2f0b4e3f";

absl::StatusOr<std::unique_ptr<ServerProcess>> TryStart(std::vector<std::string> flags) {
  flags.insert(flags.begin(), {"--backend=cpu", "--mode=light", "--self-test=false"});
  return ServerProcess::Start(flags);
}

std::unique_ptr<ServerProcess> MustStart(const std::vector<std::string>& flags) { return TryStart(flags).value(); }

std::string StartFailure(const std::vector<std::string>& flags) { return TryStart(flags).status().ToString(); }

std::string InfoOutcome(const std::shared_ptr<grpc::Channel>& channel, const std::string& token = "") {
  Stub stub(channel);
  return Invoke(stub, &Stub::GetServerInfo, {},
                [&](grpc::ClientContext& call) {
                  if (!token.empty()) call.AddMetadata("authorization", "Bearer " + token);
                })
      .outcome;
}

TEST(Process, TestsItselfWarmsAKeyAndGivesPublishedHashes) {
  const auto process =
      MustStart({"--self-test", "--pin-key", kPublishedKeyHex, "--http-listen=127.0.0.1:0", "--log-format=json"});
  Stub stub(Connect(process->address()));
  const auto keys = Invoke(stub, &Stub::ListKeys, {}).response.keys();
  const auto key = std::find_if(keys.begin(), keys.end(), [](const v1::Key& k) { return k.key() == "test key 000"; });
  ASSERT_NE(key, keys.end());
  EXPECT_TRUE(key->pinned() && key->state() == v1::KEY_STATE_ACTIVE);

  // That hash ends in 0x3f, so it meets difficulty 4 and not 5.
  const auto verified = Invoke(stub, &Stub::Verify, Parse<v1::VerifyRequest>(R"(key: "test key 000"
      items { input: "This is a test" difficulty: "4" } items { input: "This is a test" difficulty: "5" })"));
  ASSERT_EQ(verified.outcome, "OK");
  EXPECT_EQ(rxhash::ToHex(verified.response.results(0).hash()), kPublishedHash);
  EXPECT_EQ(verified.response.results(0).verdict(), v1::VERDICT_VALID);
  EXPECT_EQ(verified.response.results(0).execution().device(), "cpu");
  EXPECT_EQ(verified.response.results(1).verdict(), v1::VERDICT_LOW_DIFFICULTY);
  EXPECT_EQ(verified.response.results(1).reached_difficulty(), "4");

  const HttpConnection http(process->http_address());
  EXPECT_EQ(http.Post("/seed", "application/x.randomx+bin", "test key 000").status, 204);
  EXPECT_EQ(http.Post("/hash", "application/x.randomx+bin", "This is a test").body, kPublishedHash);
  EXPECT_EQ(process->Stop(), 0);
}

TEST(Process, VerifiesRealBlocksWholeAndAsBlobs) {
  RXHASH_REQUIRE_PUBLIC_DATA();
  const Row row = PublicTable("mainnet_blocks.tsv").front();
  const auto bytes = [&](const char* column) { return *rxhash::FromHex(row.at(column)); };
  v1::VerifyRequest request;
  request.set_key(bytes("seed_hash"));
  request.set_difficulty(row.at("difficulty"));
  request.add_items()->set_block(bytes("block_blob"));
  request.add_items()->set_input(bytes("hashing_blob"));
  *request.add_items() = request.items(0);
  request.mutable_items(2)->mutable_block()->at(39) ^= 1;

  const auto process = MustStart({});
  Stub stub(Connect(process->address()));
  const auto results = Invoke(stub, &Stub::Verify, request).response.results();
  ASSERT_EQ(results.size(), 3);
  for (const int i : {0, 1}) {
    EXPECT_EQ(results[i].verdict(), v1::VERDICT_VALID);
    EXPECT_EQ(results[i].hash(), bytes("pow_hash"));
  }
  EXPECT_EQ(results[0].block().id(), bytes("block_id"));
  EXPECT_EQ(results[2].verdict(), v1::VERDICT_LOW_DIFFICULTY);
}

TEST(Process, RefusesToShareAPort) {
  const auto first = MustStart({"--http-listen=127.0.0.1:0"});
  for (const std::string& flag : {"--listen=" + first->address(), "--metrics-listen=" + first->metrics_address(),
                                  "--http-listen=" + first->http_address()}) {
    EXPECT_THAT(StartFailure({flag}),
                AllOf(HasSubstr("status 1"), HasSubstr(flag.substr(flag.find('=') + 1) + ": Address already in use")));
  }
  EXPECT_EQ(InfoOutcome(Connect(first->address())), "OK");
}

TEST(Process, WithoutAGpuAutoSaysWhyAndCudaExits) {
  const std::vector<std::string> hide_gpus = {"CUDA_VISIBLE_DEVICES=-1"};
  const auto process = ServerProcess::Start({"--self-test=false"}, hide_gpus).value();
  Stub stub(Connect(process->address()));
  const std::string reason = Invoke(stub, &Stub::GetServerInfo, {}).response.backend_reason();
  constexpr std::string_view kStart = "CPU only, since no GPU can be used: ";
  ASSERT_THAT(reason, StartsWith(std::string(kStart)));
  EXPECT_THAT(process->Log(), HasSubstr(kStart));
  for (const std::string backend : {"cuda", "both"}) {
    EXPECT_THAT(ServerProcess::Start({"--backend", backend}, hide_gpus).status().ToString(),
                AllOf(HasSubstr("status 1"), HasSubstr(backend + " needs a GPU: " + reason.substr(kStart.size()))));
  }
  EXPECT_THAT(ServerProcess::Start({"--gpus=0"}, hide_gpus).status().ToString(),
              AllOf(HasSubstr("status 1"), HasSubstr("--gpus needs a GPU")));
}

TEST(Process, BadSettingsEndItWithTheCause) {
  EXPECT_THAT(StartFailure({"--mode=quick"}), AllOf(HasSubstr("status 2"), HasSubstr("--mode")));
  EXPECT_THAT(StartFailure({"--token-file=/nonexistent"}),
              AllOf(HasSubstr("status 2"), HasSubstr("--token-file names: No such file")));
  EXPECT_THAT(StartFailure({"--host-memory=1MiB"}), HasSubstr("less than one key's cache"));
  EXPECT_THAT(StartFailure({"--host-memory=300MiB", "--pin-key=01,02"}), HasSubstr("status 1"));
  EXPECT_THAT(StartFailure({"--check-config"}), HasSubstr("status 0"));
}

TEST(Process, SigtermAnswersWorkInFlight) {
  const auto process = MustStart({"--drain-timeout=10m"});
  Stub stub(Connect(process->address()));
  auto answer = std::async(std::launch::async, [&] {
    return Invoke(stub, &Stub::Hash,
                  Parse<v1::HashRequest>(R"(key: "test key 000" items { input: "This is a test" })"));
  });
  ASSERT_TRUE(Eventually([&] { return Invoke(stub, &Stub::ListKeys, {}).response.keys_size() == 1; }));
  EXPECT_EQ(process->Stop(), 0);
  const auto hashed = answer.get();
  ASSERT_EQ(hashed.outcome, "OK");
  EXPECT_EQ(rxhash::ToHex(hashed.response.results(0).hash()), kPublishedHash);
}

TEST(Process, ASecondSignalEndsADrainAtOnce) {
  const auto process = MustStart({"--drain-delay=10m"});
  process->Signal(SIGTERM);
  ASSERT_TRUE(Eventually([&] { return HttpConnection(process->metrics_address()).Get("/readyz").status == 503; }));
  EXPECT_EQ(InfoOutcome(Connect(process->address())), "OK");
  EXPECT_EQ(process->Stop(), 128 + SIGTERM);
}

TEST(Process, LogsHoldUsersTextAsTextAndNoToken) {
  const TempFolder folder;
  const auto process =
      MustStart({"--log-format=json", "--log-level=debug", "--token-file", folder.Write("tokens", "right-secret\n")});
  const auto channel = Connect(process->address());
  EXPECT_EQ(InfoOutcome(channel, "wrong-secret"), "UNAUTHENTICATED UNAUTHENTICATED");
  Stub stub(channel);
  v1::ReleaseKeyRequest request;
  request.set_algorithm("forged\"}\n{\"level\":\"error\"} %s {} \x1b[2J \xc2\x9b");
  const auto with_token = [](grpc::ClientContext& call) { call.AddMetadata("authorization", "Bearer right-secret"); };
  EXPECT_EQ(Invoke(stub, &Stub::ReleaseKey, request, with_token).outcome, "INVALID_ARGUMENT UNKNOWN_ALGORITHM");
  EXPECT_EQ(process->Stop(), 0);

  const std::string log = process->Log();
  EXPECT_THAT(log,
              AllOf(HasSubstr("forged"), Not(HasSubstr("secret")), Not(HasSubstr("\x1b")), Not(HasSubstr("\x9b"))));
  for (const absl::string_view line : absl::StrSplit(log, '\n', absl::SkipEmpty())) {
    const auto entry = nlohmann::json::parse(line, nullptr, false);
    EXPECT_TRUE(entry.contains("time") && entry.contains("message") && entry["level"] != "error") << line;
  }
}

TEST(Process, EveryLineAboutACallHasItsClientAndRequestId) {
  const TempFolder folder;
  const auto process = MustStart({"--log-format=json", "--log-level=debug", "--token-file",
                                  folder.Write("tokens", "secret name=pool-a may=verify\n")});
  Stub stub(Connect(process->address()));
  const auto as = [](const char* id) {
    return [id](grpc::ClientContext& call) {
      call.AddMetadata("authorization", "Bearer secret");
      call.AddMetadata("x-request-id", id);
    };
  };
  Invoke(stub, &Stub::Verify, Parse<v1::VerifyRequest>("items {}"), as("one"));
  Invoke(stub, &Stub::Hash, {}, as("t\"wo"));
  EXPECT_EQ(process->Stop(), 0);
  std::vector<std::string> lines;
  for (const absl::string_view line : absl::StrSplit(process->Log(), '\n', absl::SkipEmpty())) {
    const auto entry = nlohmann::json::parse(line);
    if (entry.value("client", "") == "pool-a")
      lines.push_back(entry.value("message", "") + " " + entry.value("request_id", ""));
  }
  EXPECT_THAT(lines, ::testing::ElementsAre("item failed one", "call one", "call refused t\"wo", "call t\"wo"));
}

TEST(Process, AComplaintAboutSettingsHoldsNoControlCharacter) {
  const TempFolder folder;
  EXPECT_THAT(StartFailure({"--token-file", folder.Write("\xc3\xa9 \x1b \xc2\x9b", "")}),
              HasSubstr("\xc3\xa9 \\x1b \\xc2\\x9b holds no token"));
}

TEST(Process, ASecretGivenInPlaceOfItsFileIsNotPrinted) {
  const TempFolder folder;
  const std::string certificate = "--tls-cert=" + folder.Write("certificate", "text");
  for (const std::vector<std::string>& flags :
       std::vector<std::vector<std::string>>{{"--token-file=secret"},
                                             {"--token=secret"},
                                             {"--token", "secret"},
                                             {certificate, "--tls-key=KEY\nsecret"}}) {
    EXPECT_THAT(StartFailure(flags), AllOf(HasSubstr("--t"), Not(HasSubstr("secret"))));
  }
}

TEST(Process, TheLogSaysWhyAKeyIsInLightMode) {
  const auto process = MustStart({"--mode=auto", "--host-memory=512MiB"});
  Stub stub(Connect(process->address()));
  v1::HashRequest request;
  request.set_key("key");
  request.add_items()->set_input("input");
  EXPECT_EQ(Invoke(stub, &Stub::Hash, request).outcome, "OK");
  EXPECT_EQ(process->Stop(), 0);
  EXPECT_THAT(process->Log(), testing::ContainsRegex("serving in light mode[^\n]*reason=[^\n]*(budget|memory)"));
}

TEST(Process, SighupReloadsTokens) {
  const TempFolder folder;
  const auto process = MustStart({"--token-file", folder.Write("tokens", "old")});
  const auto channel = Connect(process->address());
  folder.Write("tokens", "");
  process->Signal(SIGHUP);
  ASSERT_TRUE(Eventually([&] { return process->Log().find("keeping the earlier tokens") != std::string::npos; }));
  EXPECT_EQ(InfoOutcome(channel, "old"), "OK");
  folder.Write("tokens", "new");
  process->Signal(SIGHUP);
  EXPECT_TRUE(Eventually([&] { return InfoOutcome(channel, "new") == "OK"; }));
  EXPECT_THAT(InfoOutcome(channel, "old"), StartsWith("UNAUTHENTICATED"));
}

// Self-signed certificates for 127.0.0.1 in NAME.pem, with their keys in NAME.key.
class TlsProcess : public ::testing::Test {
 protected:
  void SetUp() override {
    for (const char* name : {"server", "client", "stranger"}) {
      ASSERT_THAT(Shell(absl::StrCat("cd '", folder_.Path(""), "' && openssl req -x509 -newkey ec -pkeyopt ",
                                     "ec_paramgen_curve:P-256 -nodes -days 2 -addext subjectAltName=IP:127.0.0.1 ",
                                     "-subj /CN=", name, " -out ", name, ".pem -keyout ", name, ".key 2>&1")),
                  Not(StartsWith("failed")));
    }
  }

  std::vector<std::string> Flags(const std::string& certificate, const std::string& key) const {
    return {"--http-listen=127.0.0.1:0", "--tls-cert", folder_.Path(certificate), "--tls-key", folder_.Path(key)};
  }

  // Whether gRPC and HTTP both answer a client with the certificate `name`, or with none. They must agree.
  bool Admits(const ServerProcess& process, const std::string& name) const {
    const auto read = [&](const std::string& file) { return rxhash::ReadSmallFile(folder_.Path(file), file).value(); };
    grpc::SslCredentialsOptions tls{.pem_root_certs = read("server.pem")};
    std::string curl =
        absl::StrCat("cd '", folder_.Path(""), "' && curl -qsf --noproxy '*' --cacert server.pem https://",
                     process.http_address(), "/info");
    if (!name.empty()) {
      tls.pem_private_key = read(name + ".key");
      tls.pem_cert_chain = read(name + ".pem");
      absl::StrAppend(&curl, " --cert ", name, ".pem --key ", name, ".key");
    }
    const bool admitted = InfoOutcome(Connect(process.address(), grpc::SslCredentials(tls))) == "OK";
    EXPECT_EQ(Shell(curl).starts_with("{\"randomx_service\""), admitted) << name;
    return admitted;
  }

  const TempFolder folder_;
};

TEST_F(TlsProcess, ServesTlsAndNoPlainText) {
  const auto process = MustStart(Flags("server.pem", "server.key"));
  EXPECT_EQ(InfoOutcome(Connect(process->address())), "UNAVAILABLE");
  EXPECT_EQ(HttpConnection(process->http_address()).Get("/info").status, 0);
  EXPECT_TRUE(Admits(*process, ""));
  EXPECT_EQ(HttpConnection(process->metrics_address()).Get("/readyz").status, 200);
}

TEST_F(TlsProcess, MutualTlsAdmitsOnlyTheAuthoritysClients) {
  std::vector<std::string> flags = Flags("server.pem", "server.key");
  flags.push_back("--tls-client-ca=" + folder_.Path("client.pem"));
  const auto process = MustStart(flags);
  EXPECT_FALSE(Admits(*process, ""));
  EXPECT_FALSE(Admits(*process, "stranger"));
  EXPECT_TRUE(Admits(*process, "client"));
}

TEST_F(TlsProcess, SighupReloadsTheCertificateAndKeepsOpenConnections) {
  const auto copy = [&](const std::string& from, const std::string& to) {
    std::filesystem::copy_file(folder_.Path(from), folder_.Path(to), std::filesystem::copy_options::overwrite_existing);
  };
  const auto process = MustStart(Flags("server.pem", "server.key"));
  const auto reloads = [&](const std::string& outcome) {
    const size_t start = process->Log().size();
    process->Signal(SIGHUP);
    return Eventually([&] { return process->Log().find(outcome, start) != std::string::npos; });
  };
  const auto trusting = [&](const std::string& file) {
    const std::string pem = rxhash::ReadSmallFile(folder_.Path(file), file).value();
    return Connect(process->address(), grpc::SslCredentials({.pem_root_certs = pem}));
  };
  std::vector<std::shared_ptr<grpc::Channel>> earlier;
  for (const std::string name : {"client", "stranger"}) {
    ASSERT_EQ(InfoOutcome(earlier.emplace_back(trusting("server.pem"))), "OK");
    copy(name + ".pem", "server.pem");
    ASSERT_TRUE(reloads("keeping the earlier certificate"));  // Its key is not there yet.
    EXPECT_EQ(InfoOutcome(trusting("server.pem")), "UNAVAILABLE");
    copy(name + ".key", "server.key");
    ASSERT_TRUE(reloads("certificate reloaded"));
    EXPECT_TRUE(Admits(*process, ""));
    EXPECT_EQ(Health(trusting("server.pem"), ""), "SERVING");
  }
  // They trust only the earlier certificates, so they could not have connected again.
  for (const auto& channel : earlier) EXPECT_EQ(InfoOutcome(channel), "OK");
  earlier.clear();
  EXPECT_TRUE(reloads("certificate unchanged"));
  EXPECT_EQ(process->Stop(), 0);
}

TEST_F(TlsProcess, BadFilesAreNamedAndNotQuoted) {
  EXPECT_THAT(StartFailure(Flags("server.pem", "client.key")), HasSubstr("client.key is not the certificate's"));
  EXPECT_THAT(StartFailure(Flags("server.key", "server.key")),
              AllOf(HasSubstr("server.key is not a usable PEM certificate"), Not(HasSubstr("PRIVATE"))));
  EXPECT_THAT(StartFailure(Flags("absent.pem", "server.key")), HasSubstr("No such file"));
}

TEST(Process, ReflectionDescribesTheApiAndHealth) {
  if (Shell("command -v grpcurl").starts_with("failed")) GTEST_SKIP() << "grpcurl is not installed";
  const auto process = MustStart({});
  const auto call = [&](const std::string& method, const std::string& json) {
    return Shell(absl::StrCat("grpcurl -plaintext -d '", json, "' ", process->address(), " ", method, " 2>&1"));
  };
  EXPECT_THAT(call("grpc.health.v1.Health/Check", "{}"), HasSubstr("\"SERVING\""));
  EXPECT_THAT(call("rxhash.v1.RxHashService/GetServerInfo", "{}"), HasSubstr("\"rx/2\""));
  EXPECT_THAT(call("rxhash.v1.RxHashService/PrepareKey", "{}"),
              AllOf(HasSubstr("google.rpc.ErrorInfo"), HasSubstr("KEY_MISSING")));
}

}  // namespace
}  // namespace rxhash::test
