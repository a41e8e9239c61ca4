#include "engine/library/call.h"

namespace rxhash::library {

absl::Status BlockingCall::Run(rxhash_engine* engine, const rxhash_call* options,
                               absl::FunctionRef<absl::Status(BlockingCall&)> work) {
  RXHASH_RETURN_IF_ERROR(CheckUsable(engine));
  BlockingCall call(*engine);
  RXHASH_ASSIGN_OR_RETURN(const rxhash_call given, ReadOptional(options));
  RXHASH_RETURN_IF_ERROR(call.Configure(given));
  RXHASH_RETURN_IF_ERROR(call.Interruption());
  const auto ring = [&call] { call.bell_->Ring(); };
  const std::stop_callback on_cancel(call.cancelled_, ring);
  const std::stop_callback on_close(engine->closing.get_token(), ring);
  return work(call);
}

BlockingCall::BlockingCall(rxhash_engine& engine) : engine_(engine) {
  const MutexLock lock(engine_.mutex);
  ++engine_.call_count;
}

BlockingCall::~BlockingCall() {
  const MutexLock lock(engine_.mutex);
  if (--engine_.call_count == 0) engine_.idle.notify_all();
}

absl::Status BlockingCall::Configure(const rxhash_call& given) {
  using enum scheduler::Priority;
  RXHASH_RETURN_IF_ERROR(
      Choose(options_.device, "rxhash_call.device", given.device, {std::nullopt, DeviceKind::kCpu, DeviceKind::kGpu}));
  RXHASH_RETURN_IF_ERROR(
      Choose(options_.mode, "rxhash_call.mode", given.mode, {std::nullopt, Mode::kLight, Mode::kFast}));
  RXHASH_RETURN_IF_ERROR(
      Choose(options_.priority, "rxhash_call.priority", given.priority, {std::nullopt, kInteractive, kBulk}));
  if (given.client != nullptr) options_.client = given.client;
  if (given.timeout_ms != 0) options_.deadline = Clock::Steady().Now() + std::chrono::milliseconds(given.timeout_ms);
  if (given.canceller != nullptr) cancelled_ = given.canceller->source.get_token();
  return absl::OkStatus();
}

absl::Status BlockingCall::Interruption() const {
  if (cancelled_.stop_requested()) return absl::CancelledError("the call was cancelled");
  return engine_.closing.stop_requested() ? Error(Reason::kShuttingDown, "the engine was closed") : absl::OkStatus();
}

absl::Status BlockingCall::Await(const std::atomic<bool>& filled, Time time) const {
  MutexLock lock(bell_->mutex);
  while (!filled && Clock::Steady().Now() < time) {
    RXHASH_RETURN_IF_ERROR(Interruption());
    lock.Wait(bell_->rung, time);
  }
  return absl::OkStatus();
}

void BlockingCall::Bell::Ring() {
  const MutexLock lock(mutex);
  rung.notify_all();
}

}  // namespace rxhash::library
