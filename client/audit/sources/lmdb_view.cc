#include "client/audit/sources/lmdb_view.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <set>

#include "absl/strings/str_cat.h"
#include "engine/system/status.h"

namespace rxhash::audit {

// A page is this header, the 16-bit offsets of its nodes in order of key, free space, and the nodes.
struct PageHeader {
  uint64_t number;
  uint16_t record_bytes;
  uint16_t flags;
  uint16_t offsets_end;
  uint16_t nodes_start;
};
constexpr uint16_t kBranchPage = 0x01;
constexpr uint16_t kLeafPage = 0x02;
constexpr uint16_t kPackedPage = 0x20;  // A leaf of duplicates, which follow the header without offsets or nodes.

// A node is this header, a key and, in a leaf, a value.
struct NodeHeader {
  uint32_t value_bytes;  // In a branch, this and the flags are the number of the child page.
  uint16_t flags;
  uint16_t key_bytes;
};
constexpr uint16_t kValueOnOwnPages = 0x01;  // The node has only the first one's number.
constexpr uint16_t kValueIsTree = 0x02;
constexpr uint16_t kValueIsDuplicates = 0x04;  // They are a tree, or else a small packed page.

namespace {

constexpr uint32_t kLmdbMagic = 0xbeefc0de;
constexpr uint64_t kSmallestPageBytes = 512;
constexpr uint64_t kLargestPageBytes = uint64_t{64} << 10;
constexpr uint16_t kDeepestTree = 32;

// No entry that we need comes near it. A damaged page may state any size.
constexpr uint64_t kMaxEntryBytes = uint64_t{16} << 20;

absl::Status Damaged(absl::string_view what) { return absl::DataLossError(absl::StrCat(what, " is damaged")); }

absl::StatusOr<ByteSpan> PartOf(ByteSpan bytes, uint64_t offset, uint64_t count) {
  if (offset > bytes.size() || count > bytes.size() - offset) return Damaged("an entry");
  return bytes.subspan(offset, count);
}

template <typename T>
absl::StatusOr<T> FieldAt(ByteSpan bytes, uint64_t offset = 0) {
  RXHASH_ASSIGN_OR_RETURN(const ByteSpan field, PartOf(bytes, offset, sizeof(T)));
  return LoadBytes<T>(field.data());
}

// The last index below `count` whose key is at most `wanted`, or else 0. It never asks for the key at index 0, which a
// branch leaves out.
template <typename KeyAt>
absl::StatusOr<size_t> LastIndexUpTo(size_t count, uint64_t wanted, const KeyAt& key_at) {
  size_t low = 0;
  for (size_t end = count; end - low > 1;) {
    const size_t middle = (low + end) / 2;
    RXHASH_ASSIGN_OR_RETURN(const uint64_t key, key_at(middle));
    (key <= wanted ? low : end) = middle;
  }
  return low;
}

absl::StatusOr<LmdbView::Entry> LastRecordUpTo(ByteSpan records, size_t record_bytes, uint64_t wanted) {
  if (record_bytes < sizeof(uint64_t) || records.size() < record_bytes) return Damaged("a list of records");
  const auto key_at = [&](size_t index) { return FieldAt<uint64_t>(records, index * record_bytes); };
  RXHASH_ASSIGN_OR_RETURN(const size_t index, LastIndexUpTo(records.size() / record_bytes, wanted, key_at));
  const ByteSpan record = records.subspan(index * record_bytes, record_bytes);
  return LmdbView::Entry{LoadBytes<uint64_t>(record.data()), {record.begin(), record.end()}};
}

}  // namespace

struct LmdbView::Node {
  NodeHeader header;
  ByteSpan key;
  ByteSpan rest;  // Of its page, after the key.

  uint64_t child_page() const { return header.value_bytes | uint64_t{header.flags} << 32; }
};

// A branch or a leaf, with at least one entry. It points into bytes that must outlive it.
class LmdbView::Page {
 public:
  static absl::StatusOr<Page> Parse(ByteSpan bytes) {
    RXHASH_ASSIGN_OR_RETURN(const PageHeader header, FieldAt<PageHeader>(bytes));
    const Page page(bytes, header);
    if (page.is_branch() == ((header.flags & kLeafPage) != 0) || header.offsets_end < sizeof(PageHeader) + 2) {
      return Damaged("a page");
    }
    return page;
  }

