#include <gmock/gmock.h>

#include <fstream>
#include <random>
#include <thread>

#include "client/audit/checks/chain_reader.h"
#include "client/audit/sources/data_folder.h"
#include "client/audit/sources/export_file.h"
#include "tests/audit/parser_properties.h"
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

// Reads as an audit of regtest does, and takes every proof to be valid.
Reading ReadAll(const absl::StatusOr<std::unique_ptr<Source>>& source, uint64_t from = 0) {
  if (!source.ok()) return {source.status()};
  Reading reading{.ledger = {.rules = {monero::FindNetwork("regtest")}, .from = from}};
  auto tail = ReadTrustedTail(**source, from, {});
  if (!tail.ok()) return {tail.status()};
  reading.ledger.tail = *std::move(tail);
  reading.finding = ReadChain(**source, reading.ledger, kTip, [&](const Candidate& block) {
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

TEST_F(Sources, RegtestNeverTakesTheSourcesDifficulties) {
  const monero::Header last = blocks_.back().header;
  for (test::MadeBlock& block : blocks_) block.header.cumulative_difficulty = {{1 + block.header.height, 0}};
  const Reading reading = ReadExport(Export());
  EXPECT_EQ(reading.ledger.tail.headers.back(), last);
  EXPECT_GT(reading.misreports.size(), kTip - 10);
}

TEST_F(Sources, TheBlocksBelowTheStartMustFormAChain) {
  blocks_[1500].blob[3] ^= 1;  // In its timestamp.
  EXPECT_THAT(ReadExport(Export(), 2000).Outcome(), HasSubstr("block 1501, below its start, and that does not follow"));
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

// A database that grew as a node's does, so that its free pages hold earlier and shorter chains.
class DamagedDatabase : public ::testing::Test {
 protected:
  static constexpr uint64_t kLast = 120;
  static constexpr size_t kPageBytes = 4096;

  void Grow(uint64_t last, uint64_t blocks_per_commit) {
    std::filesystem::remove_all(folder_.path / "fake");
    test::DatabaseWriter writer(folder_.path);
    test::ChainMaker maker({.mean_transaction_count = 1});
    ids_.clear();
    for (uint64_t height = 0; height <= last; ++height) {
      const test::MadeBlock block = maker.Next();
      ids_.push_back(block.header.id);
      writer.Put(block);
      if (height % blocks_per_commit == 0 || height == last) writer.Commit();
    }
    whole_ = (std::stringstream() << std::ifstream(file_, std::ios::binary).rdbuf()).str();
  }

  // Whether an audit would pass, in which case it must have seen every block.
  bool Passes(uint64_t last = UINT32_MAX) {
    const auto source = OpenDataFolder(file_, nullptr);
    if (!source.ok()) return false;
    std::vector<Hash256> seen;
    bool misreported = false;
    const Finding finding =
        ReadChain(**source, {.rules = {monero::FindNetwork("regtest")}}, last, [&](const Candidate& block) {
          seen.push_back(block.header.id);
          misreported = misreported || !block.misreport.empty();
          return true;
        });
    cause_ = std::string(finding.status().message());
    if (misreported || (finding.ok() ? finding->has_value() : !absl::IsOutOfRange(finding.status()))) return false;
    EXPECT_TRUE(std::ranges::equal(seen, std::span(ids_).first(std::min(ids_.size(), last + 1))))
        << "it saw " << seen.size() << " blocks";
    return true;
  }

  void Write(size_t offset, char byte) const {
    std::fstream(file_, std::ios::binary | std::ios::in | std::ios::out).seekp(offset).put(byte);
  }

  bool PassesWithFlip(size_t offset, int bit, uint64_t last = UINT32_MAX) {
    SCOPED_TRACE(absl::StrCat("byte ", offset, ", bit ", bit));
    Write(offset, static_cast<char>(whole_[offset] ^ 1 << bit));
    const bool passes = Passes(last);
    Write(offset, whole_[offset]);
    return passes;
  }

  const test::ScratchFolder folder_;
  const std::filesystem::path file_ = folder_.path / "fake/lmdb/data.mdb";
  std::vector<Hash256> ids_;
  std::string whole_;
  std::string cause_;
};

// The records of a short chain lie in their key's node, then in a small page there, and then in a tree.
TEST_F(DamagedDatabase, ASoundOneOfAnyLengthPasses) {
  for (const uint64_t last : {0, 1, 2, 15, 25, 50}) {
    Grow(last, 1);
    EXPECT_TRUE(Passes()) << last << ": " << cause_;
    EXPECT_TRUE(test::CheckDatabase(AsBytes(whole_), folder_.path / "copy"));
  }
}

// The root of the list of tables and the commit's id, in both headers and for ids of every remainder by 4.
TEST_F(DamagedDatabase, NoFlipInAHeaderLeadsToAnEarlierCommit) {
  for (uint64_t last = 8; last < 16; ++last) {
    Grow(last, 1);
    for (const size_t offset : {size_t{128}, size_t{144}, kPageBytes + 128, kPageBytes + 144}) {
      for (int bit = 0; bit < 8; ++bit) PassesWithFlip(offset, bit);
    }
  }
}

TEST_F(DamagedDatabase, NoFlipHidesABlockOrCrashes) {
  Grow(kLast, 10);
  std::mt19937 random(1);
  int refused = 0;
  for (size_t page = 0; page < whole_.size(); page += kPageBytes) {
    // Where a page says how many entries it has, then its first offsets, its last nodes, and anywhere.
    for (int bit = 0; bit < 8; ++bit) refused += PassesWithFlip(page + 12, bit) ? 0 : 1;
    for (int round = 0; round < 8; ++round) {
      for (const size_t offset : {random() % 152, kPageBytes - 1 - random() % 200, random() % kPageBytes}) {
        refused += PassesWithFlip(page + offset, static_cast<int>(random() % 8)) ? 0 : 1;
      }
    }
  }
  EXPECT_GT(refused, 100);
}

TEST_F(DamagedDatabase, EveryCutIsNoticed) {
  Grow(kLast, kLast);
  std::mt19937 random(1);
  for (size_t size = whole_.size() - kPageBytes; size > 0; size -= kPageBytes) {
    for (const size_t extra : {1 + random() % (kPageBytes - 1), size_t{0}}) {
      std::filesystem::resize_file(file_, size + extra);
      EXPECT_FALSE(Passes()) << size + extra;
      EXPECT_THAT(cause_, HasSubstr("cut short"));
    }
  }
}

TEST_F(DamagedDatabase, ADamagedTipSparesARangeBelowIt) {
  Grow(kLast, kLast);
  // Finds the last block's page by its versions and its parent's id, and spoils the page's number.
  const std::string parent(AsText(ids_[kLast - 1]));
  size_t damaged_pages = 0;
  for (size_t at = whole_.find(parent); at != std::string::npos; at = whole_.find(parent, at + 1)) {
    if (whole_.substr(at - 7, 2) != "\x10\x10") continue;
    Write(at / kPageBytes * kPageBytes + 1, '\xff');
    ++damaged_pages;
  }
  ASSERT_EQ(damaged_pages, 1);
  EXPECT_TRUE(Passes(90)) << cause_;
  EXPECT_FALSE(Passes());
  EXPECT_THAT(cause_, HasSubstr("it is damaged at block 1"));
}

TEST_F(Sources, ADamagedTableOfRecordsIsAMisreport) {
  WriteDatabase();
  std::string bytes = (std::stringstream() << std::ifstream(database_, std::ios::binary).rdbuf()).str();
  const std::string record = absl::StrCat(std::string(AsText(BytesOf(blocks_[1000].header.cumulative_difficulty))),
                                          std::string(AsText(blocks_[1000].header.id)));
  for (size_t at = bytes.find(record); at != std::string::npos; at = bytes.find(record, at + 1)) {
    bytes[at / 4096 * 4096 + 10] = 0;  // The page's kind.
  }
  std::ofstream(database_, std::ios::binary) << bytes;
  const Reading reading = ReadDatabase();
  EXPECT_EQ(reading.Outcome(), "good");
  EXPECT_THAT(reading.misreports, ::testing::Contains(HasSubstr("record of block 1000 is missing or damaged")));
}

}  // namespace
}  // namespace rxhash::audit
