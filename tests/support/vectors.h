// Test vectors: ours from tests/data, and other projects' from the folder that RXHASH_TEST_DATA names.
#pragma once

#include <gtest/gtest.h>

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "engine/randomx/cache.h"

// Ends a test that needs the public vectors with a skip if they are absent.
#define RXHASH_REQUIRE_PUBLIC_DATA() \
  if (!::rxhash::test::HasPublicData()) GTEST_SKIP() << "RXHASH_TEST_DATA does not name the folder of public vectors"

namespace rxhash::test {

using Bytes = std::vector<uint8_t>;
using Row = std::map<std::string, std::string>;  // By column name.

Bytes FromHex(std::string_view hex);
std::string ToHex(ByteSpan bytes);

// The repository's root: where it was at build time, or RXHASH_SOURCE_DIR for tests that have been moved.
std::filesystem::path SourceDir();

bool HasPublicData();
std::filesystem::path PublicDataPath(std::string_view file);

std::vector<Row> OwnTable(std::string_view file);
std::vector<Row> PublicTable(std::string_view file);

struct HashVector {
  const randomx::Algorithm* algorithm;
  Bytes key;
  Bytes input;
  std::string hash;        // In hex.
  std::string commitment;  // In hex, or empty if the table has none.
};

// The rows of a table with a `version`, `variant` or `algorithm` column, less those of unsupported variants.
std::vector<HashVector> HashVectors(const std::vector<Row>& rows);

// Whether RXHASH_TEST_FULL asks for every slow vector instead of a sample.
bool FullRun();

// A cache built by the portable code. The last few are kept, since each takes a second or more.
std::shared_ptr<const randomx::Cache> PortableCache(const randomx::Algorithm& algorithm, ByteSpan key);

}  // namespace rxhash::test
