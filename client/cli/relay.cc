// rxhash relay, which calls the server for our librandomx. client/drop_in/relay_socket.h has what they say.
#include <unistd.h>

#include <future>
#include <list>
#include <variant>

#include "client/cli/commands.h"
#include "client/drop_in/relay_socket.h"
#include "client/sdk/connection.h"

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
    RXHASH_ASSIGN_OR_RETURN(compat::RelayMessage message, socket.Receive(std::chrono::steady_clock::now()));
    if (message.kind != kind) return absl::InternalError("the relay does not understand the request");
    *field = std::move(message.content);
  }
  return request;
}

compat::RelayMessage RelayedAnswer(const absl::StatusOr<client::Client>& client, const compat::RelaySocket& socket) {
  const absl::StatusOr<v1::HashRequest> request = RelayedRequest(socket);
  if (!request.ok()) return {RelayedKind::kFailure, MessageOf(request.status())};
  if (!client.ok()) return {RelayedKind::kFailure, MessageOf(client.status())};
  const absl::StatusOr<v1::HashResponse> response = client->Hash(*request);
  if (const absl::Status& status = response.status(); !status.ok()) {
    // The second is how gRPC refuses a message past the server's limit.
    const bool rejected = absl::IsInvalidArgument(status) || absl::IsResourceExhausted(status);
    return {rejected ? RelayedKind::kRejection : RelayedKind::kFailure, MessageOf(status)};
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

// A node accepts blocks on the relay's word.
absl::StatusOr<client::Client> ConnectSafely(Servers& servers) {
  RXHASH_ASSIGN_OR_RETURN(client::Client client, servers.Connect());
  RXHASH_RETURN_IF_ERROR(client::CheckSafePath(client::Connection::Of(client)->options(), "hashes"));
  return client;
}

// Serves until standard input closes. Without a client it gives each request the reason.
Outcome RunRelay(Common& common, const std::monostate& /*options*/) {
  const absl::StatusOr<client::Client> client = ConnectSafely(common.servers);
  RXHASH_ASSIGN_OR_RETURN(const compat::RelaySocket requests, compat::RelaySocket::Adopt(STDIN_FILENO));
  // About as many as the program has threads that hash, since each waits for its answer.
  std::list<std::future<void>> calls;
  for (;;) {
    absl::StatusOr<compat::RelaySocket> socket = requests.ReceiveSocket();
    if (absl::IsCancelled(socket.status())) return Exit::kOk;
    RXHASH_RETURN_IF_ERROR(socket.status());
    calls.remove_if(
        [](const auto& call) { return call.wait_for(std::chrono::seconds(0)) == std::future_status::ready; });
    calls.push_back(std::async(std::launch::async, AnswerRelayed, std::cref(client), *std::move(socket)));
  }
}

}  // namespace

void AddRelayCommand(CLI::App& app, Commands& commands) {
  app.add_subcommand("relay", "Call the server for our librandomx.so.0, which runs this itself")->group("");
  commands.Add("relay", RunRelay);
}

}  // namespace rxhash::cli
