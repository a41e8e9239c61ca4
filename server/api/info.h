// The server's state as the proto's messages.
#pragma once

#include "rxhash/v1/rxhash.pb.h"
#include "server/api/context.h"

namespace rxhash::server {

inline v1::Mode ModeMessage(Mode mode) { return mode == Mode::kFast ? v1::MODE_FAST : v1::MODE_LIGHT; }

void FillKey(const keys::KeyInfo& key, v1::Key& message);

v1::GetServerInfoResponse ServerInfo(const Context& context);

}  // namespace rxhash::server
