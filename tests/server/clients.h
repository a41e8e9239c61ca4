// What the server's tests talk to it with.
#pragma once

#include <gmock/gmock.h>
#include <grpcpp/grpcpp.h>

#include <filesystem>
#include <functional>

#include "rxhash/v1/rxhash.grpc.pb.h"
#include "tests/server/rude_clients.h"

namespace rxhash::test {

using Stub = v1::RxHashService::Stub;

// A connection of its own.
std::shared_ptr<grpc::Channel> Connect(
    const std::string& address,
    const std::shared_ptr<grpc::ChannelCredentials>& credentials = grpc::InsecureChannelCredentials());

// Parses the text format, and fails the test if it cannot.
void ParseText(const std::string& text, google::protobuf::Message& message);

template <typename Message>
Message Parse(const std::string& text) {
  Message message;
  ParseText(text, message);
  return message;
}

// "OK", or a code and its reason, such as "UNAVAILABLE QUEUE_FULL".
std::string Outcome(const grpc::Status& status, const grpc::ClientContext& call);

template <typename Response>
struct Answer {
  std::string outcome;
  grpc::Status status;
  Response response;
};

template <typename Request, typename Response>
Answer<Response> Invoke(Stub& stub, grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&, Response*),
                        const Request& request, const std::function<void(grpc::ClientContext&)>& prepare = nullptr) {
  grpc::ClientContext call;
  if (prepare) prepare(call);
  Answer<Response> answer;
  answer.status = (stub.*method)(&call, request, &answer.response);
  answer.outcome = Outcome(answer.status, call);
  return answer;
}

// "SERVING", "NOT_SERVING", or the code of a failure.
std::string Health(const std::shared_ptr<grpc::Channel>& channel, const std::string& name);

struct HttpAnswer {
  int status = 0;  // Zero if the connection ended first.
  std::string head;
  std::string body;
};

// One plain connection to 127.0.0.1:PORT, which sends exactly what it is given.
class HttpConnection : public RawConnection {
 public:
  explicit HttpConnection(const std::string& address) : RawConnection(address) { EXPECT_TRUE(connected()) << address; }

  // Each of `headers` ends in \r\n.
  void SendPost(const std::string& path, const std::string& type, const std::string& body,
                const std::string& headers = "") const;
  HttpAnswer Receive() const;

  HttpAnswer Get(const std::string& path, const std::string& headers = "") const;
  HttpAnswer Post(const std::string& path, const std::string& type, const std::string& body,
                  const std::string& headers = "") const;
};

// Of a series such as `rxhash_keys{state="ready"}`, whose labels are in alphabetical order. NaN if it is absent.
double MetricValue(const std::string& address, const std::string& series);

// A folder that is removed with this.
class TempFolder {
 public:
  TempFolder();
  TempFolder(const TempFolder&) = delete;
  TempFolder& operator=(const TempFolder&) = delete;
  ~TempFolder();

  std::string Path(const std::string& name) const { return path_ / name; }
  std::string Write(const std::string& name, const std::string& content) const;

 private:
  std::filesystem::path path_;
};

// Runs a shell command, and gives its standard output, or "failed: " and that.
std::string Shell(const std::string& command);

}  // namespace rxhash::test
