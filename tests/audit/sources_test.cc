#include <gmock/gmock.h>

#include <fstream>
#include <random>
#include <thread>

#include "client/audit/chain_reader.h"
#include "client/audit/data_folder.h"
#include "client/audit/export_file.h"
#include "tests/audit/scratch_folder.h"
#include "tests/audit/synthetic_chain.h"

namespace rxhash::audit {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

constexpr uint64_t kTip = 2500;

std::vector<test::MadeBlock> MakeBlocks(uint64_t fork_height = 0) {
  test::ChainMaker maker({.seconds_per_block = 100, .mean_transaction_count = 3, .fork_height = fork_height});
  std::vector<test::MadeBlock> blocks(kTip + 1);
  for (test::MadeBlock& block : blocks) block = maker.Next();
  return blocks;
}

struct Reading {
  Finding finding = std::nullopt;
  Ledger ledger;
  std::vector<std::string> misreports;

  std::string Outcome() const {
    if (!finding.ok()) return std::string(finding.status().message());
    return *finding ? absl::StrCat((*finding)->fault.reason, " at ", (*finding)->height) : "good";
  }
};

// Reads as an audit without --network does, and takes every proof to be valid.
Reading ReadAll(const absl::StatusOr<std::unique_ptr<Source>>& source, uint64_t from = 0) {
  if (!source.ok()) return {source.status()};
  Reading reading{.ledger = {.rules = {monero::FindNetwork("regtest")}, .from = from}};
  auto tail = ReadTrustedTail(**source, from, {});
  if (!tail.ok()) return {tail.status()};
  reading.ledger.tail = *std::move(tail);
  reading.finding = ReadChain(**source, reading.ledger, true, kTip, [&](const Candidate& block) {
    reading.ledger.Add(block);
    if (!block.misreport.empty()) reading.misreports.push_back(block.misreport);
    return true;
  });
  return reading;
}

class Sources : public ::testing::Test {
 protected:
  void WriteDatabase(uint32_t schema_version = 5) const {
    test::DatabaseWriter writer(folder_.path, schema_version);
    for (const test::MadeBlock& block : blocks_) writer.Put(block);
    writer.Commit();
  }

  Reading ReadDatabase(uint64_t from = 0) const { return ReadAll(OpenDataFolder(folder_.path, nullptr), from); }

  std::string Export(uint64_t first = 0, uint64_t stated_last = kTip, uint64_t last = kTip) const {
    std::string bytes = test::ExportHeader(first, stated_last);
    for (uint64_t height = first; height <= last; ++height) bytes += test::ExportRecord(blocks_[height]);
    return bytes;
  }

  Reading ReadExport(const std::string& bytes, uint64_t from = 0) const {
    std::ofstream(folder_.path / "raw", std::ios::binary) << bytes;
    return ReadAll(OpenExport(folder_.path / "raw"), from);
  }

  void ExpectWhole(const Reading& reading) const {
    ASSERT_EQ(reading.Outcome(), "good");
    EXPECT_EQ(reading.ledger.tail.headers.back(), blocks_.back().header);
    EXPECT_EQ(reading.ledger.reported_from, std::nullopt);
    EXPECT_THAT(reading.misreports, IsEmpty());
  }

