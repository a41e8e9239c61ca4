// The blocks of a running monerod, through its RPC port. A restricted port will do.
#pragma once

#include "client/audit/node_connection.h"

namespace rxhash::audit {

// Fails if the URL or the login is malformed. Stopping `calls`, which must outlive the source, ends every read.
absl::StatusOr<std::unique_ptr<Source>> OpenNode(const NodeOptions& options, client::CallGroup& calls,
                                                 const Notify& notify);

}  // namespace rxhash::audit
