#include "client/bench/load.h"

#include <random>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "client/sdk/each_server.h"
#include "client/sdk/plan.h"
#include "client/sdk/words.h"
#include "engine/crypto/blake2b.h"

namespace rxhash::bench {

std::string SyntheticBlob(uint64_t seed) {
  const Hash512 first = crypto::Blake2b512(BytesOf(seed));
  return std::string(AsText(first)).append(AsText(crypto::Blake2b512(first)), 0, 12);
}

std::string FreshKey() {
  std::random_device random;
  return SyntheticBlob(uint64_t{random()} << 32 | random()).substr(0, sizeof(Hash256));
}

absl::Status ExecutionTally::Add(const v1::HashResult& result) {
  if (result.has_error()) return absl::AbortedError(result.error().message());
  ++counts_[result.execution().device() + ":" + client::Word(result.execution().mode())];
  ++total_;
  return absl::OkStatus();
}

std::string ExecutionTally::ToString() const {
  return absl::StrJoin(counts_, ",", [this](std::string* out, const auto& entry) {
    *out += entry.first;
    if (counts_.size() > 1) absl::StrAppendFormat(out, ":%.1f%%", 100.0 * entry.second / total_);
  });
}

absl::StatusOr<v1::HashRequest> RequestFor(const Subject& subject) {
  RXHASH_ASSIGN_OR_RETURN(const v1::GetServerInfoResponse info, subject.client.GetServerInfo());
  v1::HashRequest request;
  request.set_algorithm(subject.algorithm);
  request.set_key(SyntheticBlob(0).substr(0, sizeof(Hash256)));
  v1::Routing& routing = *request.mutable_routing() = subject.routing;
  if (routing.mode() == v1::MODE_UNSPECIFIED) routing.set_mode(info.mode());
  if (routing.mode() == v1::MODE_UNSPECIFIED) {
    const auto is_fast = [&](const v1::Device& device) {
      return client::Serves(device, routing) && device.fast().available();
    };
    routing.set_mode(std::ranges::any_of(info.devices(), is_fast) ? v1::MODE_FAST : v1::MODE_LIGHT);
  }
  return request;
}

absl::Status PrepareEverywhere(const client::Client& client, const v1::HashRequest& request) {
  RXHASH_ASSIGN_OR_RETURN(const std::vector<client::Client> servers, DistinctServers(client));
  v1::PrepareKeyRequest prepare = client::PrepareRequest(request.algorithm(), request.key(), request.routing());
  prepare.set_wait(true);
  const auto ask = [&prepare](const client::Client& server) { return server.PrepareKey(prepare).status(); };
  for (const absl::Status& status : AskEach(servers, ask)) RXHASH_RETURN_IF_ERROR(status);
  return absl::OkStatus();
}

}  // namespace rxhash::bench