  const test::ScratchFolder folder_;
  const std::filesystem::path database_ = folder_.path / "fake/lmdb/data.mdb";
  std::vector<test::MadeBlock> blocks_ = MakeBlocks();
};

TEST_F(Sources, GiveTheSameEndFromAnyStart) {
  WriteDatabase();
  for (const uint64_t from : {0, 1, 2, 60, 735, 736, 2112, 2113, 2500}) {
    SCOPED_TRACE(from);
    ExpectWhole(ReadDatabase(from));
    ExpectWhole(ReadExport(Export(), from));
  }
}

TEST_F(Sources, ADataFolderIsNotWrittenTo) {
  WriteDatabase();
  std::filesystem::remove(database_.parent_path() / "lock.mdb");
  const auto written = std::filesystem::last_write_time(database_);
  for (const auto& path : {folder_.path, folder_.path / "fake", database_.parent_path(), database_}) {
    ExpectWhole(ReadAll(OpenDataFolder(path, nullptr)));
  }
  EXPECT_FALSE(std::filesystem::exists(database_.parent_path() / "lock.mdb"));
  EXPECT_EQ(std::filesystem::last_write_time(database_), written);
}

TEST_F(Sources, TheNetworkChoosesAmongDatabases) {
  EXPECT_THAT(ReadDatabase().Outcome(), HasSubstr("holds no lmdb/data.mdb"));
  WriteDatabase();
  std::filesystem::copy(folder_.path / "fake", folder_.path / "testnet", std::filesystem::copy_options::recursive);
  EXPECT_THAT(ReadDatabase().Outcome(), HasSubstr("choose with --network"));
  EXPECT_THAT(OpenDataFolder(folder_.path, monero::FindNetwork("testnet")).value()->name(), HasSubstr("/testnet/"));
  EXPECT_THAT(OpenDataFolder(folder_.path, monero::FindNetwork("regtest")).value()->name(), HasSubstr("/fake/"));
}

TEST_F(Sources, AnUnknownSchemaIsNamed) {
  WriteDatabase(6);
  EXPECT_THAT(ReadDatabase().Outcome(), HasSubstr("schema version 6"));
}

TEST_F(Sources, ADamagedRecordIsNotABadBlock) {
  blocks_[10].header.id[0] ^= 1;
  blocks_[900].header.cumulative_difficulty.words[1] = 1;
  blocks_[kTip].header.cumulative_difficulty.words[0] += 5;
  WriteDatabase();
  const Reading reading = ReadDatabase();
  EXPECT_EQ(reading.Outcome(), "good");
  EXPECT_EQ(reading.ledger.reported_from, std::nullopt);
  EXPECT_THAT(reading.misreports, ElementsAre(HasSubstr("block 10 the id"), HasSubstr("block 900 the cumulative"),
                                              HasSubstr("block 2500 the cumulative")));
  EXPECT_THAT(ReadDatabase(1000).Outcome(), HasSubstr("no sound cumulative difficulty"));
}

TEST_F(Sources, ADamagedRecordDoesNotChangeAFixedDifficulty) {
  for (test::MadeBlock& block : blocks_) block.header.cumulative_difficulty = {{1 + 5 * block.header.height, 0}};
  const monero::Header last = blocks_.back().header;
  blocks_[4].header.cumulative_difficulty.words[1] = 100;
  blocks_[900].header.cumulative_difficulty.words[0] -= 3;
  const Reading reading = ReadExport(Export());
  EXPECT_EQ(reading.Outcome(), "good");
  EXPECT_EQ(reading.ledger.tail.headers.back(), last);
  EXPECT_THAT(reading.misreports, ElementsAre(HasSubstr("block 4 "), HasSubstr("block 900 "), HasSubstr("block 901 ")));
}

TEST_F(Sources, AChangedBlockIsBlamedAndNotItsChild) {
  blocks_[1024].blob[40] ^= 1;
  WriteDatabase();
  EXPECT_EQ(ReadDatabase().Outcome(), "wrong_id at 1024");
}

TEST_F(Sources, ADamagedDatabaseIsAnErrorAndNoCrash) {
  WriteDatabase();
  std::stringstream whole;
  whole << std::ifstream(database_, std::ios::binary).rdbuf();
  constexpr size_t kPageBytes = 4096;
  std::mt19937 random(1);
  int refused = 0;
  for (int round = 0; round < 60; ++round) {
    std::string bytes = whole.str();
    for (int pages = 0; pages < 4; ++pages) {
      const size_t page = random() % (bytes.size() / kPageBytes) * kPageBytes;
      for (size_t i = 0; i < 32; ++i) bytes[page + i] = static_cast<char>(random());
    }
    if (round % 4 == 0) bytes.resize(random() % bytes.size());
    std::ofstream(database_, std::ios::binary) << bytes;
    const Reading reading = ReadDatabase();
    if (reading.Outcome() == "good") {
      EXPECT_EQ(reading.ledger.tail.headers.back(), blocks_.back().header);
    } else {
      ++refused;
    }
  }
  EXPECT_GT(refused, 30);
}

TEST_F(Sources, BesideAWriterEachReadIsOfOneCommit) {
  constexpr uint64_t kFork = kTip - 200;
  WriteDatabase();
  const std::vector<test::MadeBlock> fork = MakeBlocks(kFork);
  std::atomic<int> commits = 0;
  const std::jthread node([&](const std::stop_token& stop) {
    test::DatabaseWriter writer(folder_.path);
    for (; !stop.stop_requested(); ++commits) {
      for (uint64_t height = kFork; height <= kTip; ++height)
        writer.Put(commits % 2 == 0 ? fork[height] : blocks_[height]);
      writer.Commit();
    }
  });
  const auto source = OpenDataFolder(folder_.path, nullptr).value();
  for (int good_reads = 0; good_reads < 50 || commits < 50;) {
    const auto read = source->Read(kFork, 200, Claims::kAll);
    if (!read.ok()) {
      ASSERT_THAT(read.status().ToString(), HasSubstr("use --node"));
      continue;
    }
    ++good_reads;
    const auto& chain = read->front().claim.id == fork[kFork].header.id ? fork : blocks_;
    for (size_t i = 0; i < read->size(); ++i) {
      ASSERT_TRUE((*read)[i].block.ok());
      ASSERT_EQ((*read)[i].block->id, chain[kFork + i].header.id);
      ASSERT_EQ((*read)[i].claim.id, chain[kFork + i].header.id);
    }
  }
}

TEST_F(Sources, AnExportThatWasAppendedToIsReadToItsEnd) { ExpectWhole(ReadExport(Export(0, 100))); }

TEST_F(Sources, ACutOrDamagedExportNamesTheOffset) {
  const std::string whole = Export();
  const size_t offset = Export(0, kTip, 1999).size();
  const std::string cases[] = {whole.substr(0, offset), whole.substr(0, offset + 2), whole.substr(0, offset + 50),
                               std::string(whole).replace(offset, 4, 4, '\xff'),
                               std::string(whole).replace(offset + 4, 1, 1, '\0')};
  for (const std::string& bytes : cases) {
    const Reading reading = ReadExport(bytes);
    EXPECT_THAT(reading.Outcome(), HasSubstr(absl::StrCat("at offset ", offset, ", the record of block 2000")));
    EXPECT_EQ(reading.ledger.tail.next_height(), 2000);
  }
  EXPECT_THAT(ReadExport("").Outcome(), HasSubstr("not a blockchain.raw"));
  EXPECT_THAT(ReadExport(whole.substr(0, 500)).Outcome(), HasSubstr("cut short"));
}

TEST_F(Sources, APartialExportSaysWhereAnAuditCanStart) {
  EXPECT_THAT(ReadExport(Export(1000), 1).Outcome(), HasSubstr("--from 2113 at the earliest"));
  EXPECT_THAT(ReadExport(Export(1500), 2113).Outcome(), HasSubstr("--from 2235 at the earliest"));
  ExpectWhole(ReadExport(Export(1000), 2113));
  ExpectWhole(ReadExport(Export(1500), 2235));
}

}  // namespace
}  // namespace rxhash::audit
