// Which certificates a server takes, at its start and in place of its own.
#include "server/config/tls.h"

#include <ctime>

#include "absl/strings/str_cat.h"
#include "engine/text/files.h"
#include "engine/text/text.h"
#include "tests/server/fixture.h"

namespace rxhash::test {
namespace {

using ::testing::HasSubstr;

// "root" signs "middle" and "direct"; "middle" signs "leaf", "renewed", "expired" and "early". "other" signs itself.
// The certificates of servers all have the key in server.key.
class CertificateFiles : public FakeServerTest {
 protected:
  static void SetUpTestSuite() {
    folder_ = std::make_unique<TempFolder>();
    folder_->Write("ca.conf",
                   "[ca]\ndefault_ca=own\n[own]\ndatabase=index\nnew_certs_dir=.\nrand_serial=yes\ndefault_md=sha256\n"
                   "default_days=2\npolicy=any\n[any]\ncommonName=supplied\n"
                   "[authority]\nbasicConstraints=CA:true\n[server]\nsubjectAltName=IP:127.0.0.1\n");
    const std::string output = Shell(absl::StrCat("cd '", folder_->Path(""), "' && exec 2>&1 && set -e", R"(
        touch index
        for name in root middle server; do openssl ecparam -genkey -name prime256v1 -noout -out $name.key; done
        openssl req -x509 -key root.key -subj /CN=root -out root.pem
        openssl req -x509 -key server.key -days 30 -subj /CN=other -out other.pem
        sign() {
          openssl req -new -key $2.key -subj /CN=$1 -out request
          openssl ca -batch -notext -config ca.conf -in request -out $1.pem -cert $3.pem -keyfile $3.key -extensions $4 $5
        }
        sign middle middle root authority
        sign direct server root server
        sign leaf server middle server
        sign renewed server middle server
        sign expired server middle server "-startdate 20200101000000Z -enddate 20200102000000Z"
        sign early server middle server "-startdate 20900101000000Z -enddate 20900102000000Z")"));
    ASSERT_FALSE(output.starts_with("failed")) << output;
  }
  static void TearDownTestSuite() { folder_.reset(); }

  static std::string Pem(const std::string& name) {
    return rxhash::ReadSmallFile(folder_->Path(name + ".pem"), name).value();
  }

  static absl::Status Load(const std::string& chain, const std::string& authorities = "") {
    return server::Tls::Load({folder_->Write("chain", chain), folder_->Path("server.key"),
                              authorities.empty() ? "" : folder_->Write("authorities", authorities)})
        .status();
  }

  void ServeChain(const std::string& chain) {
    Serve({"--tls-cert", folder_->Write("chain", chain), "--tls-key", folder_->Path("server.key")});
  }

  absl::Status Reload(const std::string& chain) {
    folder_->Write("chain", chain);
    return server_->ReloadTls().status();
  }

  // Whether gRPC and HTTP both answer a new client that trusts only the root.
  bool AnswersNewClients() const {
    const auto credentials = grpc::SslCredentials({.pem_root_certs = Pem("root")});
    return Health(Connect(Address("grpc"), credentials), "liveness") == "SERVING" &&
           Shell(absl::StrCat("curl -qsf --noproxy '*' --cacert '", folder_->Path("root.pem"), "' https://",
                              Address("http"), "/info"))
               .starts_with("{");
  }

  static inline std::unique_ptr<TempFolder> folder_;
};

TEST_F(CertificateFiles, OutOfDateAreRefusedWithTheDate) {
  EXPECT_THAT(Load(Pem("expired")).ToString(), HasSubstr("expired at 2020-01-02T00:00:00Z"));
  EXPECT_THAT(Load(Pem("early")).ToString(), HasSubstr("is not valid until 2090-01-01T00:00:00Z"));
  EXPECT_THAT(Load(Pem("leaf") + Pem("expired")).ToString(), HasSubstr("certificate 2 of"));
  EXPECT_THAT(Load(Pem("leaf"), Pem("expired")).ToString(), HasSubstr("has no valid authority"));
  EXPECT_EQ(Load(Pem("leaf"), Pem("expired") + Pem("root")), absl::OkStatus());
}

TEST_F(CertificateFiles, MayHaveCommentsTheKeyAndCarriageReturns) {
  const std::string key = rxhash::ReadSmallFile(folder_->Path("server.key"), "key").value();
  std::string saved;
  for (const char byte : "subject=leaf\n" + Pem("leaf") + key + Pem("middle") + "\n# end\n") {
    saved += byte == '\n' ? "\r\n" : std::string(1, byte);
  }
  ServeChain(saved);
  EXPECT_TRUE(AnswersNewClients());
}

TEST_F(CertificateFiles, ExpiredOrCutAtAnyByteNeverReplaceAGoodChain) {
  ServeChain(Pem("leaf") + Pem("middle"));
  EXPECT_THAT(Reload(Pem("expired") + Pem("middle")).ToString(), HasSubstr("expired"));
  const std::string renewed = Pem("renewed") + Pem("middle");
  EXPECT_THAT(Reload(Pem("renewed")).ToString(), HasSubstr("cut short"));
  for (size_t size = 0; size + 1 < renewed.size(); ++size) ASSERT_FALSE(Reload(renewed.substr(0, size)).ok()) << size;
  EXPECT_TRUE(AnswersNewClients());
  EXPECT_EQ(Reload(renewed), absl::OkStatus());
  EXPECT_TRUE(AnswersNewClients());
}

TEST_F(CertificateFiles, ShowTheFirstExpiryOfTheChainInUse) {
  const auto days_left = [this] {
    const double expiry = Metric("rxhash_certificate_expiry_timestamp_seconds");
    return (expiry - static_cast<double>(std::time(nullptr))) / (24 * 3600);
  };
  ServeChain(Pem("other"));
  EXPECT_NEAR(days_left(), 30, 0.1);
  ASSERT_EQ(Reload(Pem("direct") + Pem("root")), absl::OkStatus());
  EXPECT_NEAR(days_left(), 2, 0.1);
}

TEST_F(CertificateFiles, NearTheirEndOrRefusedAreProblems) {
  ServeChain(Pem("other"));
  EXPECT_EQ(Metric(R"(rxhash_problems{code="certificate_expiring"})"), 0);
  ASSERT_FALSE(Reload(Pem("expired")).ok());
  EXPECT_EQ(Metric(R"(rxhash_reload_failed{file="certificate"})"), 1);
  ASSERT_EQ(Reload(Pem("direct")), absl::OkStatus());
  EXPECT_EQ(Metric(R"(rxhash_reload_failed{file="certificate"})"), 0);
  EXPECT_EQ(Metric(R"(rxhash_problems{code="certificate_expiring"})"), 1);
}

TEST_F(CertificateFiles, ThatAreShorterAndWholeReplaceAChain) {
  ServeChain(Pem("leaf") + Pem("middle") + Pem("root"));
  for (const std::string& shorter : {Pem("direct"), Pem("other")}) {
    EXPECT_EQ(Reload(Pem("leaf") + Pem("middle")), absl::OkStatus());
    EXPECT_EQ(Reload(shorter), absl::OkStatus());
  }
}

}  // namespace
}  // namespace rxhash::test
