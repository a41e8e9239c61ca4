// The VerifyStream call.
#pragma once

#include <grpcpp/support/server_callback.h>

#include "server/grpc/call.h"

namespace rxhash::server {

using RawBidiReactor = grpc::ServerBidiReactor<grpc::ByteBuffer, grpc::ByteBuffer>;

// The reactor frees itself.
RawBidiReactor* StartVerifyStream(Context& context, grpc::CallbackServerContext& rpc);

}  // namespace rxhash::server
