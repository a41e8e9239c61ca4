#include "server/json/one_hash.h"

#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"
#include "engine/monero/block.h"
#include "server/api/errors.h"
#include "server/base/text.h"
#include "server/config/options.h"
#include "server/json/reader.h"

namespace rxhash::server {
namespace {

// monerod's codes: JSON-RPC's own, and those of its core_rpc_server_error_codes.h.
enum class RpcCode {
  kParseError = -32700,
  kInvalidRequest = -32600,
  kMethodNotFound = -32601,
  kInvalidParams = -32602,
  kWrongParam = -1,
  kInternalError = -5,
  kWrongBlob = -6,
  kBusy = -9,
  kWrongBlobSize = -10,
};
constexpr absl::string_view kRpcCodePayload = "monerod.code";

absl::Status BadRequest(absl::string_view cause) { return Refuse(v1::ERROR_REASON_MALFORMED_REQUEST, cause); }

absl::Status WithRpcCode(RpcCode code, absl::Status status) {
  status.SetPayload(kRpcCodePayload, absl::Cord(std::to_string(static_cast<int>(code))));
  return status;
}

std::string RpcCodeOf(const absl::Status& error) {
  if (const auto code = error.GetPayload(kRpcCodePayload)) return std::string(*code);
  const v1::ErrorReason reason = ErrorReasonOf(error);
  RpcCode code = CodeOf(reason) == absl::StatusCode::kUnavailable ? RpcCode::kBusy : RpcCode::kInternalError;
  if (CodeOf(reason) == absl::StatusCode::kInvalidArgument) code = RpcCode::kWrongParam;
  if (reason == v1::ERROR_REASON_INPUT_TOO_LONG) code = RpcCode::kWrongBlobSize;
  return std::to_string(static_cast<int>(code));
}

// The library's own builder lets the last of two equal names win, and takes quadratic time if it is given a check.
class TreeReader final : public JsonReader {
 public:
  explicit TreeReader(nlohmann::json& root) : named_(&root) {}

  bool key(std::string& name) override {
    if (open_.back()->contains(name)) return Malformed("the request has the field " + Excerpt(name) + " twice");
    named_ = &(*open_.back())[name];
    return true;
  }

  bool start_object(size_t /*size*/) override { return Put(nlohmann::json::object()); }
  bool start_array(size_t /*size*/) override { return Put(nlohmann::json::array()); }
  bool end_object() override { return Close(); }
  bool end_array() override { return Close(); }
  bool string(std::string& text) override { return Put(std::move(text)); }
  bool boolean(bool value) override { return Put(value); }
  bool number_unsigned(uint64_t value) override { return Put(value); }
  bool number_integer(int64_t value) override { return Put(value); }
  bool number_float(double value, const std::string& /*text*/) override { return Put(value); }
  bool null() override { return Put(nullptr); }

 private:
  bool Put(nlohmann::json value) {
    nlohmann::json& place = !open_.empty() && open_.back()->is_array() ? open_.back()->emplace_back() : *named_;
    place = std::move(value);
    if (place.is_structured()) open_.push_back(&place);
    return true;
  }

  bool Close() {
    open_.pop_back();
    return true;
  }

