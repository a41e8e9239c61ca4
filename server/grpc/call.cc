#include "server/grpc/call.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>
#include <grpcpp/support/proto_buffer_reader.h>

#include "absl/strings/str_cat.h"
#include "engine/system/status.h"
#include "google_rpc.pb.h"

namespace rxhash::server {
namespace {

// What HTTP/2 lets a call send before its handler reads.
constexpr size_t kUnaskedBytes = 64 << 10;

std::string_view HeaderOf(const grpc::CallbackServerContext& rpc, const char* name) {
  const auto found = rpc.client_metadata().find(name);
  return found != rpc.client_metadata().end() ? std::string_view(found->second.data(), found->second.size()) : "";
}

Time DeadlineOf(const grpc::CallbackServerContext& rpc) {
  const auto left = rpc.deadline() - std::chrono::system_clock::now();
  return left > std::chrono::years(1) ? kNever : Clock::Steady().Now() + left;
}

std::string StatusDetails(absl::StatusCode code, const std::string& message, const std::string& reason) {
  google::rpc::ErrorInfo info;
  info.set_reason(reason);
  info.set_domain("rxhash");
  google::rpc::Status status;
  status.set_code(static_cast<int>(code));
  status.set_message(message);
  google::protobuf::Any& detail = *status.add_details();
  detail.set_type_url("type.googleapis.com/google.rpc.ErrorInfo");
  detail.set_value(info.SerializeAsString());
  return status.SerializeAsString();
}

// Counts the `items` of a message of this type, and those of its `batch`, and stops once past `limit`. Protobuf has no
// limit on a repeated field. Malformed bytes are left for its parser to find.
size_t CountItems(google::protobuf::io::CodedInputStream& input, const google::protobuf::Descriptor& type,
                  size_t limit) {
  using Wire = google::protobuf::internal::WireFormatLite;
  size_t count = 0;
  for (uint32_t tag = 0; count <= limit && (tag = input.ReadTag()) != 0;) {
    const auto* field = type.FindFieldByNumber(Wire::GetTagFieldNumber(tag));
    const bool is_message = field != nullptr && field->message_type() != nullptr &&
                            Wire::GetTagWireType(tag) == Wire::WIRETYPE_LENGTH_DELIMITED;
    if (is_message && field->name() == "batch") {
      const auto outer = input.ReadLengthAndPushLimit();
      count += CountItems(input, *field->message_type(), limit);
      input.PopLimit(outer);
    } else if (!Wire::SkipField(&input, tag)) {
      break;
    } else if (is_message && field->is_repeated()) {
      ++count;
    }
  }
  return count;
}

absl::Status ParseRequest(grpc::ByteBuffer& bytes, const Limits& limits, google::protobuf::Message& request) {
  constexpr size_t kLeastItemBytes = 2;
  if (bytes.Length() > kLeastItemBytes * limits.item_count) {
    grpc::ProtoBufferReader reader(&bytes);
    google::protobuf::io::CodedInputStream input(&reader);
    RXHASH_RETURN_IF_ERROR(limits.CheckItemCount(CountItems(input, *request.GetDescriptor(), limits.item_count)));
  }
  try {
    grpc::ProtoBufferReader reader(&bytes);
    if (reader.status().ok() && request.ParseFromZeroCopyStream(&reader)) return absl::OkStatus();
  } catch (const std::bad_alloc&) {
    return Error(Reason::kOutOfMemory, "there is no memory to read the request");
  }
  return Error(Reason::kMalformedRequest, absl::StrCat("the request is no ", request.GetTypeName()));
}

// What a slice of an answer owns.
struct EncodedAnswer {
  std::string bytes;
  Connection::Hold hold;
};

}  // namespace

RpcCall::RpcCall(Context& context, Method method, grpc::CallbackServerContext& rpc)
    : Call(context, method, rpc.peer(), rpc.peer(), DeadlineOf(rpc)),
      rpc_(rpc),
      connection_(context.ports.Named("grpc")->Find(rpc.peer())),
      admission_(Admit(HeaderOf(rpc, "authorization"), HeaderOf(rpc, "x-request-id"))),
      streams_requests_(method == Method::kVerifyStream) {
  // Not as a header, since a client that has been sent headers no longer retries by gRPC's own policy.
  if (const std::string id = RequestId(HeaderOf(rpc, "x-request-id")); !id.empty())
    rpc.AddTrailingMetadata("x-request-id", id);
}

absl::Status RpcCall::Decode(grpc::ByteBuffer& bytes, google::protobuf::Message& request) const {
  has_request_ = true;
  connection_->NoteTaken(bytes.Length());
  connection_->NoteProgress();
  absl::Status status = ParseRequest(bytes, context().options.limits, request);
  bytes.Clear();
  return status;
}

grpc::ByteBuffer RpcCall::Encode(const google::protobuf::MessageLite& response) const {
  auto* answer = new EncodedAnswer{response.SerializeAsString()};
  answer->hold = connection_->HoldAnswer(answer->bytes.size());
  const auto release = [](void* owned) { delete static_cast<EncodedAnswer*>(owned); };
  const grpc::Slice slice(answer->bytes.data(), answer->bytes.size(), release, answer);
  return {&slice, 1};
}

// A client whose deadline passes cancels the call, a little before the server's copy of that deadline.
absl::Status RpcCall::WithDeadline(const absl::Status& outcome) const {
  constexpr auto kDeadlineSlack = std::chrono::milliseconds(50);
  const bool expired = absl::IsCancelled(outcome) && Clock::Steady().Now() + kDeadlineSlack >= job_options().deadline;
  return expired ? absl::DeadlineExceededError("the deadline has passed") : outcome;
}

grpc::Status RpcCall::StatusFor(const absl::Status& outcome) {
  if (outcome.ok()) return grpc::Status::OK;
  const absl::Status status = WithDeadline(outcome);
  const Reason reason = Classify(status);
  const std::string message(status.message());
  rpc_.AddTrailingMetadata("rxhash-reason", ApiName(reason));
  return {static_cast<grpc::StatusCode>(StatusCodeOf(reason)), message,
          StatusDetails(StatusCodeOf(reason), message, ApiName(reason))};
}

void RpcCall::Count(const absl::Status& outcome) const {
  // gRPC drops what has arrived of a request that will not be read now.
  if (!outcome.ok() && (streams_requests_ || !has_request_)) {
    connection_->NoteTaken(admission_.ok() ? context().options.limits.request_bytes + kUnaskedBytes : kUnaskedBytes);
  }
  Record(WithDeadline(outcome));
}

grpc::Status RpcCall::End(const absl::Status& outcome) {
  Count(outcome);
  return StatusFor(outcome);
}

}  // namespace rxhash::server
