// Between the engine's types and the API's messages.
#pragma once

#include "rxhash/v1/rxhash.pb.h"
#include "server/api/context.h"

namespace rxhash::server {

// Sets the mode, the device and the priority of `options`. Fails for a value that this server does not know.
absl::Status ApplyRouting(const v1::Routing& routing, scheduler::JobOptions& options);

void FillExecution(const scheduler::Execution& execution, v1::Execution& message);
void FillKey(const keys::KeyInfo& key, v1::Key& message);
v1::GetServerInfoResponse ServerInfo(const Context& context);

}  // namespace rxhash::server
