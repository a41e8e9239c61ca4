#include "tests/audit/synthetic_chain.h"

#include <random>

namespace rxhash::test {
namespace {

constexpr char kGenesisBlob[] =
    "010000000000000000000000000000000000000000000000000000000000000000000010270000013c01ff0001ffffffffffff03029b2e4c02"
    "81c0b02e7c53291a94d1d0cbff8883f8024f5142ee494ffbbd08807121017767aafcde9be00dcfd098715ebcf7f410daebc582fda69d24a28e"
    "9d0bc890d100";

// In 2001, so that five million blocks end before today.
constexpr uint64_t kFirstTimestamp = 1'000'000'000;
constexpr uint64_t kReward = 600'000'000'000;

void AppendVarints(std::vector<uint8_t>& bytes, std::initializer_list<uint64_t> values) {
  for (const uint64_t value : values) monero::AppendVarint(bytes, value);
}

void Require(int code) {
  if (code != MDB_SUCCESS) throw std::runtime_error(mdb_strerror(code));
}

MDB_val Value(ByteSpan bytes) { return {bytes.size(), const_cast<uint8_t*>(bytes.data())}; }

void Store(MDB_txn* transaction, MDB_dbi table, ByteSpan key, ByteSpan value) {
  MDB_val stored_key = Value(key);
  MDB_val stored_value = Value(value);
  Require(mdb_put(transaction, table, &stored_key, &stored_value, 0));
}

int ByHeight(const MDB_val* a, const MDB_val* b) {
  return static_cast<int>(LoadBytes<int64_t>(a->mv_data) - LoadBytes<int64_t>(b->mv_data));
}

std::string WithLength(const std::vector<uint8_t>& bytes) {
  return std::string(AsText(BytesOf(static_cast<uint32_t>(bytes.size())))).append(AsText(bytes));
}

}  // namespace

ChainMaker::ChainMaker(const ChainShape& shape)
    : shape_(shape), chain_({.network = monero::FindNetwork("regtest")}, {}) {}

std::vector<uint8_t> ChainMaker::BlobAt(uint64_t height) const {
  if (height == 0) {
    const std::string genesis = absl::HexStringToBytes(kGenesisBlob);
    return {genesis.begin(), genesis.end()};
  }
  const bool forked = shape_.fork_height != 0 && height >= shape_.fork_height;
  std::minstd_rand random(height * 1000 + (forked ? shape_.fork_height % 997 + 1 : 0));
  std::vector<uint8_t> blob;
  const auto append_random = [&](size_t count) {
    while (count-- > 0) blob.push_back(random() >> 8);
  };

  // Real timestamps are often out of order. The first blocks have too few before them to average that out.
  const uint64_t delay = height > 2 * monero::kDifficultyDepth ? random() % (4 * shape_.seconds_per_block) : 0;
  const uint64_t version = shape_.network->VersionAt(height);
  AppendVarints(blob, {version, version, kFirstTimestamp + height * shape_.seconds_per_block + delay});
  const Hash256& parent = chain_.tail().headers.back().id;
  blob.insert(blob.end(), parent.begin(), parent.end());
  append_random(4);

  // The miner transaction has one output with a view tag, and a public key in its extra field.
  AppendVarints(blob, {2, height + 60, 1});
  blob.push_back(0xff);
  AppendVarints(blob, {height, 1, kReward, 3});
  append_random(33);
  AppendVarints(blob, {33, 1});
  append_random(32);
  blob.push_back(0);

  const uint64_t transaction_count = random() % (2 * shape_.mean_transaction_count + 1);
  AppendVarints(blob, {transaction_count});
  append_random(transaction_count * sizeof(Hash256));
  return blob;
}

MadeBlock ChainMaker::Next() {
  MadeBlock made{.blob = BlobAt(chain_.tail().next_height())};
  made.header = chain_.Append(monero::ParseBlock(made.blob).value(), chain_.NextDifficulty().value()).value();
  return made;
}

DatabaseWriter::DatabaseWriter(const std::filesystem::path& folder, uint32_t schema_version) {
  const std::filesystem::path place = folder / "fake" / "lmdb";
  std::filesystem::create_directories(place);
  Require(mdb_env_create(&environment_));
  Require(mdb_env_set_maxdbs(environment_, 3));
  Require(mdb_env_set_mapsize(environment_, size_t{64} << 30));
  Require(mdb_env_open(environment_, place.c_str(), MDB_NOSYNC, 0644));
  Require(mdb_txn_begin(environment_, nullptr, 0, &transaction_));
  MDB_dbi properties = 0;
  Require(mdb_dbi_open(transaction_, "properties", MDB_CREATE, &properties));
  Require(mdb_dbi_open(transaction_, "blocks", MDB_CREATE | MDB_INTEGERKEY, &blocks_));
  Require(
      mdb_dbi_open(transaction_, "block_info", MDB_CREATE | MDB_INTEGERKEY | MDB_DUPSORT | MDB_DUPFIXED, &block_info_));
  Require(mdb_set_dupsort(transaction_, block_info_, ByHeight));
  Store(transaction_, properties, BytesOf("version"), BytesOf(schema_version));
  Commit();
}

DatabaseWriter::~DatabaseWriter() {
  mdb_txn_abort(transaction_);
  mdb_env_close(environment_);
}

void DatabaseWriter::Put(const MadeBlock& block) {
  const monero::Header& header = block.header;
  std::array<uint64_t, 12> info = {header.height, header.timestamp, header.height * kReward, block.blob.size()};
  StoreBytes(&info[4], header.cumulative_difficulty);
  StoreBytes(&info[6], header.id);
  constexpr uint64_t kOnlyKey = 0;
  MDB_val key = Value(BytesOf(kOnlyKey));
  MDB_val earlier = Value(BytesOf(info));
  if (const int code = mdb_del(transaction_, block_info_, &key, &earlier); code != MDB_NOTFOUND) Require(code);
  Store(transaction_, block_info_, BytesOf(kOnlyKey), BytesOf(info));
  Store(transaction_, blocks_, BytesOf(header.height), block.blob);
}

void DatabaseWriter::Commit() {
  Require(mdb_txn_commit(std::exchange(transaction_, nullptr)));
  Require(mdb_txn_begin(environment_, nullptr, 0, &transaction_));
}

std::string ExportHeader(uint64_t first_height, uint64_t last_height) {
  std::vector<uint8_t> heights;
  AppendVarints(heights, {first_height, last_height, 0});
  std::string header = "\x86\x15\x72\x28" + WithLength({1, 0, 0x80, 8}) + WithLength(heights);
  header.resize(4 + 1024);
  return header;
}

std::string ExportRecord(const MadeBlock& block) {
  std::vector<uint8_t> record = block.blob;
  const auto [low, high] = block.header.cumulative_difficulty.words;
  AppendVarints(record, {0, block.blob.size(), high, low, block.header.height * kReward});
  return WithLength(record);
}

}  // namespace rxhash::test
