// gRPC calls the handler of a method with one request only once it has read that request whole. So these methods are
// served as streams of bytes, which look the same on the wire, and a handler can check the token before it reads.
#include "server/grpc/service.h"

#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/server_builder.h>

#include "absl/strings/strip.h"
#include "rxhash/v1/rxhash.grpc.pb.h"
#include "server/grpc/verify_stream.h"

namespace rxhash::server {
namespace {

using Rpc = grpc::CallbackServerContext;

// A call that has one request. It frees itself.
class OneRequestCall : public RawBidiReactor {
 public:
  OneRequestCall(Context& context, Method method, Rpc& rpc) : call_(context, method, rpc), rpc_(rpc) {}

  OneRequestCall* Start() {
    call_.admission().ok() ? StartRead(&bytes_) : End(call_.admission());
    return this;
  }

 protected:
  // Starts the work on the request in `bytes_`, and gives what cancels it. The work ends the call.
  virtual std::function<void()> Begin() = 0;

  void End(const absl::Status& outcome) {
    work_.reset();
    Finish(call_.End(outcome));
  }

  RpcCall call_;
  grpc::ByteBuffer bytes_;  // The request, and then each response.
  Connection::Hold work_;   // While the call waits for the engine.

 private:
  static absl::Status NoRequest() { return Error(Reason::kMalformedRequest, "the call has no request"); }

  void OnReadDone(bool ok) override {
    if (!ok) {
      // Only OnDone can tell a client that sent nothing from a call that was cancelled.
      unread_ = true;
      return Finish(call_.StatusFor(NoRequest()));
    }
    work_ = call_.connection().HoldWork(0);  // The engine's queue counts the bytes.
    cancel_ = Begin();
    if (began_or_cancelled_.test_and_set() && cancel_) cancel_();
  }

  void OnCancel() override {
    if (began_or_cancelled_.test_and_set() && cancel_) cancel_();
  }

  void OnDone() override {
    if (unread_) call_.Count(rpc_.IsCancelled() ? absl::CancelledError("the request did not arrive") : NoRequest());
    delete this;
  }

  Rpc& rpc_;
  bool unread_ = false;
  std::function<void()> cancel_;
  std::atomic_flag began_or_cancelled_;  // Whichever of the two comes second cancels the work.
};

template <typename Request, typename Response>
class UnaryCall final : public OneRequestCall {
 public:
  using OneRequestCall::OneRequestCall;

 private:
  std::function<void()> Begin() override {
    const Done<Response> done = [this](const absl::StatusOr<Response>& response) {
      if (!response.ok()) return End(response.status());
      bytes_ = call_.Encode(*response);
      work_.reset();
      StartWriteAndFinish(&bytes_, {}, call_.End(absl::OkStatus()));
    };
    Request request;
    const absl::Status read = call_.Decode(bytes_, request);
    return [job = OrAnswer(read.ok() ? Serve(call_, request, done) : read, done)] { job.Cancel(); };
  }
};

// Waits for either a chunk or a write, never both, so it needs no lock.
class NonceCall final : public OneRequestCall {
 public:
  using OneRequestCall::OneRequestCall;

 private:
  std::function<void()> Begin() override {
    v1::HashNoncesRequest request;
    const absl::Status read = call_.Decode(bytes_, request);
    search_ = read.ok() ? StartSearch(call_, request) : read;
    if (!search_.ok()) {
      End(search_.status());
      return nullptr;
    }
    AwaitChunk();
    return [this] { search_->stream().Cancel(); };
  }

  void AwaitChunk() {
    work_ = call_.connection().HoldWork(0);
    search_->stream().Next([this](const absl::StatusOr<scheduler::NonceChunk>& chunk) {
      if (!chunk.ok()) return End(chunk.status());
      if (const absl::Status admission = call_.AdmitAgain(); !admission.ok()) return End(admission);
      call_.CountNonces(chunk->count);
      last_ = chunk->last;
      bytes_ = call_.Encode(ReportChunk(*search_, *chunk));
      work_.reset();
      StartWrite(&bytes_);
    });
  }

  void OnWriteDone(bool ok) override {
    bytes_.Clear();
    if (!ok) return End(absl::CancelledError("the client has gone"));
    last_ ? End(absl::OkStatus()) : AwaitChunk();
  }

  absl::StatusOr<service::NonceSearch> search_;
  bool last_ = false;
};

template <typename Handler>
RawBidiReactor* StartCall(Context& context, Method method, Rpc& rpc) {
  return (new Handler(context, method, rpc))->Start();
}

class OneRequestMethods final : public grpc::CallbackGenericService {
 public:
  explicit OneRequestMethods(Context& context) : context_(context) {}

  RawBidiReactor* CreateReactor(grpc::GenericCallbackServerContext* rpc) override {
    using enum Method;
    static constexpr std::pair<Method, decltype(&StartCall<NonceCall>)> kMethods[] = {
        {kVerify, StartCall<UnaryCall<v1::VerifyRequest, v1::VerifyResponse>>},
        {kHash, StartCall<UnaryCall<v1::HashRequest, v1::HashResponse>>},
        {kHashNonces, StartCall<NonceCall>},
        {kPrepareKey, StartCall<UnaryCall<v1::PrepareKeyRequest, v1::PrepareKeyResponse>>},
        {kReleaseKey, StartCall<UnaryCall<v1::ReleaseKeyRequest, v1::ReleaseKeyResponse>>},
        {kListKeys, StartCall<UnaryCall<v1::ListKeysRequest, v1::ListKeysResponse>>},
        {kGetServerInfo, StartCall<UnaryCall<v1::GetServerInfoRequest, v1::GetServerInfoResponse>>}};
    if (absl::string_view name = rpc->method(); absl::ConsumePrefix(&name, "/rxhash.v1.RxHashService/")) {
      for (const auto& [method, start] : kMethods) {
        if (name == MethodName(method)) return start(context_, method, *rpc);
      }
    }
    return CallbackGenericService::CreateReactor(rpc);  // It answers UNIMPLEMENTED.
  }

 private:
  Context& context_;
};

// VerifyStream is a stream already. Its being registered is also what makes reflection list the service.
using Api = v1::RxHashService;
using ServiceBase = Api::WithRawCallbackMethod_VerifyStream<Api::WithGenericMethod_Hash<Api::WithGenericMethod_Verify<
    Api::WithGenericMethod_HashNonces<Api::WithGenericMethod_PrepareKey<Api::WithGenericMethod_ReleaseKey<
        Api::WithGenericMethod_ListKeys<Api::WithGenericMethod_GetServerInfo<Api::Service>>>>>>>>;

class RxHashService final : public ServiceBase {
 public:
  RxHashService(Context& context, grpc::ServerBuilder& builder) : context_(context), other_methods_(context) {
    builder.RegisterService(this);
    builder.RegisterCallbackGenericService(&other_methods_);
  }

  RawBidiReactor* VerifyStream(Rpc* rpc) override { return StartVerifyStream(context_, *rpc); }

 private:
  Context& context_;
  OneRequestMethods other_methods_;
};

}  // namespace

std::shared_ptr<void> RegisterApi(Context& context, grpc::ServerBuilder& builder) {
  return std::make_shared<RxHashService>(context, builder);
}

}  // namespace rxhash::server
