#include "client/audit/data_folder.h"

#include "absl/strings/str_join.h"
#include "client/audit/database.h"

namespace rxhash::audit {
namespace {

namespace fs = std::filesystem;

constexpr uint32_t kSchemaVersion = 5;

// Each read maps the file anew, so that resident memory does not grow with the chain, and a read is short enough to fit
// between two commits of a running node.
constexpr uint64_t kBlocksPerSnapshot = 1024;
constexpr int kSnapshotAttempts = 50;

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

int CompareHeights(const MDB_val* a, const MDB_val* b) {
  const auto left = LoadBytes<uint64_t>(a->mv_data);
  const auto right = LoadBytes<uint64_t>(b->mv_data);
  return left < right ? -1 : static_cast<int>(left > right);
}

template <typename T>
std::optional<T> As(const std::vector<uint8_t>& bytes) {
  return bytes.size() == sizeof(T) ? std::optional(LoadBytes<T>(bytes.data())) : std::nullopt;
}

absl::Status CheckSchema(Snapshot& snapshot) {
  constexpr char kName[] = "version";  // The key includes the final NUL.
  auto properties = snapshot.OpenTable("properties");
  const absl::Status found = properties.ok() ? properties->Move(MDB_SET_KEY, BytesOf(kName)) : properties.status();
  if (!found.ok()) return absl::DataLossError(absl::StrCat("it is damaged or is not monerod's: ", found.message()));
  const uint32_t version = As<uint32_t>(properties->entry().value).value_or(0);
  if (version == kSchemaVersion) return absl::OkStatus();
  return absl::UnimplementedError(absl::StrCat("it has schema version ", version, ", and only version ", kSchemaVersion,
                                               " can be read; use --node"));
}

absl::StatusOr<uint64_t> ReadTipHeight(Snapshot& snapshot) {
  auto blocks = snapshot.OpenTable("blocks");
  const absl::Status found = blocks.ok() ? blocks->Move(MDB_LAST) : blocks.status();
  if (!found.ok()) return absl::DataLossError(absl::StrCat("its last block cannot be read: ", found.message()));
  const auto height = As<uint64_t>(blocks->entry().key);
  if (!height) return absl::DataLossError("its last block has no height");
  return *height;
}

// Damage to block_info costs only the claims.
Claim ReadClaim(absl::StatusOr<Snapshot::Cursor>& records, uint64_t height) {
  constexpr uint64_t kOnlyKey = 0;
  if (!records.ok() || !records->Move(MDB_GET_BOTH_RANGE, BytesOf(kOnlyKey), BytesOf(height)).ok())
    return {.unreadable = true};
  const auto info = As<BlockInfo>(records->entry().value);
  if (!info || info->height != height) return {.unreadable = true};
  return {.id = info->id, .timestamp = info->timestamp, .cumulative_difficulty = info->cumulative_difficulty};
}

struct StoredBlock {
  std::vector<uint8_t> blob;
  Claim claim;
};

absl::StatusOr<std::vector<StoredBlock>> ReadStoredBlocks(Snapshot& snapshot, uint64_t first, uint64_t max_count) {
  const auto tip = ReadTipHeight(snapshot);
  if (!tip.ok()) return tip.status();
  if (first > *tip) return absl::OutOfRangeError(absl::StrCat("its last block is ", *tip));
  auto blocks = snapshot.OpenTable("blocks");
  if (!blocks.ok()) return blocks.status();
  auto records = snapshot.OpenTable("block_info", CompareHeights);
  auto parent_cumulative = first == 0 ? monero::Difficulty() : ReadClaim(records, first - 1).cumulative_difficulty;

  std::vector<StoredBlock> stored;
  for (uint64_t height = first; height <= *tip && stored.size() < max_count; ++height) {
    absl::Status status = height == first ? blocks->Move(MDB_SET_KEY, BytesOf(height)) : blocks->Move(MDB_NEXT);
    if (status.ok() && As<uint64_t>(blocks->entry().key) != height) status = absl::DataLossError("it is missing");
    if (!status.ok() && !stored.empty()) break;
    if (!status.ok())
      return absl::DataLossError(absl::StrCat("it is damaged at block ", height, ": ", status.message()));
    Claim claim = ReadClaim(records, height);
    DeriveDifficulty(claim, std::exchange(parent_cumulative, claim.cumulative_difficulty));
    stored.push_back({blocks->entry().value, claim});
  }
  return stored;
}

class DataFolder final : public Source {
 public:
  explicit DataFolder(fs::path file) : file_(std::move(file)) {}

  std::string name() const override { return "database " + file_.string(); }

  absl::StatusOr<uint64_t> TipHeight() override {
    return FromOneCommit<uint64_t>([](Snapshot& snapshot, int /*attempt*/) { return ReadTipHeight(snapshot); });
  }

  absl::StatusOr<std::vector<SourceBlock>> Read(uint64_t first, uint64_t max_count, Claims /*claims*/) override {
    const auto stored = FromOneCommit<std::vector<StoredBlock>>([&](Snapshot& snapshot, int attempt) {
      return ReadStoredBlocks(snapshot, first, std::clamp<uint64_t>(kBlocksPerSnapshot >> attempt, 1, max_count));
    });
    if (!stored.ok()) return stored.status();
    std::vector<SourceBlock> blocks;
    blocks.reserve(stored->size());
    for (const auto& [blob, claim] : *stored) blocks.push_back({monero::ParseBlock(blob), claim});
    return blocks;
  }

 private:
  // Repeats `read` until no commit has come in between.
  template <typename T>
  absl::StatusOr<T> FromOneCommit(const std::function<absl::StatusOr<T>(Snapshot&, int attempt)>& read) const {
    for (int attempt = 0; attempt < kSnapshotAttempts; ++attempt) {
      Snapshot snapshot(file_);
      absl::Status status = snapshot.Open();
      if (status.ok()) status = CheckSchema(snapshot);
      absl::StatusOr<T> result = status.ok() ? read(snapshot, attempt) : status;
      if (!snapshot.StillCurrent()) continue;
      if (result.ok()) return result;
      return absl::Status(result.status().code(), absl::StrCat(name(), ": ", result.status().message()));
    }
    return absl::AbortedError(name() + ": the node writes to it too often for it to be read; use --node");
  }

  const fs::path file_;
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
  const auto file = FindDatabase(folder, network);
  if (!file.ok()) return file.status();
  if (std::error_code ignored; fs::is_empty(*file, ignored)) return absl::DataLossError(file->string() + " is empty");
  return std::make_unique<DataFolder>(*file);
}

}  // namespace rxhash::audit
