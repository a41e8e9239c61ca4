#include "server/api/call.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "engine/system/status.h"
#include "engine/text/text.h"

namespace rxhash::server {
namespace {

Right RightFor(Method method) {
  switch (method) {
    case Method::kVerify:
    case Method::kVerifyStream:
    case Method::kJsonVerify:
      return Right::kVerify;
    case Method::kHash:
    case Method::kJsonHash:
    case Method::kHttpHash:
    case Method::kHttpBatch:
    case Method::kCalcPow:
    case Method::kPoolHash:
      return Right::kHash;
    case Method::kHashNonces:
      return Right::kNonces;
    case Method::kListKeys:
    case Method::kGetServerInfo:
    case Method::kJsonInfo:
    case Method::kHttpInfo:
      return Right::kInfo;
    case Method::kPrepareKey:
    case Method::kReleaseKey:
    case Method::kHttpSeed:  // It changes the key of every other caller of those routes.
      break;
  }
  return Right::kKeys;
}

}  // namespace

Call::Call(Context& context, Method method, std::string peer, std::string client, Time deadline)
    : context_(context),
      method_(method),
      peer_(std::move(peer)),
      job_options_{.client = std::move(client), .deadline = deadline, .paced = method == Method::kVerifyStream} {
  context_.calls.Add();
}

absl::Status Call::Admit(std::string_view authorization, std::string_view request_id) {
  authorization_ = authorization;
  request_id_ = RequestId(request_id);
  RXHASH_ASSIGN_OR_RETURN(const Identity identity, context_.tokens.Identify(authorization));
  name_ = identity.name;
  if (!identity.client.empty()) job_options_.client = identity.client;
  return identity.Check(RightFor(method_));
}

absl::Status Call::AdmitAgain() const {
  RXHASH_ASSIGN_OR_RETURN(const Identity identity, context_.tokens.Identify(authorization_));
  return identity.Check(RightFor(method_));
}

absl::StatusOr<scheduler::Handle> Call::Submit(const service::Request& request, const scheduler::JobOptions& options,
                                               Done<service::Results> done) const {
  auto count = [this, done = std::move(done)](absl::StatusOr<service::Results> results) {
    if (results.ok()) CountResults(*results);
    done(std::move(results));
  };
  return request.Submit(service().engine(), options, std::move(count));
}

void Call::CountResults(const service::Results& results) const {
  ItemCounts counts{};
  for (size_t i = 0; i < results.size(); ++i) {
    const scheduler::ItemResult result = results.Outcome(i);
    ++counts.at(static_cast<size_t>(result.verdict));
    if (result.status.ok()) continue;
    const Reason reason = Classify(result.status);
    context_.metrics->CountItemError(reason);
    LogSometimes(LogLevel::kWarning, "item failed",
                 {{"reason", ApiName(reason)},
                  {"client", name_},
                  {"request_id", request_id_},
                  {"cause", ToStd(result.status.message())}});
  }
  context_.metrics->CountItems(name_, counts);
}

absl::StatusOr<scheduler::Handle> Call::HashBare(const absl::StatusOr<BareRequest>& asked,
                                                 Done<std::vector<Hash256>> done) const {
  RXHASH_RETURN_IF_ERROR(asked.status());
  RXHASH_RETURN_IF_ERROR(context_.options.limits.CheckItemCount(asked->inputs.size()));
  service::Request request(service::Asked::kHashes, service().limits());
  for (const std::string& input : asked->inputs) {
    request.Add(service::GivenItem{.algorithm = asked->algorithm->name, .key = asked->key, .input = input});
  }
  RXHASH_RETURN_IF_ERROR(request.first_failure());
  scheduler::JobOptions options = job_options_;
  options.device = DeviceKind::kCpu;
  return Submit(request, options, [done = std::move(done)](const absl::StatusOr<service::Results>& results) {
    if (!results.ok()) return done(results.status());
    std::vector<Hash256> hashes;
    for (size_t i = 0; i < results->size(); ++i) {
      const scheduler::ItemResult result = results->Outcome(i);
      if (!result.status.ok()) return done(result.status);
      hashes.push_back(result.hash);
    }
    done(std::move(hashes));
  });
}

void Call::Record(const absl::Status& outcome) const {
  const double seconds = ToSeconds(Clock::Steady().Now() - start_);
  context_.metrics->CountCall(method_, name_, outcome);
  if (method_ != Method::kVerifyStream) context_.metrics->ObserveDuration(method_, seconds);
  if (!outcome.ok() && IsRejection(Classify(outcome))) {
    LogSometimes(LogLevel::kWarning, "call refused",
                 {{"reason", ApiName(Classify(outcome))},
                  {"method", MethodName(method_)},
                  {"client", name_},
                  {"request_id", request_id_},
                  {"peer", peer_},
                  {"cause", ToStd(outcome.message())}});
  }
  if (!LogEnabled(LogLevel::kDebug)) return;
  Log(LogLevel::kDebug, "call",
      {{"method", MethodName(method_)},
       {"client", name_},
       {"request_id", request_id_},
       {"peer", peer_},
       {"seconds", absl::StrCat(seconds)},
       {"outcome", outcome.ok() ? "OK" : ApiName(Classify(outcome))},
       {"cause", ToStd(outcome.message())}});
}

std::string RequestId(std::string_view given) {
  constexpr size_t kLongest = 128;
  std::string id(given.substr(0, kLongest));
  std::ranges::replace_if(id, std::not_fn(absl::ascii_isprint), '?');
  return id;
}

std::string ApiName(Reason reason) { return absl::AsciiStrToUpper(ToAbsl(Name(reason))); }

}  // namespace rxhash::server
