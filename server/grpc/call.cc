#include "server/grpc/call.h"

#include <google/protobuf/io/coded_stream.h>
#include <grpcpp/support/proto_buffer_reader.h>

#include "absl/strings/str_cat.h"
#include "google_rpc.pb.h"
#include "server/api/errors.h"
#include "server/api/validate.h"

namespace rxhash::server {
namespace {

// What HTTP/2 lets a call send before its handler reads.
constexpr size_t kUnaskedBytes = 64 << 10;

std::string_view AuthorizationOf(const grpc::CallbackServerContext& rpc) {
  const auto found = rpc.client_metadata().find("authorization");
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

// The low three bits of a field's tag in Protobuf's encoding.
enum WireType : uint32_t { kVarint, kFixed64, kLengthDelimited, kGroupStart, kGroupEnd, kFixed32 };
constexpr int kWireTypeBits = 3;

// Passes over what follows a tag. A group's own tags have nothing after them.
bool SkipValue(google::protobuf::io::CodedInputStream& input, uint32_t tag) {
  uint64_t number = 0;
  int size = 0;
  switch (tag % (1 << kWireTypeBits)) {
    case kVarint:
      return input.ReadVarint64(&number);
    case kFixed64:
      return input.Skip(8);
    case kLengthDelimited:
      return input.ReadVarintSizeAsInt(&size) && input.Skip(size);
    case kGroupStart:
    case kGroupEnd:
      return true;
    case kFixed32:
      return input.Skip(4);
    default:
      return false;
  }
}

// Counts the messages at `path`, a list of field numbers, and stops once past `limit`. It leaves malformed bytes for
// the parser to find.
size_t CountAt(google::protobuf::io::CodedInputStream& input, std::span<const int> path, size_t limit) {
  const uint32_t wanted = path.front() << kWireTypeBits | kLengthDelimited;
  size_t count = 0;
  for (uint32_t tag = 0; count <= limit && (tag = input.ReadTag()) != 0;) {
    if (tag == wanted && path.size() > 1) {
      int size = 0;
      if (!input.ReadVarintSizeAsInt(&size)) break;
      const auto outer = input.PushLimit(size);
      count += CountAt(input, path.subspan(1), limit);
      input.PopLimit(outer);
    } else {
      if (!SkipValue(input, tag)) break;
      if (tag == wanted) ++count;
    }
  }
  return count;
}

// Zero if the bytes are too few to pass `limit`.
size_t CountItems(grpc::ByteBuffer& bytes, std::span<const int> path, size_t limit) {
  constexpr size_t kLeastItemBytes = 2;
  if (bytes.Length() <= kLeastItemBytes * limit) return 0;
  grpc::ProtoBufferReader reader(&bytes);
  google::protobuf::io::CodedInputStream input(&reader);
  return CountAt(input, path, limit);
}

// The field numbers that lead to a request's items. None if it has no items.
std::span<const int> ItemPath(const google::protobuf::Message& request) {
  static constexpr std::array<int, 1> kHash = {v1::HashRequest::kItemsFieldNumber};
  static constexpr std::array<int, 1> kVerify = {v1::VerifyRequest::kItemsFieldNumber};
  static constexpr std::array<int, 2> kStream = {v1::VerifyStreamRequest::kBatchFieldNumber, kVerify[0]};
  if (request.GetDescriptor() == v1::HashRequest::descriptor()) return kHash;
  if (request.GetDescriptor() == v1::VerifyRequest::descriptor()) return kVerify;
  if (request.GetDescriptor() == v1::VerifyStreamRequest::descriptor()) return kStream;
  return {};
}

absl::Status ParseRequest(grpc::ByteBuffer& bytes, const Limits& limits, google::protobuf::Message& request) {
  if (const std::span<const int> path = ItemPath(request); !path.empty()) {
    if (absl::Status status = CheckItemCount(CountItems(bytes, path, limits.item_count), limits); !status.ok()) {
      return status;
    }
  }
  try {
    grpc::ProtoBufferReader reader(&bytes);
    if (reader.status().ok() && request.ParseFromZeroCopyStream(&reader)) return absl::OkStatus();
  } catch (const std::bad_alloc&) {
    return Refuse(v1::ERROR_REASON_OUT_OF_MEMORY, "there is no memory to read the request");
  }
  return Refuse(v1::ERROR_REASON_MALFORMED_REQUEST, absl::StrCat("the request is no ", request.GetTypeName()));
}

// What a slice of an answer owns.
struct EncodedAnswer {
  std::string bytes;
  Connection::Hold hold;
};

}  // namespace

RpcCall::RpcCall(Context& context, Method method, grpc::CallbackServerContext& rpc)
    : limits_(context.options.limits),
      tokens_(context.tokens),
      peer_(rpc.peer()),
      authorization_(AuthorizationOf(rpc)),
      call_(context, method, peer_),
      rpc_(rpc),
      connection_(context.rpc_port->Find(peer_)),
      admission_(call_.Admit(authorization_)),
      deadline_(DeadlineOf(rpc)),
      streams_requests_(method == Method::kVerifyStream) {}

absl::Status RpcCall::Decode(grpc::ByteBuffer& bytes, google::protobuf::Message& request) const {
  has_request_ = true;
  connection_->NoteTaken(bytes.Length());
  connection_->NoteProgress();
  absl::Status status = ParseRequest(bytes, limits_, request);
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
  const bool expired = absl::IsCancelled(outcome) && Clock::Steady().Now() + kDeadlineSlack >= deadline_;
  return expired ? absl::DeadlineExceededError("the deadline has passed") : outcome;
}

grpc::Status RpcCall::StatusFor(const absl::Status& outcome) {
  if (outcome.ok()) return grpc::Status::OK;
  const absl::Status status = WithDeadline(outcome);
  const v1::ErrorReason reason = ErrorReasonOf(status);
  const std::string message(status.message());
  rpc_.AddTrailingMetadata("rxhash-reason", ReasonName(reason));
  return {static_cast<grpc::StatusCode>(CodeOf(reason)), message,
          StatusDetails(CodeOf(reason), message, ReasonName(reason))};
}

void RpcCall::Record(const absl::Status& outcome) const {
  // gRPC drops what has arrived of a request that will not be read now.
  if (!outcome.ok() && (streams_requests_ || !has_request_)) {
    connection_->NoteTaken(admission_.ok() ? limits_.request_bytes + kUnaskedBytes : kUnaskedBytes);
  }
  call_.End(WithDeadline(outcome));
}

grpc::Status RpcCall::End(const absl::Status& outcome) {
  Record(outcome);
  return StatusFor(outcome);
}

}  // namespace rxhash::server
