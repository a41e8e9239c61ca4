// The HTTP API of randomx-service 1.0.2. docs/reference/api.md describes it. Its callers judge miners by the bare
// hashes, which nothing rechecks, so all of its work runs on the CPU.
#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "server/api/errors.h"
#include "server/api/validate.h"
#include "server/base/text.h"
#include "server/http/batch.h"
#include "server/http/routes.h"

namespace rxhash::server {
namespace {

constexpr size_t kMaxSeedBytes = 60;
constexpr size_t kMaxHashBodyBytes = 20'000;
// A full batch of the longest binary items, in hex, with room to spare.
constexpr size_t kMaxSeededBodyBytes = 256 << 10;
constexpr absl::string_view kSingleType = "application/x.randomx";
constexpr absl::string_view kBatchType = "application/x.randomx.batch";

enum class Encoding { kBinary, kHex };

// These routes' callers know 503 for every hash that could not be computed, whether a retry may help or not.
HttpResponse PlainError(const absl::Status& error) {
  const absl::StatusCode code = CodeOf(ErrorReasonOf(error));
  const bool has_own_status = code == absl::StatusCode::kInvalidArgument ||
                              code == absl::StatusCode::kUnauthenticated || code == absl::StatusCode::kInternal;
  return {has_own_status ? HttpStatusOf(error) : 503, absl::StrCat(error.message(), "\n")};
}

std::optional<Encoding> EncodingOf(const HttpRequest& request, absl::string_view base_type) {
  const absl::string_view compression = HeaderOf(request, "Content-Encoding");
  if (!compression.empty() && !absl::EqualsIgnoreCase(compression, "identity")) return std::nullopt;
  const std::string type = ContentTypeOf(request);
  if (type == absl::StrCat(base_type, "+bin")) return Encoding::kBinary;
  if (type == absl::StrCat(base_type, "+hex")) return Encoding::kHex;
  return std::nullopt;
}

HttpListener::Abandon WrongType(const HttpCall& call, absl::string_view base_type) {
  return call.Malformed(415, absl::StrCat("the body must be uncompressed ", base_type, "+hex or ", base_type, "+bin"));
}

absl::StatusOr<std::string> ParseSingle(const std::string& body, Encoding encoding) {
  if (encoding == Encoding::kBinary) return body;
  if (std::optional<std::string> bytes = FromHex(ToStd(absl::StripAsciiWhitespace(body)))) return *std::move(bytes);
  return absl::InvalidArgumentError("the body is not an even number of hex digits");
}

absl::StatusOr<std::vector<std::string>> ParseInputs(const std::string& body, Encoding encoding, bool batch) {
  if (batch) return encoding == Encoding::kHex ? ParseHexBatch(body) : ParseBinaryBatch(body);
  absl::StatusOr<std::string> input = ParseSingle(body, encoding);
  if (!input.ok()) return input.status();
  return std::vector{*std::move(input)};
}

// The protocol has no place for one item's error, so the first fails them all.
absl::StatusOr<HttpResponse> FormatHashes(const scheduler::JobResult& results, bool batch, bool binary) {
  if (!results.ok()) return results.status();
  HttpResponse response{.content_type = absl::StrCat(kSingleType, binary ? "+bin" : "+hex")};
  for (const scheduler::ItemResult& result : *results) {
    if (!result.status.ok()) return result.status;
    if (batch && binary) response.body += static_cast<char>(result.hash.size());
    response.body += binary ? std::string(AsText(result.hash)) : ToHex(AsText(result.hash));
    if (batch && !binary) response.body += ' ';
  }
  return response;
}

HttpListener::Abandon CancelWith(const absl::StatusOr<scheduler::Handle>& handle, const HttpCall& call) {
  if (!handle.ok()) return call.Fail(handle.status());
  return [handle = *handle] { handle.Cancel(); };
}

// The protocol's one seed: that of the latest POST /seed that has not failed. Thread-safe.
class CurrentSeed {
 public:
  std::optional<std::string> Get() const {
    const std::lock_guard lock(mutex_);
    return seeds_.empty() ? std::nullopt : std::optional(seeds_.rbegin()->second);
  }

  uint64_t Propose(std::string seed) {
    const std::lock_guard lock(mutex_);
    seeds_[++last_ticket_] = std::move(seed);
    return last_ticket_;
  }

  void Settle(uint64_t ticket, bool succeeded) {
    const std::lock_guard lock(mutex_);
    const auto settled = seeds_.find(ticket);
    if (settled == seeds_.end()) return;
    if (succeeded) {
      seeds_.erase(seeds_.begin(), settled);
    } else {
      seeds_.erase(settled);
    }
  }

 private:
  mutable std::mutex mutex_;
  std::map<uint64_t, std::string> seeds_;
  uint64_t last_ticket_ = 0;
};

class SeededApi : public std::enable_shared_from_this<SeededApi> {
 public:
  explicit SeededApi(Context& context) : context_(context) {}

  HttpListener::Abandon Info(const HttpRequest& /*request*/, const HttpCallPtr& call) {
    size_t threads = 0;
    for (const auto& device : context_.engine->GetSnapshot().devices) {
      if (device.info->kind == DeviceKind::kCpu) threads += device.info->worker_count;
    }
    const std::optional<std::string> seed = seed_.Get();
    std::string info =
        absl::StrCat(R"({"randomx_service":"v1.0.2","algorithm":)", JsonString(algorithm_.name), R"(,"threads":)",
                     threads, R"(,"seed":)", seed ? JsonString(ToHex(*seed)) : "null", R"(,"hashes":)",
                     hash_count_.load(), R"(,"rxhash":)", JsonString(RXHASH_VERSION), "}");
    call->Succeed({200, std::move(info), "application/json"});
    return {};
  }

