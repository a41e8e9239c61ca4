#include "tests/support/vectors.h"

#include <algorithm>
#include <cstdlib>
#include <deque>
#include <fstream>
#include <stdexcept>

#include "absl/strings/escaping.h"
#include "absl/strings/str_split.h"

namespace rxhash::test {
namespace {

std::vector<Row> ReadTable(const std::filesystem::path& path) {
  std::ifstream file(path);
  if (!file) throw std::runtime_error("cannot open " + path.string());
  std::vector<std::string> header;
  std::vector<Row> rows;
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with('#')) continue;
    std::vector<std::string> fields = absl::StrSplit(line, '\t');
    if (header.empty()) {
      header = std::move(fields);
      continue;
    }
    Row& row = rows.emplace_back();
    for (size_t i = 0; i < header.size(); ++i) row[header[i]] = fields.at(i);
  }
  return rows;
}

}  // namespace

Bytes FromHex(std::string_view hex) {
  const std::string bytes = absl::HexStringToBytes({hex.data(), hex.size()});
  return {bytes.begin(), bytes.end()};
}

std::string ToHex(ByteSpan bytes) { return absl::BytesToHexString(std::string(AsText(bytes))); }

std::filesystem::path SourceDir() {
  const char* moved = std::getenv("RXHASH_SOURCE_DIR");
  return moved != nullptr ? moved : RXHASH_SOURCE_DIR;
}

bool HasPublicData() { return std::getenv("RXHASH_TEST_DATA") != nullptr; }

std::filesystem::path PublicDataPath(std::string_view file) {
  return std::filesystem::path(std::getenv("RXHASH_TEST_DATA")) / file;
}

std::vector<Row> OwnTable(std::string_view file) { return ReadTable(SourceDir() / "tests/data" / file); }
std::vector<Row> PublicTable(std::string_view file) { return ReadTable(PublicDataPath(file)); }

std::vector<HashVector> HashVectors(const std::vector<Row>& rows) {
  std::vector<HashVector> vectors;
  for (const Row& row : rows) {
    const std::string name = row.contains("algorithm")  ? row.at("algorithm")
                             : row.contains("variant")  ? row.at("variant")
                             : row.at("version") == "1" ? "rx/0"
                                                        : "rx/2";
    const randomx::Algorithm* algorithm = randomx::FindAlgorithm(name);
    if (algorithm == nullptr) continue;
    const bool has_commitment = row.contains("commitment") && row.at("commitment") != "-";
    vectors.push_back({algorithm, FromHex(row.at("key")), FromHex(row.at("input")), row.at("hash"),
                       has_commitment ? row.at("commitment") : ""});
  }
  return vectors;
}

bool FullRun() { return std::getenv("RXHASH_TEST_FULL") != nullptr; }

std::shared_ptr<const randomx::Cache> PortableCache(const randomx::Algorithm& algorithm, ByteSpan key) {
  constexpr size_t kKept = 4;
  static std::deque<std::shared_ptr<const randomx::Cache>> kept;
  for (const auto& cache : kept) {
    if (cache->params == algorithm.cache && std::ranges::equal(cache->key, key)) return cache;
  }
  if (kept.size() == kKept) kept.pop_front();
  auto blocks = std::make_unique_for_overwrite<crypto::Argon2Block[]>(randomx::kCacheBlockCount);
  return kept.emplace_back(std::make_shared<randomx::Cache>(BuildCache(algorithm.cache, key, std::move(blocks))));
}

}  // namespace rxhash::test
