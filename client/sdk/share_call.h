// One share, sent again until it has its answer, with no thread waiting for it.
#pragma once

#include "client/sdk/exchange.h"

namespace rxhash::client {

// It has one step pending at a time, and that step owns it.
class ShareCall : public std::enable_shared_from_this<ShareCall> {
 public:
  using Callback = std::function<void(absl::StatusOr<v1::VerifyResult>)>;

  // `request` has one item. Stopping the group that is returned cancels the call.
  static std::shared_ptr<CallGroup> Start(std::shared_ptr<Connection> connection, v1::VerifyRequest request,
                                          Callback done) {
    const auto call = std::make_shared<ShareCall>(std::move(connection), std::move(request), std::move(done));
    call->Send();
    return {call, &call->group_};
  }

  ShareCall(std::shared_ptr<Connection> connection, v1::VerifyRequest request, Callback done)
      : connection_(std::move(connection)),
        request_(std::move(request)),
        done_(std::move(done)),
        group_(connection_->options().retry_for) {}

 private:
  void Send() { connection_->StartCall(request_, group_, std::bind_front(&ShareCall::OnAnswer, shared_from_this())); }

  void OnAnswer(const absl::StatusOr<v1::VerifyResponse>& answer) {
    const bool may_succeed =
        answer.ok() ? answer->results(0).error().retryable() : connection_->WorthRetrying(answer.status());
    if (const auto pause = may_succeed ? backoff_.Next() : std::nullopt) {
      return connection_->StartWait(*pause, group_, std::bind_front(&ShareCall::Send, shared_from_this()));
    }
    if (const absl::Status stopped = group_.status(); !stopped.ok()) return Finish(stopped);
    answer.ok() ? Finish(answer->results(0)) : Finish(answer.status());
  }

  void Finish(absl::StatusOr<v1::VerifyResult> result) {
    // Let go first. A program that destroys its client once it has the answer then waits for this thread to end.
    connection_.reset();
    std::exchange(done_, nullptr)(std::move(result));
  }

  std::shared_ptr<Connection> connection_;
  const v1::VerifyRequest request_;
  Callback done_;
  CallGroup group_;
  CallGroup::Backoff backoff_{group_};
};

}  // namespace rxhash::client