  HttpListener::Abandon Seed(const HttpRequest& request, const HttpCallPtr& call) {
    const std::optional<Encoding> encoding = EncodingOf(request, kSingleType);
    if (!encoding) return WrongType(*call, kSingleType);
    const absl::StatusOr<std::string> seed = ParseSingle(request.body, *encoding);
    if (!seed.ok()) return call->Malformed(400, seed.status().message());
    const service::ItemLimits seed_limits{.key_bytes = std::min(kMaxSeedBytes, limits_.key_bytes)};
    if (const absl::Status status = CheckKey(*seed, seed_limits); !status.ok()) return call->Fail(status);

    // Light mode is enough to answer. The engine builds a dataset behind it where its policy calls for one.
    scheduler::KeyRequest key{.id = keys::KeyId(algorithm_, AsBytes(*seed)), .device = DeviceKind::kCpu};
    context_.engine->PrepareKey(key).IgnoreError();
    key.mode = Mode::kLight;
    const auto done = [self = shared_from_this(), call,
                       ticket = seed_.Propose(*seed)](const absl::StatusOr<keys::KeyInfo>& info) {
      self->seed_.Settle(ticket, info.ok());
      call->End(info.status(), info.ok() ? HttpResponse{204} : PlainError(info.status()));
    };
    // A client that hangs up has still changed the seed, so there is nothing to abandon.
    if (const auto handle = context_.engine->PrepareKeyAndWait(key, kNever, done); !handle.ok()) done(handle.status());
    return {};
  }

  HttpListener::Abandon Hash(const HttpRequest& request, const HttpCallPtr& call) {
    const absl::Status status = CheckInput(request.body, {.input_bytes = kMaxHashBodyBytes});
    return status.ok() ? HashInputs(request, call, /*batch=*/false) : call->Fail(status);
  }

  HttpListener::Abandon Batch(const HttpRequest& request, const HttpCallPtr& call) {
    return HashInputs(request, call, /*batch=*/true);
  }

 private:
  HttpListener::Abandon HashInputs(const HttpRequest& request, const HttpCallPtr& call, bool batch) {
    const std::optional<std::string> seed = seed_.Get();
    if (!seed) {
      return call->FailWith(403, Refuse(v1::ERROR_REASON_KEY_MISSING, "there is no seed yet; POST /seed first"));
    }
    const absl::string_view type = batch ? kBatchType : kSingleType;
    const std::optional<Encoding> encoding = EncodingOf(request, type);
    if (!encoding) return WrongType(*call, type);
    const auto inputs = ParseInputs(request.body, *encoding, batch);
    if (absl::IsOutOfRange(inputs.status())) {
      return call->Fail(Refuse(v1::ERROR_REASON_TOO_MANY_ITEMS, inputs.status().message()));
    }
    if (!inputs.ok()) return call->Malformed(400, inputs.status().message());
    if (request.Header("RandomX-Seed") != nullptr && FromHex(ToStd(HeaderOf(request, "RandomX-Seed"))) != seed) {
      return call->FailWith(422, Refuse(v1::ERROR_REASON_KEY_MISSING, "RandomX-Seed is not the current seed"));
    }
    const bool binary =
        absl::StrContains(absl::AsciiStrToLower(HeaderOf(request, "Accept")), absl::StrCat(type, "+bin"));
    return CancelWith(SubmitInputs(*seed, *inputs, call, batch, binary), *call);
  }

  absl::StatusOr<scheduler::Handle> SubmitInputs(const std::string& seed, const std::vector<std::string>& inputs,
                                                 const HttpCallPtr& call, bool batch, bool binary) {
    if (absl::Status status = CheckItemCount(inputs.size(), limits_); !status.ok()) return status;
    std::vector<scheduler::Item> items;
    for (const std::string& input : inputs) {
      if (absl::Status status = CheckInput(input, limits_); !status.ok()) return status;
      items.push_back({.algorithm = &algorithm_, .key = AsBytes(seed), .input = AsBytes(input)});
    }
    const auto done = [self = shared_from_this(), call, batch, binary](const scheduler::JobResult& results) {
      absl::StatusOr<HttpResponse> response = FormatHashes(results, batch, binary);
      if (response.ok()) self->hash_count_ += results->size();
      call->End(response.status(), response.ok() ? *response : PlainError(response.status()));
    };
    return context_.engine->Submit(items, {.device = DeviceKind::kCpu, .client = call->ClientByConnection()}, done);
  }

  Context& context_;
  const Limits& limits_ = context_.options.limits;
  const randomx::Algorithm& algorithm_ = *context_.options.http_algorithm;
  CurrentSeed seed_;
  std::atomic<uint64_t> hash_count_ = 0;
};

}  // namespace

std::vector<HttpRoute> SeededRoutes(Context& context) {
  const auto api = std::make_shared<SeededApi>(context);
  const auto route = [&api](const char* path, const char* verb, Method method, auto serve) {
    const auto within_limit = [api, serve](const HttpRequest& request, const HttpCallPtr& call) {
      if (request.body.size() <= kMaxSeededBodyBytes) return std::invoke(serve, *api, request, call);
      return call->Fail(Refuse(v1::ERROR_REASON_INPUT_TOO_LONG, "the body is longer than the limit of 256 KiB"));
    };
    return HttpRoute{path, verb, method, PlainError, within_limit};
  };
  return {
      route("/info", "GET", Method::kHttpInfo, &SeededApi::Info),
      route("/seed", "POST", Method::kHttpSeed, &SeededApi::Seed),
      route("/hash", "POST", Method::kHttpHash, &SeededApi::Hash),
      route("/batch", "POST", Method::kHttpBatch, &SeededApi::Batch),
  };
}

}  // namespace rxhash::server
