// The blocks of a running monerod, through its RPC port. A restricted port will do. The source asks for a thousand
// blocks a call, on several connections at once. connection.h makes and repeats the calls, and replies.h and
// portable_storage.h read the answers, which may be hostile. keys.h asks the same node for the keys of its miners.
#pragma once

#include "client/audit/node/connection.h"

namespace rxhash::audit {

// Fails if the URL or the login is malformed. Stopping `calls`, which must outlive the source, ends every read.
absl::StatusOr<std::unique_ptr<Source>> OpenNode(const NodeOptions& options, client::CallGroup& calls,
                                                 const Notify& notify);

}  // namespace rxhash::audit
