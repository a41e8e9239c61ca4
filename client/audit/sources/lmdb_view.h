// Reading an LMDB file that another program may be writing, and that may be damaged.
//
// LMDB's own library cannot do this. It trusts every page, so a damaged one ends the process or hides entries, and
// monerod's copy has a lock format of its own. This reader copies each page that it needs and checks every offset in
// it. It knows the format that 64-bit little-endian machines write.
#pragma once

#include <array>
#include <filesystem>
#include <functional>
#include <optional>
#include <unordered_map>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/crypto/bytes.h"

namespace rxhash::audit {

// A read-only view of a database's last commit. It needs only read permission, and leaves the lock file alone.
//
// The price is that a writer does not know of us, and may reuse the pages that we read. So nothing that was read
// counts, not even an error, unless StillCurrent says so afterwards. Damage fails a call with DataLoss, and does not
// affect later calls. One thread at a time may use it.
class LmdbView {
 public:
  using Bytes = std::vector<uint8_t>;

  // A B-tree, as the file describes it.
  struct Tree {
    uint32_t record_bytes;  // The size of each entry, in a tree of duplicates.
    uint16_t flags;
    uint16_t depth;
    uint64_t page_counts[3];
    uint64_t entry_count;
    uint64_t root_page;
  };

  struct Table {
    Tree tree{};
    Bytes inline_records;  // A few duplicates are stored here, and have no pages.
  };

  struct Entry {
    uint64_t key;
    Bytes value;
  };

  // `file` is a data.mdb.
  explicit LmdbView(std::filesystem::path file) : file_(std::move(file)) {}
  LmdbView(const LmdbView&) = delete;
  LmdbView& operator=(const LmdbView&) = delete;
  ~LmdbView();

  absl::Status Open();

  absl::StatusOr<Table> OpenTable(std::string_view name);

  // The values of a table that has one key with many values of one size. Each value's first 8 bytes serve as its key.
  absl::StatusOr<Table> OpenDuplicates(std::string_view name);

  // For a small table whose keys are text.
  absl::StatusOr<Bytes> FindByName(const Table& table, std::string_view name);

  // For a table whose keys are 64-bit numbers.
  absl::StatusOr<Bytes> Find(const Table& table, uint64_t key);
  absl::StatusOr<Entry> Last(const Table& table);

  // Fails if the file ends before a page that is in use, in any table.
  absl::Status CheckSize();

  // Fails if damage to the file's header has turned it back to an earlier commit, which would look sound in itself.
  // This reads the whole list of free pages.
  absl::Status CheckCommit();

  // Whether no writer has committed since Open.
  bool StillCurrent() const;

 private:
  // Each of the first two pages has one, and commits overwrite them in turn.
  struct Commit {
    uint32_t magic;
    uint32_t format_version;
    uint64_t map_address;
    uint64_t map_bytes;
    Tree free_pages;  // Lists of page numbers, by the commit that freed them. Its record_bytes is the page size.
    Tree tables;
    uint64_t last_page;
    uint64_t id;
  };
  using Commits = std::array<Commit, 2>;
  class Page;
  struct Node;

  absl::StatusOr<Bytes> ReadAt(uint64_t offset, uint64_t count) const;
  absl::StatusOr<Commits> ReadCommits() const;
  absl::StatusOr<Page> ReadPage(uint64_t number);
  absl::StatusOr<Bytes> ValueOf(const Node& node) const;
  absl::StatusOr<Entry> LastUpTo(const Table& table, uint64_t key);
  absl::Status ForEachNode(const Tree& tree, const std::function<absl::Status(const Node&)>& visit);
  absl::Status ForEachFreePage(const std::function<void(uint64_t)>& visit);

  const std::filesystem::path file_;
  int descriptor_ = -1;
  uint64_t file_bytes_ = 0;
  uint64_t page_bytes_ = 0;
  std::optional<Commits> commits_;  // The last commit comes first.
  std::unordered_map<uint64_t, Bytes> pages_;
};

}  // namespace rxhash::audit
