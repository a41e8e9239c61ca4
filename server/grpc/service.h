// The handlers of rxhash.v1.RxHashService.
#pragma once

#include <memory>

namespace grpc {
class ServerBuilder;
}

namespace rxhash::server {

struct Context;

// The result must outlive the server that `builder` makes, and `context` the result.
std::shared_ptr<void> RegisterApi(Context& context, grpc::ServerBuilder& builder);

}  // namespace rxhash::server
