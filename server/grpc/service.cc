// gRPC calls the handler of a method with one request only once it has read that request whole. So these methods are
// served as streams of bytes, which look the same on the wire, and a handler can check the token before it reads.
#include "server/grpc/service.h"

#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/server_builder.h>

#include "absl/strings/strip.h"
#include "rxhash/v1/rxhash.grpc.pb.h"
#include "server/api/convert.h"
#include "server/api/errors.h"
#include "server/grpc/verify_stream.h"

namespace rxhash::server {
namespace {

using Rpc = grpc::CallbackServerContext;

// A call that has one request. It frees itself.
class OneRequestCall : public RawBidiReactor {
 public:
  OneRequestCall(Context& context, Method method, Rpc& rpc)
      : context_(context), call_(context, method, rpc), rpc_(rpc) {}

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

  Context& context_;
  RpcCall call_;
  grpc::ByteBuffer bytes_;  // The request, and then each response.
  Connection::Hold work_;   // While the call waits for the engine.

 private:
  static absl::Status NoRequest() { return Refuse(v1::ERROR_REASON_MALFORMED_REQUEST, "the call has no request"); }

  void OnReadDone(bool ok) override {
    if (!ok) {
      // Only OnDone can tell a client that sent nothing from a call that was cancelled.
      unread_ = true;
      return Finish(call_.StatusFor(NoRequest()));
    }
    work_ = call_.connection().HoldWork(0);  // The engine's queue counts the bytes.
    std::function<void()> cancel = Begin();
    std::unique_lock lock(mutex_);
    cancel_ = cancel;
    if (!cancelled_) return;
    lock.unlock();
    if (cancel) cancel();
  }

  void OnCancel() override {
    std::unique_lock lock(mutex_);
    cancelled_ = true;
    const std::function<void()> cancel = cancel_;
    lock.unlock();
    if (cancel) cancel();
  }

  void OnDone() override {
    if (unread_) call_.Record(rpc_.IsCancelled() ? absl::CancelledError("the request did not arrive") : NoRequest());
    delete this;
  }

  Rpc& rpc_;
  bool unread_ = false;
  std::mutex mutex_;  // Guards the rest.
  std::function<void()> cancel_;
  bool cancelled_ = false;
};

scheduler::Handle Submit(const Context& context, const v1::ReleaseKeyRequest& request,
                         const scheduler::JobOptions& /*options*/, const Done<v1::ReleaseKeyResponse>& done) {
  done(ReleaseKey(context, request));
  return {};
}

scheduler::Handle Submit(const Context& context, const v1::ListKeysRequest& /*request*/,
                         const scheduler::JobOptions& /*options*/, const Done<v1::ListKeysResponse>& done) {
  v1::ListKeysResponse list;
  for (const keys::KeyInfo& key : context.engine->ListKeys()) FillKey(key, *list.add_keys());
  done(std::move(list));
  return {};
}

scheduler::Handle Submit(const Context& context, const v1::GetServerInfoRequest& /*request*/,
                         const scheduler::JobOptions& /*options*/, const Done<v1::GetServerInfoResponse>& done) {
  done(ServerInfo(context));
  return {};
}

template <typename Request, typename Response>
class UnaryCall final : public OneRequestCall {
 public:
  using OneRequestCall::OneRequestCall;

 private:
  std::function<void()> Begin() override {
    Request request;
    if (const absl::Status status = call_.Decode(bytes_, request); !status.ok()) {
      End(status);
      return nullptr;
    }
    const Done<Response> done = [this](const absl::StatusOr<Response>& response) {
      if (!response.ok()) return End(response.status());
      bytes_ = call_.Encode(*response);
      work_.reset();
      StartWriteAndFinish(&bytes_, {}, call_.End(absl::OkStatus()));
    };
    return [job = Submit(context_, request, call_.job_options(), done)] { job.Cancel(); };
  }
};

// Waits for either a chunk or a write, never both, so it needs no lock.
class NonceCall final : public OneRequestCall {
 public:
  using OneRequestCall::OneRequestCall;

 private:
  std::function<void()> Begin() override {
    const absl::Status status = call_.Decode(bytes_, request_);
    job_ = status.ok() ? NonceJob::Start(context_, request_, call_.job_options()) : status;
    if (!job_.ok()) {
      End(job_.status());
      return nullptr;
    }
    AwaitChunk();
    return [this] { job_->stream().Cancel(); };
  }

  void AwaitChunk() {
    work_ = call_.connection().HoldWork(0);
    job_->stream().Next([this](const absl::StatusOr<scheduler::NonceChunk>& chunk) {
      if (!chunk.ok()) return End(chunk.status());
      if (const absl::Status admission = call_.CheckTokenAgain(); !admission.ok()) return End(admission);
      last_ = chunk->last;
      bytes_ = call_.Encode(job_->Report(*chunk));
      work_.reset();
      StartWrite(&bytes_);
    });
  }

  void OnWriteDone(bool ok) override {
    bytes_.Clear();
    if (!ok) return End(absl::CancelledError("the client has gone"));
    last_ ? End(absl::OkStatus()) : AwaitChunk();
  }

  v1::HashNoncesRequest request_;
  absl::StatusOr<NonceJob> job_;
  bool last_ = false;
};

template <typename Call>
RawBidiReactor* StartCall(Context& context, Method method, Rpc& rpc) {
  return (new Call(context, method, rpc))->Start();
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
