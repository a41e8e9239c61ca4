#include "client/cli/relay.h"

#include <unistd.h>

#include <future>
#include <list>

#include "client/drop_in/relay_socket.h"

namespace rxhash::cli {
namespace {

using RelayedKind = compat::RelayMessage::Kind;

absl::StatusOr<v1::HashRequest> RelayedRequest(const compat::RelaySocket& socket) {
  v1::HashRequest request;
  // The program rejects blocks and bans peers on this hash, and nothing would recheck a GPU's.
  request.mutable_routing()->set_device_kind(v1::DEVICE_KIND_CPU);
  for (const auto& [kind, field] : {std::pair(RelayedKind::kAlgorithm, request.mutable_algorithm()),
                                    std::pair(RelayedKind::kKey, request.mutable_key()),
                                    std::pair(RelayedKind::kInput, request.add_items()->mutable_input())}) {
    absl::StatusOr<compat::RelayMessage> message = socket.Receive(std::chrono::steady_clock::now());
    if (!message.ok()) return message.status();
    if (message->kind != kind) return absl::InternalError("the relay does not understand the request");
    *field = std::move(message->content);
  }
  return request;
}

compat::RelayMessage RelayedAnswer(const absl::StatusOr<client::Client>& client, const compat::RelaySocket& socket) {
  const absl::StatusOr<v1::HashRequest> request = RelayedRequest(socket);
  if (!request.ok()) return {RelayedKind::kFailure, std::string(request.status().message())};
  if (!client.ok()) return {RelayedKind::kFailure, std::string(client.status().message())};
  const absl::StatusOr<v1::HashResponse> response = client->Hash(*request);
  if (const absl::Status& status = response.status(); !status.ok()) {
    // The second is how gRPC refuses a message past the server's limit.
    const bool rejected = absl::IsInvalidArgument(status) || absl::IsResourceExhausted(status);
    return {rejected ? RelayedKind::kRejection : RelayedKind::kFailure, std::string(status.message())};
  }
  const v1::HashResult& result = response->results(0);
  if (!result.has_error()) return {RelayedKind::kHash, result.hash()};
  return {result.error().retryable() ? RelayedKind::kFailure : RelayedKind::kRejection, result.error().message()};
}

void AnswerRelayed(const absl::StatusOr<client::Client>& client, const compat::RelaySocket& socket) {
  const compat::RelayMessage answer = RelayedAnswer(client, socket);
  // This fails if the asker has stopped waiting.
  socket.Send(answer.kind, answer.content).IgnoreError();
}

}  // namespace

Outcome RunRelay(const absl::StatusOr<client::Client>& client) {
  const absl::StatusOr<compat::RelaySocket> requests = compat::RelaySocket::Adopt(STDIN_FILENO);
  if (!requests.ok()) return requests.status();
  // About as many as the program has threads that hash, since each waits for its answer.
  std::list<std::future<void>> calls;
  for (;;) {
    absl::StatusOr<compat::RelaySocket> socket = requests->ReceiveSocket();
    if (absl::IsCancelled(socket.status())) return Exit::kOk;
    if (!socket.ok()) return socket.status();
    calls.remove_if(
        [](const auto& call) { return call.wait_for(std::chrono::seconds(0)) == std::future_status::ready; });
    calls.push_back(std::async(std::launch::async, AnswerRelayed, std::cref(client), *std::move(socket)));
  }
}

}  // namespace rxhash::cli
