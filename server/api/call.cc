#include "server/api/call.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "engine/system/status.h"
#include "engine/text/text.h"

namespace rxhash::server {

Call::Call(Context& context, Method method, std::string peer, std::string client, Time deadline)
    : context_(context),
      method_(method),
      peer_(std::move(peer)),
      job_options_{.client = std::move(client), .deadline = deadline, .paced = method == Method::kVerifyStream} {
  context_.calls.Add();
}

absl::Status Call::Admit(std::string_view authorization) {
  authorization_ = authorization;
  RXHASH_ASSIGN_OR_RETURN(job_options_.client, context_.tokens.Admit(authorization, job_options_.client));
  return absl::OkStatus();
}

absl::StatusOr<scheduler::Handle> Call::Submit(const service::Request& request, const scheduler::JobOptions& options,
                                               Done<service::Results> done) const {
  return request.Submit(service().engine(), options,
                        [this, done = std::move(done)](absl::StatusOr<service::Results> results) {
                          for (size_t i = 0; results.ok() && i < results->size(); ++i) {
                            const absl::Status status = results->Outcome(i).status;
                            if (status.ok()) continue;
                            context_.metrics->CountItemError(Classify(status));
                            LogSometimes(LogLevel::kWarning, "item failed",
                                         {{"reason", ApiName(Classify(status))}, {"cause", ToStd(status.message())}});
                          }
                          done(std::move(results));
                        });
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
  context_.metrics->CountCall(method_, outcome);
  if (method_ != Method::kVerifyStream) context_.metrics->ObserveDuration(method_, seconds);
  if (!outcome.ok() && IsRejection(Classify(outcome))) {
    LogSometimes(LogLevel::kWarning, "call refused",
                 {{"reason", ApiName(Classify(outcome))},
                  {"method", MethodName(method_)},
                  {"peer", peer_},
                  {"cause", ToStd(outcome.message())}});
  }
  if (!LogEnabled(LogLevel::kDebug)) return;
  Log(LogLevel::kDebug, "call",
      {{"method", MethodName(method_)},
       {"peer", peer_},
       {"seconds", absl::StrCat(seconds)},
       {"outcome", outcome.ok() ? "OK" : ApiName(Classify(outcome))},
       {"cause", ToStd(outcome.message())}});
}

std::string ApiName(Reason reason) { return absl::AsciiStrToUpper(ToAbsl(Name(reason))); }

}  // namespace rxhash::server
