// What every gRPC handler does on the way in and out.
#pragma once

#include <grpcpp/server_context.h>
#include <grpcpp/support/byte_buffer.h>

#include "server/api/methods.h"

namespace rxhash::server {

// Thread-safe.
class RpcCall : public Call {
 public:
  RpcCall(Context& context, Method method, grpc::CallbackServerContext& rpc);

  // Not OK if the caller's token is missing or wrong, or lacks the method's right.
  const absl::Status& admission() const { return admission_; }

  Connection& connection() const { return *connection_; }

  // Parses and empties `bytes`. It counts a request's items first, since 16 MiB can hold millions of empty ones, which
  // would take a gigabyte as messages.
  absl::Status Decode(grpc::ByteBuffer& bytes, google::protobuf::Message& request) const;

  // The bytes count against the connection until gRPC has sent them.
  grpc::ByteBuffer Encode(const google::protobuf::MessageLite& response) const;

  // The status to finish with, its reason attached. Call it once.
  grpc::Status StatusFor(const absl::Status& outcome);

  // For the metrics and the log. Call it once.
  void Count(const absl::Status& outcome) const;

  // Both of those.
  grpc::Status End(const absl::Status& outcome);

 private:
  absl::Status WithDeadline(const absl::Status& outcome) const;

  grpc::CallbackServerContext& rpc_;
  const std::shared_ptr<Connection> connection_;
  const absl::Status admission_;
  const bool streams_requests_;
  mutable std::atomic<bool> has_request_ = false;
};

}  // namespace rxhash::server
