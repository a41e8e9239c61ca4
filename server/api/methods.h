// The methods of rxhash.proto, as translations between its messages and the request core.
#pragma once

#include "rxhash/v1/rxhash.pb.h"
#include "server/api/call.h"

namespace rxhash::server {

// Each keeps no reference to the request. If it returns an error, `done` is not called: see OrAnswer.
using Started = absl::StatusOr<scheduler::Handle>;
Started Serve(const Call& call, const v1::HashRequest& request, const Done<v1::HashResponse>& done);
Started Serve(const Call& call, const v1::VerifyRequest& request, const Done<v1::VerifyResponse>& done);
Started Serve(const Call& call, const v1::PrepareKeyRequest& request, const Done<v1::PrepareKeyResponse>& done);
Started Serve(const Call& call, const v1::ReleaseKeyRequest& request, const Done<v1::ReleaseKeyResponse>& done);
Started Serve(const Call& call, const v1::ListKeysRequest& request, const Done<v1::ListKeysResponse>& done);
Started Serve(const Call& call, const v1::GetServerInfoRequest& request, const Done<v1::GetServerInfoResponse>& done);

// HashNonces: its start, and the response for each chunk.
absl::StatusOr<service::NonceSearch> StartSearch(const Call& call, const v1::HashNoncesRequest& request);
v1::HashNoncesResponse ReportChunk(service::NonceSearch& search, const scheduler::NonceChunk& chunk);

// The call's options with the request's routing. Fails for a value that this server does not know.
absl::StatusOr<scheduler::JobOptions> Routed(const Call& call, const v1::Routing& routing);

v1::Error ErrorMessage(const absl::Status& failure);

}  // namespace rxhash::server
