// The HTTP API of randomx-service 1.0.2. docs/reference/api.md describes it. Its callers judge miners by the bare
// hashes, which nothing rechecks, so all of its work runs on the CPU.
#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "engine/system/status.h"
#include "engine/text/text.h"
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
  const int status = HttpStatusOf(error);
  const bool is_about_the_hash = absl::IsFailedPrecondition(error) || (status == 500 && !absl::IsInternal(error));
  return {is_about_the_hash ? 503 : status, absl::StrCat(error.message(), "\n")};
}

std::optional<Encoding> EncodingOf(const HttpRequest& request, absl::string_view base_type) {
  const absl::string_view compression = request.Header("Content-Encoding").value_or("");
  if (!compression.empty() && !absl::EqualsIgnoreCase(compression, "identity")) return std::nullopt;
  const absl::string_view header = request.Header("Content-Type").value_or("");
  const std::string type = absl::AsciiStrToLower(absl::StripAsciiWhitespace(header.substr(0, header.find(';'))));
  if (type == absl::StrCat(base_type, "+bin")) return Encoding::kBinary;
  if (type == absl::StrCat(base_type, "+hex")) return Encoding::kHex;
  return std::nullopt;
}

scheduler::Handle WrongType(const HttpCall& call, absl::string_view base_type) {
  return call.Fail(absl::InvalidArgumentError(
                       absl::StrCat("the body must be uncompressed ", base_type, "+hex or ", base_type, "+bin")),
                   415);
}

absl::StatusOr<std::string> ParseSingle(const std::string& body, Encoding encoding) {
  if (encoding == Encoding::kBinary) return body;
  if (std::optional<std::string> bytes = FromHex(ToStd(absl::StripAsciiWhitespace(body)))) return *std::move(bytes);
  return absl::InvalidArgumentError("the body is not an even number of hex digits");
}

absl::StatusOr<std::vector<std::string>> ParseInputs(const std::string& body, Encoding encoding, bool batch) {
  if (batch) return encoding == Encoding::kHex ? ParseHexBatch(body) : ParseBinaryBatch(body);
  RXHASH_ASSIGN_OR_RETURN(std::string input, ParseSingle(body, encoding));
  return std::vector{std::move(input)};
}

HttpResponse FormatHashes(const std::vector<Hash256>& hashes, bool batch, bool binary) {
  HttpResponse response{.content_type = absl::StrCat(kSingleType, binary ? "+bin" : "+hex")};
  for (const Hash256& hash : hashes) {
    if (batch && binary) response.body += static_cast<char>(hash.size());
    response.body += binary ? std::string(AsText(hash)) : ToHex(AsText(hash));
    if (batch && !binary) response.body += ' ';
  }
  return response;
}

// The protocol's one seed: that of the latest POST /seed that has not failed. Thread-safe.
class CurrentSeed {
 public:
  std::optional<std::string> Get() const {
    const MutexLock lock(mutex_);
    return seeds_.empty() ? std::nullopt : std::optional(seeds_.rbegin()->second);
  }

  uint64_t Propose(std::string seed) {
    const MutexLock lock(mutex_);
    seeds_[++last_ticket_] = std::move(seed);
    return last_ticket_;
  }

  void Settle(uint64_t ticket, bool succeeded) {
    const MutexLock lock(mutex_);
    const auto settled = seeds_.find(ticket);
    if (settled == seeds_.end()) return;
    if (succeeded) {
      seeds_.erase(seeds_.begin(), settled);
    } else {
      seeds_.erase(settled);
    }
  }

 private:
  mutable Mutex mutex_;
  std::map<uint64_t, std::string> seeds_ ABSL_GUARDED_BY(mutex_);
  uint64_t last_ticket_ ABSL_GUARDED_BY(mutex_) = 0;
};

class SeededApi : public std::enable_shared_from_this<SeededApi> {
 public:
  explicit SeededApi(const randomx::Algorithm& algorithm) : algorithm_(algorithm) {}

  scheduler::Handle Info(const HttpRequest& /*request*/, const HttpCallPtr& call) {
    size_t threads = 0;
    for (const auto& device : call->service().engine().GetSnapshot().devices) {
      if (device.info->kind == DeviceKind::kCpu) threads += device.info->worker_count;
    }
    const std::optional<std::string> seed = seed_.Get();
    std::string info =
        absl::StrCat(R"({"randomx_service":"v1.0.2","algorithm":)", JsonString(algorithm_.name), R"(,"threads":)",
                     threads, R"(,"seed":)", seed ? JsonString(ToHex(*seed)) : "null", R"(,"hashes":)",
                     hash_count_.load(), R"(,"rxhash":)", JsonString(RXHASH_VERSION), "}");
    call->End(absl::OkStatus(), {200, std::move(info), kJsonType});
    return {};
  }