  const PageHeader& header() const { return header_; }
  bool is_branch() const { return (header_.flags & kBranchPage) != 0; }
  bool is_packed() const { return (header_.flags & kPackedPage) != 0; }
  size_t size() const { return (header_.offsets_end - sizeof(PageHeader)) / sizeof(uint16_t); }

  absl::StatusOr<ByteSpan> Records(size_t record_bytes) const {
    return PartOf(bytes_, sizeof(PageHeader), size() * record_bytes);
  }

  absl::StatusOr<Node> NodeAt(size_t index) const {
    RXHASH_ASSIGN_OR_RETURN(const size_t offset,
                            FieldAt<uint16_t>(bytes_, sizeof(PageHeader) + index * sizeof(uint16_t)));
    RXHASH_ASSIGN_OR_RETURN(const NodeHeader header, FieldAt<NodeHeader>(bytes_, offset));
    RXHASH_ASSIGN_OR_RETURN(const ByteSpan key, PartOf(bytes_, offset + sizeof(header), header.key_bytes));
    return Node{header, key, bytes_.subspan(offset + sizeof(header) + key.size())};
  }

  absl::StatusOr<Node> LastNodeUpTo(uint64_t wanted) const {
    const auto key_at = [this](size_t index) -> absl::StatusOr<uint64_t> {
      RXHASH_ASSIGN_OR_RETURN(const Node node, NodeAt(index));
      return FieldAt<uint64_t>(node.key);
    };
    RXHASH_ASSIGN_OR_RETURN(const size_t index, LastIndexUpTo(size(), wanted, key_at));
    return NodeAt(index);
  }

 private:
  Page(ByteSpan bytes, const PageHeader& header) : bytes_(bytes), header_(header) {}

