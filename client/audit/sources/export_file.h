// The blocks in a blockchain.raw, which monero-blockchain-export writes.
#pragma once

#include <filesystem>

#include "client/audit/sources/source.h"

namespace rxhash::audit {

// Fails if the file's header is wrong. A record that is cut or damaged fails the read that reaches it, with its offset.
absl::StatusOr<std::unique_ptr<Source>> OpenExport(const std::filesystem::path& file);

}  // namespace rxhash::audit