  scheduler::Handle Seed(const HttpRequest& request, const HttpCallPtr& call) {
    const std::optional<Encoding> encoding = EncodingOf(request, kSingleType);
    if (!encoding) return WrongType(*call, kSingleType);
    const absl::StatusOr<std::string> seed = ParseSingle(request.body, *encoding);
    if (!seed.ok()) return call->Fail(seed.status());
    const size_t limit = std::min(kMaxSeedBytes, call->service().limits().key_bytes);
    const absl::Status fits = service::CheckLength(*seed, limit, "key", Reason::kKeyTooLong);
    if (!fits.ok()) return call->Fail(fits);

    // Light mode is enough to answer. The engine builds a dataset behind it where its policy calls for one.
    const service::GivenItem key{.algorithm = algorithm_.name, .key = *seed};
    call->service().PrepareKey(key, {}, {.device = DeviceKind::kCpu}, [](const auto&) {}).IgnoreError();
    const Done<keys::KeyInfo> done = [self = shared_from_this(), call,
                                      ticket = seed_.Propose(*seed)](const absl::StatusOr<keys::KeyInfo>& info) {
      self->seed_.Settle(ticket, info.ok());
      call->End(info.status(), info.ok() ? HttpResponse{204} : PlainError(info.status()));
    };
    OrAnswer(call->service().PrepareKey(key, {.wait = true}, {Mode::kLight, DeviceKind::kCpu}, done), done);
    return {};  // A client that hangs up has still changed the seed, so there is nothing to cancel.
  }

  scheduler::Handle Hash(const HttpRequest& request, const HttpCallPtr& call) {
    const absl::Status fits = service::CheckLength(request.body, kMaxHashBodyBytes, "input", Reason::kInputTooLong);
    return fits.ok() ? HashInputs(request, call, /*batch=*/false) : call->Fail(fits);
  }

  scheduler::Handle Batch(const HttpRequest& request, const HttpCallPtr& call) {
    return HashInputs(request, call, /*batch=*/true);
  }

 private:
  scheduler::Handle HashInputs(const HttpRequest& request, const HttpCallPtr& call, bool batch) {
    const std::optional<std::string> seed = seed_.Get();
    if (!seed) return call->Fail(Error(Reason::kKeyMissing, "there is no seed yet; POST /seed first"), 403);
    const absl::string_view type = batch ? kBatchType : kSingleType;
    const std::optional<Encoding> encoding = EncodingOf(request, type);
    if (!encoding) return WrongType(*call, type);
    absl::StatusOr<std::vector<std::string>> inputs = ParseInputs(request.body, *encoding, batch);
    if (!inputs.ok()) return call->Fail(inputs.status());
    if (const auto named = request.Header("RandomX-Seed"); named && FromHex(ToStd(*named)) != seed) {
      return call->Fail(Error(Reason::kKeyMissing, "RandomX-Seed is not the current seed"), 422);
    }
    const bool binary =
        absl::StrContains(absl::AsciiStrToLower(request.Header("Accept").value_or("")), absl::StrCat(type, "+bin"));
    const Done<std::vector<Hash256>> done = [self = shared_from_this(), call, batch,
                                             binary](const absl::StatusOr<std::vector<Hash256>>& hashes) {
      if (hashes.ok()) self->hash_count_ += hashes->size();
      call->End(hashes.status(), hashes.ok() ? FormatHashes(*hashes, batch, binary) : PlainError(hashes.status()));
    };
    return OrAnswer(call->HashBare(BareRequest{&algorithm_, *seed, *std::move(inputs)}, done), done);
  }

  const randomx::Algorithm& algorithm_;
  CurrentSeed seed_;
  std::atomic<uint64_t> hash_count_ = 0;
};

}  // namespace

std::vector<HttpRoute> SeededRoutes(const randomx::Algorithm& algorithm) {
  const auto api = std::make_shared<SeededApi>(algorithm);
  const auto route = [&api](const char* path, const char* verb, Method method, auto serve) {
    const auto within_limit = [api, serve](const HttpRequest& request, const HttpCallPtr& call) {
      if (request.body.size() <= kMaxSeededBodyBytes) return std::invoke(serve, *api, request, call);
      return call->Fail(Error(Reason::kInputTooLong, "the body is longer than the limit of 256 KiB"));
    };
    return HttpRoute{path, verb, method, PlainError, within_limit, /*client_is_address=*/false};
  };
  return {
      route("/info", "GET", Method::kHttpInfo, &SeededApi::Info),
      route("/seed", "POST", Method::kHttpSeed, &SeededApi::Seed),
      route("/hash", "POST", Method::kHttpHash, &SeededApi::Hash),
      route("/batch", "POST", Method::kHttpBatch, &SeededApi::Batch),
  };
}

}  // namespace rxhash::server
