// The blocks in monerod's database, whether it is pruned or not and whether the node is running or not.
#pragma once

#include <filesystem>

#include "client/audit/sources/source.h"
#include "engine/monero/network.h"

namespace rxhash::audit {

// `folder` is what monerod's --data-dir was, or any path below it down to data.mdb. One folder can hold the databases
// of several networks. `network` picks one. For a chain of another network it is null, and picks mainnet's place.
absl::StatusOr<std::unique_ptr<Source>> OpenDataFolder(const std::filesystem::path& folder,
                                                       const monero::Network* network);

}  // namespace rxhash::audit
