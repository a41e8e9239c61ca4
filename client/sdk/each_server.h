// Servers share nothing, so what concerns them all is asked of each.
#pragma once

#include <algorithm>
#include <future>

#include "engine/system/status.h"
#include "rxhash/client.h"

namespace rxhash::client {

// Calls `ask` with each server, in parallel, and returns the answers in the servers' order.
template <typename Ask>
auto AskEach(const std::vector<Client>& servers, const Ask& ask) {
  using Answer = std::invoke_result_t<Ask, const Client&>;
  std::vector<std::future<Answer>> futures(servers.size());
  std::ranges::transform(servers, futures.begin(),
                         [&](const Client& server) { return std::async(std::launch::async, ask, server); });
  std::vector<Answer> answers(servers.size());
  std::ranges::transform(futures, answers.begin(), &std::future<Answer>::get);
  return answers;
}

// Client::EachServer, but a name such as localhost, which stands for one machine's IPv4 and IPv6 addresses, gives only
// the first that is listening.
inline absl::StatusOr<std::vector<Client>> DistinctServers(const Client& client) {
  RXHASH_ASSIGN_OR_RETURN(std::vector<Client> servers, client.EachServer());
  for (const Client& server : std::vector(servers)) {
    const std::string address = server.address();
    if (!address.starts_with("127.0.0.1:")) continue;
    const auto twin = std::ranges::find(servers, "[::1]" + address.substr(address.find(':')), &Client::address);
    if (twin == servers.end()) continue;
    const bool is_silent = absl::IsUnavailable(server.GetServerInfo().status());
    servers.erase(is_silent ? std::ranges::find(servers, address, &Client::address) : twin);
  }
  return servers;
}

// Asks for a key to be built where work with this routing would run.
inline v1::PrepareKeyRequest PrepareRequest(const std::string& algorithm, std::string_view key,
                                            const v1::Routing& routing) {
  v1::PrepareKeyRequest request;
  request.set_algorithm(algorithm);
  request.set_key(std::string(key));
  request.set_mode(routing.mode());
  request.set_device_kind(routing.device_kind());
  return request;
}

}  // namespace rxhash::client
