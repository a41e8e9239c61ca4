#include "client/drop_in/remote.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "client/drop_in/notice.h"
#include "engine/system/status.h"

namespace rxhash::compat {
namespace {

// Our end, and the relay's, which holds the request. Fails with InvalidArgument if that is too long.
absl::StatusOr<std::pair<RelaySocket, RelaySocket>> SocketsWithRequest(const randomx::Algorithm& algorithm,
                                                                       ByteSpan key, ByteSpan input) {
  RXHASH_ASSIGN_OR_RETURN(auto sockets, RelaySocket::Pair());
  RXHASH_RETURN_IF_ERROR(sockets.first.Send(RelayMessage::Kind::kAlgorithm, algorithm.name));
  RXHASH_RETURN_IF_ERROR(sockets.first.Send(RelayMessage::Kind::kKey, AsText(key)));
  RXHASH_RETURN_IF_ERROR(sockets.first.Send(RelayMessage::Kind::kInput, AsText(input)));
  return sockets;
}

}  // namespace

Remote* Remote::Get() {
  const ForkDelay delay;  // The first call holds the compiler's lock on `remote`.
  static Remote* const remote = []() -> Remote* {
    std::optional<ServerSettings> settings = ReadServerSettings();
    return settings ? new Remote(*std::move(settings)) : nullptr;
  }();
  return remote;
}

std::optional<Hash256> Remote::Hash(const randomx::Algorithm& algorithm, ByteSpan key, ByteSpan input) {
  auto sockets = SocketsWithRequest(algorithm, key, input);
  if (absl::IsInvalidArgument(sockets.status())) {
    NoteRejection(sockets.status());
    return std::nullopt;
  }
  if (!MayTry()) return std::nullopt;
  const absl::StatusOr<Hash256> hash = sockets.ok() ? Ask(*std::move(sockets)) : sockets.status();
  const bool rejected = absl::IsInvalidArgument(hash.status());
  NoteOutcome(rejected ? absl::OkStatus() : hash.status());
  if (rejected) NoteRejection(hash.status());
  return hash.ok() ? std::optional(*hash) : std::nullopt;
}

bool Remote::MayTry() {
  const Lock lock(mutex_);
  if (!outage_) return true;
  if (Clock::now() < outage_->next_try) return false;
  outage_->pause = std::min<Clock::duration>(2 * outage_->pause, kLongestPause);
  outage_->next_try = Clock::now() + settings_.timeout;  // The other threads go on locally meanwhile.
  relay_.reset();
  return true;
}

void Remote::NoteOutcome(const absl::Status& status) {
  const Lock lock(mutex_);
  if (status.ok()) {
    if (std::exchange(outage_, std::nullopt)) Notice("the server answers again");
    return;
  }
  if (!outage_) {
    Notice(absl::StrCat("computing locally until the server answers: ", status.message()));
    outage_ = Outage{.pause = kFirstPause};
  }
  outage_->next_try = Clock::now() + outage_->pause;
}

void Remote::NoteRejection(const absl::Status& status) {
  const Lock lock(mutex_);
  if (++rejection_count_ < next_noticed_rejection_) return;
  next_noticed_rejection_ *= 10;
  Notice(absl::StrCat("computing a hash locally that the server cannot take (", rejection_count_,
                      " so far): ", status.message()));
}

// Fails with InvalidArgument only if the server rejects the request.
absl::StatusOr<Hash256> Remote::Ask(std::pair<RelaySocket, RelaySocket> sockets) {
  const Clock::time_point deadline = Clock::now() + settings_.timeout;
  // Our copy of its end closes here, so that a relay that dies is noticed at once.
  const absl::Status handed = HandToRelay(RelaySocket(std::move(sockets.second)));
  if (!handed.ok()) return absl::UnavailableError(handed.message());

  const absl::StatusOr<RelayMessage> answer = sockets.first.Receive(deadline);
  if (absl::IsDeadlineExceeded(answer.status())) {
    return absl::DeadlineExceededError(absl::StrCat("no answer came in ", settings_.timeout.count(), " ms"));
  }
  if (!answer.ok())
    return absl::UnavailableError(absl::StrCat("`", RelayProcess::Program(), " relay` ended without an answer"));
  if (answer->kind == RelayMessage::Kind::kRejection) return absl::InvalidArgumentError(answer->content);
  if (answer->kind != RelayMessage::Kind::kHash) return absl::UnavailableError(answer->content);
  if (answer->content.size() != sizeof(Hash256)) return absl::InternalError("the server's hash is not 32 bytes long");
  return LoadBytes<Hash256>(answer->content.data());
}

absl::Status Remote::HandToRelay(const RelaySocket& request) {
  const Lock lock(mutex_);
  if (relay_ != nullptr && relay_->socket().SendSocket(request).ok()) return absl::OkStatus();
  relay_.reset();
  // A little longer than our own, which is then the one that is reported.
  const std::string timeout = absl::StrCat("--timeout=", settings_.timeout.count() + 100, "e-3");
  RXHASH_ASSIGN_OR_RETURN(relay_, RelayProcess::Start({"--server=" + settings_.servers, timeout, "--retry-for=0"},
                                                      settings_.relay_variables));
  return relay_->socket().SendSocket(request);
}

}  // namespace rxhash::compat
