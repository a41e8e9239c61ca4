#include "client/audit/node/replies.h"

#include "client/audit/sources/json_fields.h"
#include "engine/system/status.h"
#include "engine/text/text.h"

namespace rxhash::audit {
namespace {

// monerod's codes, from core_rpc_server_error_codes.h.
constexpr int kTooBigHeight = -2;
constexpr int kNodeInternalError = -5;
constexpr int kCoreBusy = -9;
constexpr int kRestricted = -19;

constexpr size_t kQuotedBytes = 200;

absl::Status RpcFault(const Json& reply) {
  if (reply.contains("error")) {
    const int64_t code = reply.at("error").at("code").get_ref<const int64_t&>();
    const std::string message = reply.at("error").value("message", "").substr(0, kQuotedBytes);
    if (code == kTooBigHeight) return absl::OutOfRangeError(message);
    if (code == kRestricted) return absl::ResourceExhaustedError(message);
    return code == kCoreBusy || code == kNodeInternalError ? absl::UnavailableError(message)
                                                           : absl::UnknownError(message);
  }
  const std::string status = reply.at("result").value("status", "OK").substr(0, kQuotedBytes);
  if (status == "OK") return absl::OkStatus();
  return {status == "BUSY" ? absl::StatusCode::kUnavailable : absl::StatusCode::kUnknown, "its status is " + status};
}

// `read` takes the call's result, and may throw where a field is missing or malformed.
template <typename Read>
absl::StatusOr<std::invoke_result_t<Read, const Json&>> ReadResult(std::string_view text, const Read& read) {
  try {
    const Json reply = JsonIn(text);
    RXHASH_RETURN_IF_ERROR(RpcFault(reply));
    return read(reply.at("result"));
  } catch (const std::exception& error) {
    return absl::UnavailableError("its answer is not monerod's: " + std::string(error.what()).substr(0, kQuotedBytes));
  }
}

// Old nodes have only the 64-bit field.
std::optional<monero::Difficulty> WideField(const Json& header, const std::string& name) {
  if (header.contains("wide_" + name)) return DifficultyIn(header.at("wide_" + name));
  if (header.contains(name)) return DifficultyIn(std::to_string(WholeNumberIn(header.at(name))));
  return std::nullopt;
}

uint64_t TipHeightIn(const Json& block_count) {
  const uint64_t count = WholeNumberIn(block_count);
  if (count == 0 || count >> 62 != 0) throw std::range_error("its block count is impossible");
  return count - 1;
}

}  // namespace

absl::StatusOr<uint64_t> ParseTipHeight(std::string_view reply) {
  return ReadResult(reply, [](const Json& result) { return TipHeightIn(result.at("count")); });
}

absl::StatusOr<NodeTip> ParseSyncedTip(std::string_view reply) {
  bool synced = true;
  absl::StatusOr<NodeTip> tip = ReadResult(reply, [&synced](const Json& result) {
    synced = result.value("synchronized", true);
    return NodeTip{TipHeightIn(result.at("height")), IdIn(result.at("top_block_hash"))};
  });
  if (!synced) return absl::UnavailableError("it is still syncing");
  return tip;
}

absl::StatusOr<MinersKey> ParseMinersKey(std::string_view reply) {
  return ReadResult(
      reply, [](const Json& result) { return MinersKey{IdIn(result.at("prev_id")), IdIn(result.at("seed_hash"))}; });
}

absl::StatusOr<std::vector<Claim>> ParseClaims(std::string_view reply, uint64_t first, uint64_t count) {
  return ReadResult(reply, [&](const Json& result) {
    std::vector<Claim> claims;
    while (claims.size() < count) {
      const Json& header = result.at("headers").at(claims.size());
      if (WholeNumberIn(header.at("height")) != first + claims.size()) throw std::range_error("a header is misplaced");
      claims.push_back({.id = IdIn(header.at("hash")),
                        .major_version = WholeNumberIn(header.at("major_version")),
                        .difficulty = WideField(header, "difficulty"),
                        .cumulative_difficulty = WideField(header, "cumulative_difficulty")});
      if (header.contains("timestamp")) claims.back().timestamp = WholeNumberIn(header.at("timestamp"));
    }
    return claims;
  });
}

absl::StatusOr<std::string> ParseBlob(std::string_view reply) {
  return ReadResult(reply, [](const Json& result) {
    std::optional<std::string> blob = FromHex(result.at("blob").get_ref<const std::string&>());
    if (!blob) throw std::range_error("a blob is not hex");
    return *std::move(blob);
  });
}

}  // namespace rxhash::audit
