// Turns the API's requests into the engine's jobs, and their results into responses.
#pragma once

#include "rxhash/v1/rxhash.pb.h"
#include "server/api/context.h"

namespace rxhash::server {

template <typename Response>
using Done = std::function<void(absl::StatusOr<Response>)>;

// Each calls `done` exactly once, possibly before it returns, and keeps no reference to the request. A malformed item
// gets its own error in the response. `options` gives the client, the deadline and the pacing.
scheduler::Handle Submit(const Context& context, const v1::HashRequest& request, scheduler::JobOptions options,
                         const Done<v1::HashResponse>& done);
scheduler::Handle Submit(const Context& context, const v1::VerifyRequest& request, scheduler::JobOptions options,
                         const Done<v1::VerifyResponse>& done);
scheduler::Handle Submit(const Context& context, const v1::PrepareKeyRequest& request, scheduler::JobOptions options,
                         const Done<v1::PrepareKeyResponse>& done);

// For a protocol that asks for one hash, and has no place for an item's own error. `request` has one item, or is the
// error of reading it. The CPU computes the hash, since the caller judges a miner by it and nothing rechecks it.
scheduler::Handle SubmitOne(const Context& context, const absl::StatusOr<v1::HashRequest>& request,
                            scheduler::JobOptions options, const Done<std::string>& done);

absl::StatusOr<v1::ReleaseKeyResponse> ReleaseKey(const Context& context, const v1::ReleaseKeyRequest& request);

// A checked HashNonces request. It points into the request, which must outlive it.
class NonceJob {
 public:
  static absl::StatusOr<NonceJob> Start(const Context& context, const v1::HashNoncesRequest& request,
                                        scheduler::JobOptions options);

  scheduler::NonceStream& stream() const { return *stream_; }
  v1::HashNoncesResponse Report(const scheduler::NonceChunk& chunk) const;

 private:
  scheduler::NonceRange range_;
  bool with_commitments_ = false;
  std::shared_ptr<scheduler::NonceStream> stream_;
};

}  // namespace rxhash::server
