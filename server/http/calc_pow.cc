#include "server/http/calc_pow.h"

#include "absl/strings/str_cat.h"
#include "engine/text/text.h"
#include "server/json/one_hash.h"

namespace rxhash::server {
namespace {

// JSON-RPC's own codes.
constexpr int kParseError = -32700, kInvalidRequest = -32600, kMethodNotFound = -32601, kInvalidParams = -32602;

// Those of monerod's core_rpc_server_error_codes.h.
int MonerodCodeOf(Reason reason) {
  constexpr int kWrongParam = -1, kInternalError = -5, kWrongBlob = -6, kBusy = -9, kWrongBlobSize = -10;
  if (reason == Reason::kInputMissing) return kWrongBlob;
  if (reason == Reason::kInputTooLong) return kWrongBlobSize;
  if (StatusCodeOf(reason) == absl::StatusCode::kInvalidArgument) return kWrongParam;
  return StatusCodeOf(reason) == absl::StatusCode::kUnavailable ? kBusy : kInternalError;
}

CalcPowCall ReadMethod(const nlohmann::json& call) {
  const std::string* method = StringIn(call, "method");
  if (method == nullptr) return {absl::InvalidArgumentError("the request names no method"), kInvalidRequest};
  if (*method != "calc_pow") {
    return {absl::InvalidArgumentError("this server has only the method calc_pow"), kMethodNotFound};
  }
  const auto params = call.find("params");
  if (params == call.end() || !params->contains("major_version") || !params->at("major_version").is_number_unsigned()) {
    return {absl::InvalidArgumentError("params must have a whole number in major_version"), kInvalidParams};
  }
  const auto algorithm = monero::AlgorithmForVersion(params->at("major_version").get<uint64_t>());
  if (!algorithm.ok()) return {Error(Reason::kUnsupportedBlock, ToStd(algorithm.status().message()))};
  return {OneHashRequest(**algorithm, *params, "block_blob")};
}

scheduler::Handle ServeCalcPow(const HttpRequest& request, const HttpCallPtr& call) {
  const CalcPowCall asked = ReadCalcPow(request.body, call->context().options);
  const Done<std::vector<Hash256>> done = [call, asked](const absl::StatusOr<std::vector<Hash256>>& hashes) {
    call->End(hashes.status(), asked.Reply(hashes));
  };
  return OrAnswer(call->HashBare(asked.request, done), done);
}

}  // namespace

// monerod answers a caller's mistake with status 200. The other errors keep theirs, so that a proxy can tell.
HttpResponse CalcPowCall::Reply(const absl::StatusOr<std::vector<Hash256>>& hashes) const {
  const absl::Status& status = hashes.status();
  const std::string outcome = status.ok()
                                  ? absl::StrCat(R"("result":")", ToHex(AsText(hashes->front())), "\"")
                                  : absl::StrCat(R"("error":{"code":)", code.value_or(MonerodCodeOf(Classify(status))),
                                                 R"(,"message":)", JsonString(ToStd(status.message())), "}");
  return {status.ok() || absl::IsInvalidArgument(status) ? 200 : HttpStatusOf(status),
          absl::StrCat(R"({"id":)", id, R"(,"jsonrpc":"2.0",)", outcome, "}\n"), kJsonType};
}

CalcPowCall ReadCalcPow(std::string_view body, const Options& options) {
  const absl::StatusOr<nlohmann::json> call = ReadSmallObject(body, options);
  if (!call.ok() && Classify(call.status()) == Reason::kMalformedRequest) return {call.status(), kParseError};
  if (!call.ok()) return {call.status()};
  CalcPowCall read = ReadMethod(*call);
  if (const auto id = call->find("id"); id != call->end() && id->is_primitive()) {
    read.id = id->dump(-1, ' ', /*ensure_ascii=*/true);
  }
  return read;
}

HttpRoute CalcPowRoute() {
  const auto describe = [](const absl::Status& failure) { return CalcPowCall().Reply(failure); };
  return {"/json_rpc", "POST", Method::kCalcPow, describe, ServeCalcPow};
}

}  // namespace rxhash::server
