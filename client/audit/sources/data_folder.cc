#include "client/audit/sources/data_folder.h"

#include "absl/strings/str_join.h"
#include "client/audit/sources/lmdb_view.h"
#include "engine/system/status.h"

namespace rxhash::audit {
namespace {

namespace fs = std::filesystem;

constexpr uint32_t kSchemaVersion = 5;

// Each read takes a new view, so that memory does not grow with the chain, and a read is short enough to fit
// between two commits of a running node.
constexpr uint64_t kBlocksPerView = 1024;
constexpr int kViewAttempts = 50;

// A record of the table block_info. All are duplicates of the key 0, in order of height.
struct BlockInfo {
  uint64_t height;
  uint64_t timestamp;
  uint64_t coins;
  uint64_t weight;
  monero::Difficulty cumulative_difficulty;
  Hash256 id;
  uint64_t ringct_outputs;
  uint64_t long_term_weight;
};
static_assert(sizeof(BlockInfo) == 96);

template <typename T>
std::optional<T> As(const std::vector<uint8_t>& bytes) {
  return bytes.size() == sizeof(T) ? std::optional(LoadBytes<T>(bytes.data())) : std::nullopt;
}

absl::Status CheckSchema(LmdbView& view) {
  constexpr char kName[] = "version";  // The key includes the final NUL.
  const auto properties = view.OpenTable("properties");
  const auto value = properties.ok() ? view.FindByName(*properties, {kName, sizeof(kName)}) : properties.status();
  if (!value.ok()) {
    return absl::DataLossError(absl::StrCat("it is damaged or is not monerod's: ", value.status().message()));
  }
  const uint32_t version = As<uint32_t>(*value).value_or(0);
  if (version == kSchemaVersion) return absl::OkStatus();
  return absl::UnimplementedError(absl::StrCat("it has schema version ", version, ", and only version ", kSchemaVersion,
                                               " can be read; use --node"));
}

// As the file states it. Only a read past it finds out whether that is so.
absl::StatusOr<uint64_t> ReadTipHeight(LmdbView& view) {
  RXHASH_ASSIGN_OR_RETURN(const LmdbView::Table blocks, view.OpenTable("blocks"));
  if (blocks.tree.entry_count == 0) return absl::DataLossError("it has no blocks");
  return blocks.tree.entry_count - 1;
}

// Fails unless all that the file knows of the chain's length agrees, since damage could hide the last blocks.
absl::Status CheckTheLength(LmdbView& view, const LmdbView::Table& blocks) {
  RXHASH_RETURN_IF_ERROR(view.CheckSize());
  const uint64_t count = blocks.tree.entry_count;
  const auto last = view.Last(blocks);
  if (!last.ok()) return absl::DataLossError(absl::StrCat("its last block cannot be read: ", last.status().message()));
  if (last->key + 1 != count) {
    return absl::DataLossError(
        absl::StrCat("it is damaged: it counts ", count, " blocks, and the last one has height ", last->key));
  }
  // If this table is the shorter one, the blocks without a record are misreported.
  const auto records = view.OpenDuplicates("block_info");
  if (!records.ok() || records->tree.entry_count <= count) return absl::OkStatus();
  return absl::DataLossError(
      absl::StrCat("it is damaged: it has ", count, " blocks, and records of ", records->tree.entry_count));
}

// Damage to block_info costs only the claims.
Claim ReadClaim(LmdbView& view, const absl::StatusOr<LmdbView::Table>& records, uint64_t height) {
  const auto record = records.ok() ? view.Find(*records, height) : records.status();
  const auto info = record.ok() ? As<BlockInfo>(*record) : std::nullopt;
  if (!info) return {.unreadable = true};
  return {.id = info->id, .timestamp = info->timestamp, .cumulative_difficulty = info->cumulative_difficulty};
}

struct StoredBlock {
  std::vector<uint8_t> blob;
  Claim claim;
};

// Damage stops only a read that reaches it.
absl::StatusOr<std::vector<StoredBlock>> ReadStoredBlocks(LmdbView& view, uint64_t first, uint64_t max_count) {
  RXHASH_ASSIGN_OR_RETURN(const LmdbView::Table blocks, view.OpenTable("blocks"));
  const auto records = view.OpenDuplicates("block_info");
  auto parent_cumulative =
      first == 0 ? monero::Difficulty() : ReadClaim(view, records, first - 1).cumulative_difficulty;

  std::vector<StoredBlock> stored;
  absl::Status failure;
  for (uint64_t height = first; stored.size() < max_count; ++height) {
    auto blob = view.Find(blocks, height);
    failure = blob.status();
    if (!failure.ok()) break;
    Claim claim = ReadClaim(view, records, height);
    DeriveDifficulty(claim, std::exchange(parent_cumulative, claim.cumulative_difficulty));
    stored.push_back({*std::move(blob), claim});
  }
  if (!stored.empty()) return stored;
  if (first < blocks.tree.entry_count) {
    return absl::DataLossError(absl::StrCat("it is damaged at block ", first, ": ", failure.message()));
  }
  RXHASH_RETURN_IF_ERROR(CheckTheLength(view, blocks));
  return absl::OutOfRangeError(absl::StrCat("its last block is ", blocks.tree.entry_count - 1));
}

class DataFolder final : public Source {
 public:
  explicit DataFolder(fs::path file) : file_(std::move(file)) {}

