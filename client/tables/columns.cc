#include "client/tables/columns.h"

#include <functional>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/tables/cells.h"
#include "client/tables/spelling.h"
#include "engine/randomx/algorithm.h"

namespace rxhash::tables {
namespace {

struct ColumnName {
  std::string_view name;
  Column column;
};

// Ours, then monerod's, then stratum's, then Bitcoin's.
constexpr ColumnName kColumnNames[] = {
    {"algorithm", kAlgorithm},
    {"key", kKey},
    {"input", kInput},
    {"block", kBlock},
    {"difficulty", kDifficulty},
    {"block_difficulty", kBlockDifficulty},
    {"claimed_hash", kClaimedHash},
    {"seed_hash", kKey},
    {"hashing_blob", kInput},
    {"blockhashing_blob", kInput},
    {"block_blob", kBlock},
    {"blocktemplate_blob", kBlock},
    {"wide_difficulty", kDifficulty},
    {"difficulty_top64", kDifficultyTop},
    {"pow_hash", kPowHash},
    {"algo", kAlgo},
    {"blob", kBlob},
    {"nonce", kNonce},
    {"target", kTarget},
    {"result", kResult},
    {"commitment", kCommitment},
    {"bits", kBits},
    {"nbits", kBits},
};

// In lower case, and without the marks between words.
std::string Folded(std::string_view name) {
  std::string folded = absl::AsciiStrToLower({name.data(), name.size()});
  std::erase_if(folded, [](char c) { return c == ' ' || c == '_' || c == '-'; });
  return folded;
}

const std::vector<std::string>& FoldedColumnNames() {
  static const std::vector<std::string> names = [] {
    std::vector<std::string> folded(std::size(kColumnNames));
    std::ranges::transform(kColumnNames, folded.begin(), Folded, &ColumnName::name);
    return folded;
  }();
  return names;
}

// Null for a name that the command does not read.
const ColumnName* Meaning(const std::string& name, const TableNeeds& needs) {
  const size_t index = std::ranges::find(FoldedColumnNames(), Folded(name)) - FoldedColumnNames().begin();
  return index < std::size(kColumnNames) && (needs.verifies || kColumnNames[index].column < kBlock)
             ? &kColumnNames[index]
             : nullptr;
}

// The first few, each cut to a length that a terminal can show.
std::string Listed(std::vector<std::string> names) {
  constexpr size_t kMostNames = 40;
  constexpr size_t kLongestName = 60;
  const size_t count = names.size();
  names.resize(std::min(count, kMostNames));
  for (std::string& name : names) name.resize(std::min(name.size(), kLongestName));
  return absl::StrJoin(names, ", ") + (count > kMostNames ? absl::StrCat(" and ", count - kMostNames, " more") : "");
}

// Whether the text is what an optional column would hold, of those that can change a verdict.
bool CouldChangeTheVerdict(Column column, const std::string& text) {
  if (column == kAlgorithm || column == kAlgo) return randomx::FindAlgorithm(text) != nullptr;
  const size_t byte_count = ReadHex("", text).value_or("").size();
  if (column == kNonce) return byte_count > 0 || ReadWholeNumber(text);
  return column >= kClaimedHash && byte_count == sizeof(Hash256);
}

}  // namespace

bool Layout::NamesAProof(const std::vector<std::string>& names, const TableNeeds& needs) {
  return std::ranges::any_of(names, [&needs](const std::string& name) {
    const ColumnName* meaning = Meaning(name, needs);
    return meaning != nullptr && (meaning->column == kInput || meaning->column == kBlob || meaning->column == kBlock);
  });
}

absl::Status Layout::Assign(const TableNeeds& needs) {
  std::vector<std::string> folded(names_.size());
  std::ranges::transform(names_, folded.begin(), Folded);
  const auto count_of = [&folded](std::string_view name) { return std::ranges::count(folded, Folded(name)); };
  const bool is_wide = count_of("wide_difficulty") > 0;  // Beside it, monerod's `difficulty` has only the low 64 bits.
  const auto names_column = [&](Column column) {
    return std::ranges::any_of(names_, [&](const std::string& name) {
      const ColumnName* meaning = Meaning(name, needs);
      return meaning != nullptr && meaning->column == column;
    });
  };
  const bool names_proof = names_column(kInput) || names_column(kBlock);
  const bool names_difficulty = names_column(kDifficulty);
  const auto is_superseded = [&](const ColumnName& meaning) {
    if (meaning.column == kBlob) return names_proof;
    if (meaning.column == kDifficultyTop) return is_wide || !names_difficulty;
    if (meaning.column == kTarget) return needs.has_difficulty && !names_difficulty;
    if (meaning.column == kBits) return (needs.has_difficulty || needs.has_target) && !names_difficulty;
    return is_wide && meaning.name == "difficulty";
  };
  for (size_t i = 0; i < names_.size(); ++i) {
    if (folded[i] == "method") method_position_ = i;
    const ColumnName* meaning = Meaning(names_[i], needs);
    if (meaning == nullptr || is_superseded(*meaning)) continue;
    if (meaning->column >= kCellCount) {
      claim_positions_.emplace_back(meaning->column, i);
      continue;
    }
    std::optional<size_t>& position = positions_[meaning->column];
    if (position) {
      return absl::InvalidArgumentError(absl::StrCat("has two columns where \"", names_[*position], "\" and \"",
                                                     names_[i], "\" mean the same; remove or rename one"));
    }
    position = i;
  }
  has_job_id_ = count_of("job_id") > 0;
  for (const std::string& name : needs.kept_names) {
    const size_t position = std::ranges::find(folded, Folded(name)) - folded.begin();
    kept_positions_.push_back(position < folded.size() ? std::optional(position) : std::nullopt);
  }
  return absl::OkStatus();
}

// A name that the user keeps is the user's own.
void Layout::FindMisspellings(const TableNeeds& needs) {
  for (size_t i = 0; i < names_.size(); ++i) {
    if (Reads(i) || std::ranges::count(kept_positions_, std::optional(i)) > 0) continue;
    const std::string folded = Folded(names_[i]);
    const auto near = NearMiss(folded, FoldedColumnNames());
    if (!near || FoldedColumnNames()[*near] == folded) continue;
    const ColumnName& meant = kColumnNames[*near];
    if (Has(meant.column) || Meaning(std::string(meant.name), needs) == nullptr) continue;
    misspellings_.push_back({i, meant.column, std::string(meant.name)});
  }
}

absl::StatusOr<Layout> Layout::Of(std::vector<std::string> names, const TableNeeds& needs) {
  Layout layout;
  layout.names_ = std::move(names);
  if (absl::Status status = layout.Assign(needs); !status.ok()) return status;
  const auto has = std::bind_front(&Layout::Has, &layout);
  const auto lacks = [&layout](absl::string_view what, absl::string_view rest) {
    return absl::InvalidArgumentError(
        absl::StrCat("has no column named ", what, rest, "; it has ", Listed(layout.names_)));
  };
  if (!has(kInput) && !has(kBlob) && !has(kBlock))
    return lacks(needs.verifies ? "input, blob or block" : "input or blob", "");
  if (!has(kKey) && !needs.has_key) return lacks("key or seed_hash", ", and there is no --key");
  if (needs.verifies && !has(kDifficulty) && !has(kTarget) && !has(kBits) && !needs.has_difficulty &&
      !needs.has_target) {
    return lacks("difficulty or target", ", and there is no --difficulty (1 checks only claims) or --target");
  }
  if (has(kKey) && needs.has_key)
    return absl::InvalidArgumentError("has a column of keys, so --key would have no effect");
  layout.FindMisspellings(needs);
  return layout;
}

bool Layout::Has(Column column) const {
  return positions_[column] || std::ranges::count(claim_positions_, column, &std::pair<Column, size_t>::first) > 0;
}

bool Layout::Reads(size_t position) const {
  return std::ranges::count(positions_, std::optional(position)) > 0 ||
         std::ranges::count(claim_positions_, position, &std::pair<Column, size_t>::second) > 0;
}

absl::Status Layout::CheckKept(const TableNeeds& needs) const {
  for (size_t i = 0; i < kept_positions_.size(); ++i) {
    if (kept_positions_[i]) continue;
    return absl::InvalidArgumentError(
        absl::StrCat("has no column named ", needs.kept_names[i], " to keep; it has ", Listed(names_)));
  }
  return absl::OkStatus();
}

Row Layout::Pick(int64_t line_number, std::vector<Cell> fields) const {
  Row row{.line_number = line_number, .has_job_id = has_job_id_};
  for (const auto& position : kept_positions_)
    row.kept.push_back(position && *position < fields.size() ? fields[*position].text : "");
  if (fields.size() < names_.size()) return row;
  for (const auto& [position, column, meant] : misspellings_) {
    if (!CouldChangeTheVerdict(column, fields[position].text)) continue;
    row.fault = absl::InvalidArgumentError(absl::StrCat("\"", names_[position], "\" may be a slip for ", meant,
                                                        "; rename it, or if it is your own, name it in --keep"));
  }
  row.announces_job = method_position_ && fields[*method_position_].text == "job";
  for (size_t column = 0; column < kCellCount; ++column) {
    if (positions_[column]) row.cells[column] = std::move(fields[*positions_[column]]);
  }
  for (const auto& [column, position] : claim_positions_)
    row.possible_claims.emplace_back(column, std::move(fields[position].text));
  return row;
}

void Layout::Describe(const char* noun, const TableNeeds& needs) const {
  std::vector<std::string> used;
  std::vector<std::string> unused;
  for (size_t i = 0; i < names_.size(); ++i) {
    const bool is_used = Reads(i) || std::ranges::count(kept_positions_, std::optional(i)) > 0;
    (is_used ? used : unused).push_back(names_[i].empty() ? absl::StrCat("(number ", i + 1, ")") : names_[i]);
  }
  needs.tell(absl::StrCat(noun, " used: ", Listed(used), unused.empty() ? "" : "; not used: " + Listed(unused)));
  for (const Misspelling& slip : misspellings_) {
    needs.tell(absl::StrCat("\"", names_[slip.position], "\" is not used; did you mean ", slip.meant, "?"));
  }
}

}  // namespace rxhash::tables