  ByteSpan bytes_;
  PageHeader header_;
};

LmdbView::~LmdbView() {
  if (descriptor_ >= 0) close(descriptor_);
}

absl::Status LmdbView::Open() {
  descriptor_ = open(file_.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor_ < 0) return absl::PermissionDeniedError(std::strerror(errno));
  // A table's pages are spread over the whole file, so reading ahead would read it all.
  posix_fadvise(descriptor_, 0, 0, POSIX_FADV_RANDOM);
  RXHASH_ASSIGN_OR_RETURN(commits_, ReadCommits());
  page_bytes_ = commits_->front().free_pages.record_bytes;
  // After the commits, since a writer adds a commit's pages first.
  struct stat facts = {};
  if (fstat(descriptor_, &facts) != 0) return absl::DataLossError(std::strerror(errno));
  file_bytes_ = facts.st_size;
  return absl::OkStatus();
}

absl::StatusOr<LmdbView::Bytes> LmdbView::ReadAt(uint64_t offset, uint64_t count) const {
  Bytes bytes(count);
  const ssize_t got = pread(descriptor_, bytes.data(), count, static_cast<off_t>(offset));
  if (got < 0) return absl::DataLossError(absl::StrCat("at offset ", offset, ": ", std::strerror(errno)));
  if (static_cast<uint64_t>(got) < count) {
    return absl::DataLossError("a page lies past the end: the file is cut short or damaged");
  }
  return bytes;
}

absl::StatusOr<LmdbView::Commits> LmdbView::ReadCommits() const {
  static_assert(sizeof(Tree) == 48 && sizeof(Commit) == 136);
  Commits commits{};
  uint64_t page_bytes = 0;
  for (Commit& commit : commits) {
    RXHASH_ASSIGN_OR_RETURN(const Bytes bytes, ReadAt(page_bytes + sizeof(PageHeader), sizeof(Commit)));
    commit = LoadBytes<Commit>(bytes.data());
    page_bytes = commits.front().free_pages.record_bytes;
    if (commit.magic != kLmdbMagic || commit.format_version != 1 || commit.free_pages.record_bytes != page_bytes ||
        !std::has_single_bit(page_bytes) || page_bytes < kSmallestPageBytes || page_bytes > kLargestPageBytes) {
      return absl::DataLossError("its header is damaged, or it is not an LMDB file");
    }
  }
  if (commits[0].id < commits[1].id) std::swap(commits[0], commits[1]);
  return commits;
}

absl::StatusOr<LmdbView::Page> LmdbView::ReadPage(uint64_t number) {
  auto known = pages_.find(number);
  if (known == pages_.end()) {
    RXHASH_ASSIGN_OR_RETURN(Bytes bytes, ReadAt(number * page_bytes_, page_bytes_));
    known = pages_.emplace(number, std::move(bytes)).first;
  }
  auto page = Page::Parse(known->second);
  if (!page.ok() || page->header().number != number) return Damaged(absl::StrCat("page ", number));
  return page;
}

absl::StatusOr<LmdbView::Bytes> LmdbView::ValueOf(const Node& node) const {
  if (node.header.value_bytes > kMaxEntryBytes) return Damaged("an entry's size");
  if ((node.header.flags & kValueOnOwnPages) == 0) {
    RXHASH_ASSIGN_OR_RETURN(const ByteSpan value, PartOf(node.rest, 0, node.header.value_bytes));
    return Bytes(value.begin(), value.end());
  }
  RXHASH_ASSIGN_OR_RETURN(const uint64_t number, FieldAt<uint64_t>(node.rest));
  RXHASH_ASSIGN_OR_RETURN(Bytes bytes, ReadAt(number * page_bytes_, sizeof(PageHeader) + node.header.value_bytes));
  if (LoadBytes<PageHeader>(bytes.data()).number != number) return Damaged(absl::StrCat("page ", number));
  bytes.erase(bytes.begin(), bytes.begin() + sizeof(PageHeader));
  return bytes;
}

// Gives a later entry if the leaf where `key` belongs has none up to it.
absl::StatusOr<LmdbView::Entry> LmdbView::LastUpTo(const Table& table, uint64_t key) {
  const Tree& tree = table.tree;
  if (!table.inline_records.empty()) return LastRecordUpTo(table.inline_records, tree.record_bytes, key);
  if (tree.depth == 0) return absl::DataLossError("the table is empty");
  uint64_t number = tree.root_page;
  for (int level = 0; level < kDeepestTree; ++level) {
    RXHASH_ASSIGN_OR_RETURN(const Page page, ReadPage(number));
    if (page.is_packed()) {
      RXHASH_ASSIGN_OR_RETURN(const ByteSpan records, page.Records(tree.record_bytes));
      return LastRecordUpTo(records, tree.record_bytes, key);
    }
    RXHASH_ASSIGN_OR_RETURN(const Node node, page.LastNodeUpTo(key));
    if (!page.is_branch()) {
      RXHASH_ASSIGN_OR_RETURN(const uint64_t found, FieldAt<uint64_t>(node.key));
      RXHASH_ASSIGN_OR_RETURN(Bytes value, ValueOf(node));
      return Entry{found, std::move(value)};
    }
    number = node.child_page();
  }
  return Damaged(absl::StrCat("page ", number));
}

absl::StatusOr<LmdbView::Bytes> LmdbView::Find(const Table& table, uint64_t key) {
  RXHASH_ASSIGN_OR_RETURN(Entry entry, LastUpTo(table, key));
  if (entry.key != key) return absl::DataLossError("it is missing");
  return std::move(entry.value);
}

absl::StatusOr<LmdbView::Entry> LmdbView::Last(const Table& table) { return LastUpTo(table, UINT64_MAX); }

// Visits the leaves' nodes, in no order.
absl::Status LmdbView::ForEachNode(const Tree& tree, const std::function<absl::Status(const Node&)>& visit) {
  if (tree.depth == 0) return absl::OkStatus();
  std::set<uint64_t> seen;
  for (std::vector<uint64_t> waiting = {tree.root_page}; !waiting.empty();) {
    const uint64_t number = waiting.back();
    waiting.pop_back();
    if (!seen.insert(number).second) return Damaged(absl::StrCat("a link to page ", number));
    RXHASH_ASSIGN_OR_RETURN(const Page page, ReadPage(number));
    for (size_t index = 0; index < page.size(); ++index) {
      RXHASH_ASSIGN_OR_RETURN(const Node node, page.NodeAt(index));
      if (page.is_branch()) {
        waiting.push_back(node.child_page());
      } else {
        RXHASH_RETURN_IF_ERROR(visit(node));
      }
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<LmdbView::Bytes> LmdbView::FindByName(const Table& table, std::string_view name) {
  absl::StatusOr<Bytes> value = absl::DataLossError("it is missing");
  absl::Status walk = ForEachNode(table.tree, [&](const Node& node) {
    if (AsText(node.key) == name) value = ValueOf(node);
    return absl::OkStatus();
  });
  if (!value.ok() && !walk.ok()) return walk;
  return value;
}

absl::StatusOr<LmdbView::Table> LmdbView::OpenTable(std::string_view name) {
  const auto value = FindByName({commits_->front().tables}, name);
  const absl::StatusOr<Tree> tree = value.ok() ? FieldAt<Tree>(*value) : value.status();
  if (tree.ok()) return Table{*tree};
  return absl::DataLossError(absl::StrCat("its table ", std::string(name), ": ", tree.status().message()));
}

absl::StatusOr<LmdbView::Table> LmdbView::OpenDuplicates(std::string_view name) {
  RXHASH_ASSIGN_OR_RETURN(const Table outer, OpenTable(name));
  RXHASH_ASSIGN_OR_RETURN(const Page leaf, ReadPage(outer.tree.root_page));
  RXHASH_ASSIGN_OR_RETURN(const Node node, leaf.NodeAt(0));
  RXHASH_ASSIGN_OR_RETURN(const Bytes value, ValueOf(node));
  if ((node.header.flags & kValueIsDuplicates) == 0) {
    return Table{{.record_bytes = node.header.value_bytes, .entry_count = 1}, value};
  }
  if ((node.header.flags & kValueIsTree) != 0) {
    RXHASH_ASSIGN_OR_RETURN(const Tree tree, FieldAt<Tree>(value));
    return Table{tree};
  }
  RXHASH_ASSIGN_OR_RETURN(const Page page, Page::Parse(value));
  RXHASH_ASSIGN_OR_RETURN(const ByteSpan records, page.Records(page.header().record_bytes));
  return Table{{.record_bytes = page.header().record_bytes, .entry_count = page.size()},
               {records.begin(), records.end()}};
}

// A list is a count and that many page numbers.
absl::Status LmdbView::ForEachFreePage(const std::function<void(uint64_t)>& visit) {
  return ForEachNode(commits_->front().free_pages, [&](const Node& node) -> absl::Status {
    RXHASH_ASSIGN_OR_RETURN(const Bytes list, ValueOf(node));
    RXHASH_ASSIGN_OR_RETURN(const uint64_t count, FieldAt<uint64_t>(list));
    for (uint64_t index = 1; index <= count; ++index) {
      RXHASH_ASSIGN_OR_RETURN(const uint64_t number, FieldAt<uint64_t>(list, index * sizeof(uint64_t)));
      visit(number);
    }
    return absl::OkStatus();
  });
}

absl::Status LmdbView::CheckSize() {
  const uint64_t present = file_bytes_ / page_bytes_;
  const uint64_t last = commits_->front().last_page;
  if (last < present) return absl::OkStatus();
  // LMDB does not write a page that one commit both takes and frees, so a sound file may lack free pages at its end.
  uint64_t absent_and_free = 0;
  const absl::Status walk = ForEachFreePage([&](uint64_t number) { absent_and_free += number >= present ? 1 : 0; });
  if (walk.ok() && absent_and_free > last - present && file_bytes_ % page_bytes_ == 0) return absl::OkStatus();
  return absl::DataLossError(
      absl::StrCat("the file is cut short: it has ", present, " whole pages, and its header names page ", last));
}

// The header has no checksum, but the lists of free pages bear witness. Damage to those lists alone hides no entry, so
// it is no error here.
absl::Status LmdbView::CheckCommit() {
  const auto& [last, earlier] = *commits_;
  // A commit files the pages that it frees under its own id. So this finds two commits whose order was swapped.
  const auto has_true_id = [this](const Commit& commit, uint64_t id) {
    const auto newest_list = Last({commit.free_pages});
    return newest_list.ok() && newest_list->key == id;
  };
  bool is_stale = has_true_id(earlier, last.id + 1) || has_true_id(last, earlier.id - 1);
  // And this finds a link to the tables as they once were.
  ForEachFreePage([&is_stale, root = last.tables.root_page](uint64_t number) {
    is_stale = is_stale || number == root;
  }).IgnoreError();
  return is_stale ? absl::DataLossError("its header is damaged, and leads to an earlier commit") : absl::OkStatus();
}

// A writer reuses no page of the last commit, nor of the one before it.
bool LmdbView::StillCurrent() const {
  if (!commits_) return true;
  const auto now = ReadCommits();
  return now.ok() && std::ranges::equal(BytesOf(*now), BytesOf(*commits_));
}

}  // namespace rxhash::audit
