// The file that --state names: a ledger as JSON, with a version and a checksum.
#pragma once

#include <filesystem>
#include <memory>

#include "client/audit/checks/ledger.h"

namespace rxhash::audit {

std::string FormatState(const Ledger& ledger);
absl::StatusOr<Ledger> ParseState(std::string_view text);

// A state file that one audit has to itself. While this lives it holds a lock on FILE.lock, which ends with the
// process.
class StateFile {
 public:
  // Fails with FailedPrecondition if another audit is using the file.
  static absl::StatusOr<std::unique_ptr<StateFile>> Open(const std::filesystem::path& file);
  StateFile(const StateFile&) = delete;
  StateFile& operator=(const StateFile&) = delete;
  ~StateFile();

  // Absent if the file does not exist or is empty.
  absl::StatusOr<std::optional<Ledger>> Load() const;

  // The file holds the old state or the new one, whenever the program or the machine stops.
  absl::Status Save(const Ledger& ledger) const;

 private:
  StateFile(std::filesystem::path file, int lock) : file_(std::move(file)), lock_(lock) {}

  const std::filesystem::path file_;
  const int lock_;
};

}  // namespace rxhash::audit
