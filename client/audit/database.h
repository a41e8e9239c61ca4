// Reading an LMDB file that another program may be writing, and that may be damaged.
#pragma once

#include <lmdb.h>

#include <filesystem>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/crypto/bytes.h"

namespace rxhash::audit {

// One read-only view of a database. It needs only read permission, and leaves the lock file alone: monerod's LMDB has
// another lock format, and would not start while we held ours.
//
// The price is that a writer does not know of us, and may reuse the pages that we read. So nothing that was read
// counts, not even an error, unless StillCurrent says so afterwards. LMDB trusts its pages, and on a bad one may fault
// or assert. Here that is an error like any other. One thread at a time may use it.
class Snapshot {
 public:
  struct Entry {
    std::vector<uint8_t> key;
    std::vector<uint8_t> value;
  };

  // A place in one table. Lives as long as its snapshot. Each call fails with NotFound if there is no such entry.
  class Cursor {
   public:
    explicit Cursor(MDB_cursor* cursor) : cursor_(cursor) {}

    // As mdb_cursor_get. The entry is a copy, which the next call overwrites.
    absl::Status Move(MDB_cursor_op operation, ByteSpan key = {}, ByteSpan value = {});
    const Entry& entry() const { return entry_; }

   private:
    MDB_cursor* cursor_;
    Entry entry_;
  };

  // `file` is a data.mdb.
  explicit Snapshot(std::filesystem::path file) : file_(std::move(file)) {}
  Snapshot(const Snapshot&) = delete;
  Snapshot& operator=(const Snapshot&) = delete;
  ~Snapshot();

  absl::Status Open();

  // LMDB does not store comparators, so a table whose duplicates have their own order must be given it.
  absl::StatusOr<Cursor> OpenTable(const char* name, MDB_cmp_func* compare_duplicates = nullptr);

  // Whether no writer has committed since Open.
  bool StillCurrent() const;

 private:
  size_t LastCommit() const;

  const std::filesystem::path file_;
  MDB_env* environment_ = nullptr;
  MDB_txn* transaction_ = nullptr;
  std::vector<MDB_cursor*> cursors_;
  std::optional<size_t> commit_at_open_;
};

}  // namespace rxhash::audit
