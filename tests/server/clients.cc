#include "tests/server/clients.h"

#include <google/protobuf/text_format.h>
#include <grpcpp/generic/generic_stub.h>
#include <unistd.h>

#include <cmath>
#include <fstream>
#include <future>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "grpc/health/v1/health.pb.h"

namespace rxhash::test {
namespace {

constexpr auto kPatience = std::chrono::seconds(120);

}  // namespace

std::shared_ptr<grpc::Channel> Connect(const std::string& address,
                                       const std::shared_ptr<grpc::ChannelCredentials>& credentials) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  // A fixed window, so that a reader who stops also stops the server's writes.
  arguments.SetInt(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  return grpc::CreateCustomChannel(address.starts_with("unix:") ? address : "ipv4:" + address, credentials, arguments);
}

void ParseText(const std::string& text, google::protobuf::Message& message) {
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &message)) << text;
}

std::string Outcome(const grpc::Status& status, const grpc::ClientContext& call) {
  std::string outcome = absl::StatusCodeToString(static_cast<absl::StatusCode>(status.error_code()));
  const auto& trailers = call.GetServerTrailingMetadata();
  if (const auto reason = trailers.find("rxhash-reason"); reason != trailers.end()) {
    outcome += " " + std::string(reason->second.data(), reason->second.size());
  }
  return outcome;
}

std::string Health(const std::shared_ptr<grpc::Channel>& channel, const std::string& name) {
  using grpc::health::v1::HealthCheckResponse;
  grpc::health::v1::HealthCheckRequest request;
  request.set_service(name);
  HealthCheckResponse response;
  grpc::ClientContext call;
  grpc::TemplatedGenericStub<decltype(request), HealthCheckResponse> stub(channel);
  const auto ended = std::make_shared<std::promise<grpc::Status>>();
  stub.UnaryCall(&call, "/grpc.health.v1.Health/Check", {}, &request, &response,
                 [ended](const grpc::Status& status) { ended->set_value(status); });
  const grpc::Status status = ended->get_future().get();
  return status.ok() ? HealthCheckResponse::ServingStatus_Name(response.status()) : Outcome(status, call);
}

void HttpConnection::SendPost(const std::string& path, const std::string& type, const std::string& body,
                              const std::string& headers) const {
  Send(absl::StrCat("POST ", path, " HTTP/1.1\r\nHost: test\r\nContent-Type: ", type,
                    "\r\nContent-Length: ", body.size(), "\r\n", headers, "\r\n", body));
}

HttpAnswer HttpConnection::Receive() const {
  HttpAnswer answer;
  for (std::string next = " "; !answer.head.ends_with("\r\n\r\n"); answer.head += next) {
    if (!Fill(next, kPatience)) return {};
  }
  answer.status = std::stoi(answer.head.substr(answer.head.find(' ')));
  constexpr std::string_view kLength = "Content-Length: ";
  if (const size_t found = answer.head.find(kLength); found != std::string::npos) {
    answer.body.resize(std::stoul(answer.head.substr(found + kLength.size())));
  }
  Fill(answer.body, kPatience);
  return answer;
}

HttpAnswer HttpConnection::Get(const std::string& path, const std::string& headers) const {
  Send(absl::StrCat("GET ", path, " HTTP/1.1\r\nHost: test\r\n", headers, "\r\n"));
  return Receive();
}

HttpAnswer HttpConnection::Post(const std::string& path, const std::string& type, const std::string& body,
                                const std::string& headers) const {
  SendPost(path, type, body, headers);
  return Receive();
}

double MetricValue(const std::string& address, const std::string& series) {
  const std::string text = HttpConnection(address).Get("/metrics").body;
  const size_t found = text.find("\n" + series + " ");
  return found == std::string::npos ? NAN : std::stod(text.substr(found + series.size() + 2, 32));
}

TempFolder::TempFolder() {
  std::string pattern = std::filesystem::temp_directory_path() / "rxhash-test-XXXXXX";
  EXPECT_NE(mkdtemp(pattern.data()), nullptr);
  path_ = pattern;
}

TempFolder::~TempFolder() { std::filesystem::remove_all(path_); }

std::string TempFolder::Write(const std::string& name, const std::string& content) const {
  std::ofstream(Path(name), std::ios::binary) << content;
  return Path(name);
}

std::string Shell(const std::string& command) {
  FILE* pipe = popen(command.c_str(), "re");  // NOLINT(bugprone-command-processor)
  std::string output;
  for (int next = 0; (next = fgetc(pipe)) != EOF;) output += static_cast<char>(next);
  return pclose(pipe) == 0 ? output : "failed: " + output;
}

}  // namespace rxhash::test
