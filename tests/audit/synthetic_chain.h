// Monero-shaped regtest chains, made without mining, and written as monerod stores and exports them.
#pragma once

#include <lmdb.h>

#include <filesystem>

#include "engine/monero/header_chain.h"

namespace rxhash::test {

struct ChainShape {
  // From about 125 on, the rule keeps every difficulty at 1, so that any hash is a proof. Below, the proofs are false.
  uint64_t seconds_per_block = 130;
  uint64_t mean_transaction_count = 20;  // Their ids are made up.
  uint64_t fork_height = 0;              // If not zero, the blocks from here on differ from those of other chains.
  const monero::Network* network = monero::FindNetwork("regtest");  // Gives only the versions.
};

struct MadeBlock {
  std::vector<uint8_t> blob;
  monero::Header header;
};

// The same shape always gives the same blocks.
class ChainMaker {
 public:
  explicit ChainMaker(const ChainShape& shape);

  // Begins with genesis.
  MadeBlock Next();

 private:
  std::vector<uint8_t> BlobAt(uint64_t height) const;

  const ChainShape shape_;
  monero::HeaderChain chain_;
};

// The tables that an audit reads, in FOLDER/fake/lmdb. Failures throw.
class DatabaseWriter {
 public:
  explicit DatabaseWriter(const std::filesystem::path& folder, uint32_t schema_version = 5);
  DatabaseWriter(const DatabaseWriter&) = delete;
  DatabaseWriter& operator=(const DatabaseWriter&) = delete;
  ~DatabaseWriter();

  // Replaces any block of the same height.
  void Put(const MadeBlock& block);
  void Commit();

 private:
  MDB_env* environment_ = nullptr;
  MDB_txn* transaction_ = nullptr;
  MDB_dbi blocks_ = 0;
  MDB_dbi block_info_ = 0;
};

// The parts of a blockchain.raw. A record has no transactions, whatever its block lists.
std::string ExportHeader(uint64_t first_height, uint64_t last_height);
std::string ExportRecord(const MadeBlock& block);

}  // namespace rxhash::test
