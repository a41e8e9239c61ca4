// What must hold of the server's JSON readers for any text. The fuzzer and the property test both check it.
#pragma once

#include <nlohmann/json.hpp>

#include "engine/text/json_reader.h"
#include "engine/text/text.h"
#include "rxhash/v1/rxhash.pb.h"
#include "server/config/options.h"
#include "server/http/calc_pow.h"
#include "server/json/message.h"
#include "server/pool/line.h"

namespace rxhash::test {

inline bool BlamesTheCaller(const absl::Status& status) {
  return absl::IsInvalidArgument(status) && !status.message().empty();
}

// A message is refused with a cause, or it comes back the same from its own JSON.
template <typename Request>
bool MessageReaderHolds(std::string_view text) {
  const server::Limits limits{.item_count = 4};
  Request read, again;
  if (const absl::Status status = server::MessageFromJson(text, limits, read); !status.ok()) {
    return BlamesTheCaller(status);
  }
  return read.items_size() <= 4 && server::MessageFromJson(server::MessageToJson(read), limits, again).ok() &&
         again.SerializeAsString() == read.SerializeAsString();
}

// A refusal's reply is JSON without a result. A request asks for exactly the key and the blob that `fields` spell.
inline bool OneHashHolds(const absl::StatusOr<server::BareRequest>& request, const std::string& refusal,
                         const std::function<nlohmann::json()>& fields, const char* blob_name) {
  if (!request.ok()) {
    const auto reply = nlohmann::json::parse(refusal);
    return BlamesTheCaller(request.status()) && reply.contains("error") && !reply.contains("result");
  }
  const auto bytes_of = [&fields](const char* name) { return rxhash::FromHex(fields().at(name).get<std::string>()); };
  return request->inputs.size() == 1 && request->key.size() == 32 && bytes_of("seed_hash") == request->key &&
         bytes_of(blob_name) == request->inputs[0] && request->algorithm != nullptr;
}

// Taming neither makes nor mends a fault, and what is not JSON to its last byte is never read.
inline bool OnlyJsonIsRead(std::string_view text, bool was_read) {
  const bool is_json = text.find('\0') == std::string_view::npos && nlohmann::json::accept(text);
  const std::string tamed = rxhash::TamedJson(text);
  if (!is_json) return !was_read && !nlohmann::json::accept(tamed);
  return nlohmann::json::accept(tamed) && tamed.find_first_of("\n\r\t") == std::string::npos;
}

inline bool JsonReadersHold(std::string_view text) {
  const auto whole = [text] { return nlohmann::json::parse(text); };
  const auto line = server::ReadPoolLine(text, {});
  const server::CalcPowCall call = server::ReadCalcPow(text, {});
  v1::VerifyRequest message;
  const bool was_read = line.ok() || call.request.ok() || server::MessageFromJson(text, {}, message).ok();
  return OnlyJsonIsRead(text, was_read) && MessageReaderHolds<v1::HashRequest>(text) &&
         MessageReaderHolds<v1::VerifyRequest>(text) &&
         OneHashHolds(line, line.ok() ? "" : server::PoolReply(line.status()), whole, "blob") &&
         OneHashHolds(
             call.request, call.request.ok() ? "" : call.Reply(call.request.status()).body,
             [&whole] { return whole().at("params"); }, "block_blob");
}

}  // namespace rxhash::test