  nlohmann::json* named_;              // Where the next value goes, unless it is in an array.
  std::vector<nlohmann::json*> open_;  // The objects and arrays that have begun and not ended.
};

// The library neither parses nor frees by recursion, so only the length needs a bound.
absl::StatusOr<nlohmann::json> ParseSmallObject(std::string_view text, const Limits& limits) {
  if (text.size() > MaxOneHashBytes(limits)) {
    return Refuse(v1::ERROR_REASON_INPUT_TOO_LONG,
                  absl::StrCat("the request is longer than the limit of ", MaxOneHashBytes(limits), " bytes"));
  }
  nlohmann::json object;
  absl::Status status = TreeReader(object).Read(text);
  if (!object.is_object()) status.Update(BadRequest("the request is not a JSON object"));
  if (status.ok()) return object;
  return absl::IsInvalidArgument(status) ? WithRpcCode(RpcCode::kParseError, status) : status;
}

// Null if it is absent or of another type.
const std::string* StringIn(const nlohmann::json& object, const char* name) {
  return object.contains(name) ? object[name].get_ptr<const std::string*>() : nullptr;
}

absl::StatusOr<v1::HashRequest> OneHashRequest(const randomx::Algorithm& algorithm, const nlohmann::json& fields,
                                               const char* blob_name) {
  const auto bytes_of = [&fields](const char* name) {
    const std::string* hex = StringIn(fields, name);
    return hex != nullptr ? FromHex(*hex) : std::nullopt;
  };
  const std::optional<std::string> blob = bytes_of(blob_name), seed = bytes_of("seed_hash");
  if (!blob) {
    const char* fault = fields.contains(blob_name) ? " must be an even number of hex digits" : " is missing";
    return WithRpcCode(RpcCode::kWrongBlob, BadRequest(absl::StrCat(blob_name, fault)));
  }
  if (!seed || seed->size() != sizeof(Hash256)) return BadRequest("seed_hash must be 64 hex digits");
  v1::HashRequest request;
  request.set_algorithm(std::string(algorithm.name));
  request.set_key(*seed);
  request.add_items()->set_input(*blob);
  return request;
}

absl::StatusOr<v1::HashRequest> CalcPowRequest(const nlohmann::json& call) {
  const std::string* method = StringIn(call, "method");
  if (method == nullptr) return WithRpcCode(RpcCode::kInvalidRequest, BadRequest("the request names no method"));
  if (*method != "calc_pow") {
    return WithRpcCode(RpcCode::kMethodNotFound, BadRequest("this server has only the method calc_pow"));
  }
  const auto params = call.find("params");
  if (params == call.end() || !params->contains("major_version") || !params->at("major_version").is_number_unsigned()) {
    return WithRpcCode(RpcCode::kInvalidParams, BadRequest("params must have a whole number in major_version"));
  }
  const auto algorithm = monero::AlgorithmForVersion(params->at("major_version").get<uint64_t>());
  if (!algorithm.ok()) return Refuse(v1::ERROR_REASON_UNSUPPORTED_BLOCK, algorithm.status().message());
  return OneHashRequest(**algorithm, *params, "block_blob");
}

}  // namespace

size_t MaxOneHashBytes(const Limits& limits) { return std::min(2 * limits.input_bytes + 1024, limits.request_bytes); }

absl::StatusOr<v1::HashRequest> ReadPoolLine(std::string_view line, const Limits& limits) {
  const absl::StatusOr<nlohmann::json> fields = ParseSmallObject(line, limits);
  if (!fields.ok()) return fields.status();
  const std::string* name = StringIn(*fields, "algo");
  if (name == nullptr || name->empty()) return BadRequest("algo must name an algorithm");
  const auto algorithm = AlgorithmNamed(*name);
  if (!algorithm.ok()) return algorithm.status();
  if ((*algorithm)->proves_by_commitment) {
    return BadRequest(absl::StrCat("this protocol does not say whether the result of ", ToAbsl((*algorithm)->name),
                                   " is its hash or its commitment"));
  }
  for (const auto& field : fields->items()) {
    constexpr std::array<std::string_view, 4> kKnown = {"algo", "blob", "seed_hash", "height"};
    if (std::ranges::count(kKnown, field.key()) == 0) return BadRequest("unknown field " + Excerpt(field.key()));
  }
  if (const std::string* blob = StringIn(*fields, "blob"); blob != nullptr && blob->empty()) {
    return BadRequest("blob is empty");
  }
  return OneHashRequest(**algorithm, *fields, "blob");
}

std::string PoolReply(const absl::StatusOr<std::string>& hash) {
  return hash.ok() ? absl::StrCat(R"({"result":")", ToHex(*hash), "\"}\n")
                   : absl::StrCat(R"({"error":)", JsonString(ToStd(hash.status().message())), "}\n");
}

CalcPowCall ReadCalcPow(std::string_view body, const Limits& limits) {
  const absl::StatusOr<nlohmann::json> call = ParseSmallObject(body, limits);
  if (!call.ok()) return {.request = call.status()};
  CalcPowCall read{.request = CalcPowRequest(*call)};
  if (const auto id = call->find("id"); id != call->end() && id->is_primitive()) {
    read.id = id->dump(-1, ' ', /*ensure_ascii=*/true);
  }
  return read;
}

std::string CalcPowReply(std::string_view id, const absl::StatusOr<std::string>& hash) {
  const std::string outcome = hash.ok()
                                  ? absl::StrCat(R"("result":")", ToHex(*hash), "\"")
                                  : absl::StrCat(R"("error":{"code":)", RpcCodeOf(hash.status()), R"(,"message":)",
                                                 JsonString(ToStd(hash.status().message())), "}");
  return absl::StrCat(R"({"id":)", ToAbsl(id), R"(,"jsonrpc":"2.0",)", outcome, "}\n");
}

}  // namespace rxhash::server
