// The file that --state names: a ledger as JSON, with a version and a checksum.
#pragma once

#include <filesystem>

#include "client/audit/ledger.h"

namespace rxhash::audit {

std::string FormatState(const Ledger& ledger);
absl::StatusOr<Ledger> ParseState(std::string_view text);

// Absent if the file does not exist or is empty.
absl::StatusOr<std::optional<Ledger>> LoadState(const std::filesystem::path& file);

// Writes FILE.new and renames it, so the file holds the old state or the new one whenever the program or machine stops.
absl::Status SaveState(const std::filesystem::path& file, const Ledger& ledger);

}  // namespace rxhash::audit