  std::string name() const override { return "database " + file_.string(); }

  absl::StatusOr<uint64_t> TipHeight() override {
    return FromOneCommit<uint64_t>([](LmdbView& view, int /*attempt*/) { return ReadTipHeight(view); });
  }

  absl::StatusOr<std::vector<SourceBlock>> Read(uint64_t first, uint64_t max_count, Claims /*claims*/) override {
    const auto read_stored = [&](LmdbView& view, int attempt) -> absl::StatusOr<std::vector<StoredBlock>> {
      auto read = ReadStoredBlocks(view, first, std::clamp<uint64_t>(kBlocksPerView >> attempt, 1, max_count));
      // Once is enough for this slow check. A commit that comes after it has a new header.
      if (absl::IsOutOfRange(read.status()) && !std::exchange(commit_was_checked_, true)) {
        RXHASH_RETURN_IF_ERROR(view.CheckCommit());
      }
      return read;
    };
    RXHASH_ASSIGN_OR_RETURN(const auto stored, FromOneCommit<std::vector<StoredBlock>>(read_stored));
    std::vector<SourceBlock> blocks;
    blocks.reserve(stored.size());
    for (const auto& [blob, claim] : stored) blocks.push_back({monero::ParseBlock(blob), claim});
    return blocks;
  }

 private:
  // Repeats `read` until no commit has come in between.
  template <typename T>
  absl::StatusOr<T> FromOneCommit(const std::function<absl::StatusOr<T>(LmdbView&, int attempt)>& read) const {
    for (int attempt = 0; attempt < kViewAttempts; ++attempt) {
      LmdbView view(file_);
      absl::Status status = view.Open();
      if (status.ok()) status = CheckSchema(view);
      absl::StatusOr<T> result = status.ok() ? read(view, attempt) : status;
      if (!view.StillCurrent()) continue;
      if (result.ok()) return result;
      return absl::Status(result.status().code(), absl::StrCat(name(), ": ", result.status().message()));
    }
    return absl::AbortedError(name() + ": the node writes to it too often for it to be read; use --node");
  }

  const fs::path file_;
  bool commit_was_checked_ = false;
};

absl::StatusOr<fs::path> FindDatabase(const fs::path& folder, const monero::Network* network) {
  constexpr std::pair<std::string_view, const char*> kPlaces[] = {{"mainnet", "lmdb/data.mdb"},
                                                                  {"testnet", "testnet/lmdb/data.mdb"},
                                                                  {"stagenet", "stagenet/lmdb/data.mdb"},
                                                                  {"regtest", "fake/lmdb/data.mdb"},
                                                                  {"", "data.mdb"}};
  std::error_code error;
  if (fs::is_regular_file(folder, error)) return folder;
  std::vector<std::string> found;
  for (const auto& [name, place] : kPlaces) {
    if (fs::exists(folder / place, error)) found.push_back(folder / place);
    if (error) return absl::PermissionDeniedError("cannot read " + (folder / place).string() + ": " + error.message());
    const bool wanted = name == (network == nullptr ? "mainnet" : network->name);
    if (wanted && !found.empty() && found.back() == folder / place) return found.back();
  }
  if (found.size() == 1) return found.front();
  if (found.empty()) {
    return absl::NotFoundError(folder.string() + " holds no lmdb/data.mdb; give what monerod's --data-dir was");
  }
  return absl::InvalidArgumentError("choose with --network among " + absl::StrJoin(found, " and "));
}

}  // namespace

absl::StatusOr<std::unique_ptr<Source>> OpenDataFolder(const fs::path& folder, const monero::Network* network) {
  RXHASH_ASSIGN_OR_RETURN(const fs::path file, FindDatabase(folder, network));
  if (std::error_code ignored; fs::is_empty(file, ignored)) return absl::DataLossError(file.string() + " is empty");
  return std::make_unique<DataFolder>(file);
}

}  // namespace rxhash::audit
