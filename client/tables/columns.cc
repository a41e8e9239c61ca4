#include "client/tables/columns.h"

#include <functional>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "client/tables/cells.h"
#include "client/tables/spelling.h"
#include "engine/randomx/algorithm.h"
#include "engine/system/status.h"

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

const std::vector<std::string>& FoldedColumnNames() {
  static const std::vector<std::string> names = [] {
    std::vector<std::string> folded(std::size(kColumnNames));
    std::ranges::transform(kColumnNames, folded.begin(), Folded, &ColumnName::name);
    return folded;
  }();
  return names;
}

template <typename List, typename Value>
std::optional<size_t> IndexOf(const List& list, const Value& value) {
  const auto found = std::ranges::find(list, value);
  return found == list.end() ? std::nullopt : std::optional<size_t>(found - list.begin());
}

// Nothing for a name that the command does not read.
std::optional<Column> Meaning(std::string_view name, const TableNeeds& needs) {
  const std::optional<size_t> index = IndexOf(FoldedColumnNames(), Folded(name));
  if (!index || (!needs.verifies && kColumnNames[*index].column >= kBlock)) return std::nullopt;
  return kColumnNames[*index].column;
}

bool IsProof(std::optional<Column> column) { return column == kInput || column == kBlob || column == kBlock; }

// Gives the folded names their meaning under --column. A column that had that meaning by its own name loses it.
absl::Status Rename(std::vector<std::string>& folded, const TableNeeds& needs) {
  for (std::string& name : folded) {
    const std::optional<Column> own = Meaning(name, needs);
    const auto takes_its_place = [&](const auto& rename) {
      const std::optional<Column> given = Meaning(rename.second, needs);
      return given == own || (IsProof(given) && IsProof(own));
    };
    if (const auto renamed = needs.renames.find(name); renamed != needs.renames.end()) {
      name = renamed->second;
    } else if (own && std::ranges::any_of(needs.renames, takes_its_place)) {
      name.clear();
    }
  }
  // Several files may each have a name of their own for one column, and need only that one.
  for (const auto& [theirs, ours] : needs.renames) {
    if (!IndexOf(folded, ours))
      return absl::InvalidArgumentError(absl::StrCat("has no column named ", theirs, " for --column"));
  }
  return absl::OkStatus();
}

// Whether the text is what an optional column would hold, of those that can change a verdict.
bool CouldChangeTheVerdict(Column column, const std::string& text) {
  if (column == kAlgorithm || column == kAlgo) return randomx::FindAlgorithm(text) != nullptr;
  const size_t byte_count = ReadHex("", text).value_or("").size();
  if (column == kNonce) return byte_count > 0 || ReadWholeNumber(text);
  return column >= kClaimedHash && byte_count == sizeof(Hash256);
}

// Our name for what a folded name such as "sharehash" or "noncehex" says. Other words, as in "prevhash" or
// "extranonce", make it something else.
std::string_view Paraphrased(absl::string_view name) {
  const auto take_one_of = [&name](std::initializer_list<const char*> words) {
    return std::ranges::any_of(words, [&name](const char* word) { return absl::ConsumePrefix(&name, word); });
  };
  std::string_view meaning;
  while (!name.empty()) {
    if (take_one_of({"claimed", "claim", "hash", "result", "pow"})) {
      meaning = meaning.empty() ? "claimed_hash" : meaning;
    } else if (take_one_of({"nonce"})) {
      meaning = "nonce";
    } else if (take_one_of({"algorithm", "algo"})) {
      meaning = "algorithm";
    } else if (!take_one_of({"expected", "reported", "submitted", "miner", "share", "proof", "randomx", "rx", "hex",
                             "value", "name"})) {
      return "";
    }
  }
  return meaning;
}

}  // namespace

std::string Folded(std::string_view name) {
  std::string folded = absl::AsciiStrToLower({name.data(), name.size()});
  std::erase_if(folded, [](char c) { return c == ' ' || c == '_' || c == '-'; });
  return folded;
}

std::string Listed(std::vector<std::string> names) {
  constexpr size_t kMostNames = 40;
  constexpr size_t kLongestName = 60;
  const size_t count = names.size();
  names.resize(std::min(count, kMostNames));
  for (std::string& name : names) name.resize(std::min(name.size(), kLongestName));
  return absl::StrJoin(names, ", ") + (count > kMostNames ? absl::StrCat(" and ", count - kMostNames, " more") : "");
}

absl::StatusOr<Renames> ReadRenames(const std::vector<std::string>& words) {
  Renames renames;
  for (const std::string& word : words) {
    const std::pair<std::string, std::string> sides = absl::StrSplit(word, absl::MaxSplits('=', 1));
    const std::string ours = Folded(sides.first);
    if (!IndexOf(FoldedColumnNames(), ours) || Folded(sides.second).empty()) {
      return absl::InvalidArgumentError(
          absl::StrCat("--column ", word,
                       " is not NAME=THEIRS, where NAME is a column of ours such as key, blob, nonce or difficulty"));
    }
    if (renames.try_emplace(Folded(sides.second), ours).first->second != ours) {
      return absl::InvalidArgumentError(absl::StrCat("--column gives ", sides.second, " two meanings"));
    }
  }
  return renames;
}

bool Layout::NamesAProof(const std::vector<std::string>& names, const TableNeeds& needs) {
  return std::ranges::any_of(names, [&needs](const std::string& name) {
    const auto renamed = needs.renames.find(Folded(name));
    return IsProof(Meaning(renamed != needs.renames.end() ? renamed->second : name, needs));
  });
}

absl::Status Layout::Assign(const TableNeeds& needs) {
  std::vector<std::string> folded(names_.size());
  std::ranges::transform(names_, folded.begin(), Folded);
  const auto position_of = [&folded](std::string_view name) { return IndexOf(folded, Folded(name)); };
  for (const std::string& name : needs.kept_names) kept_positions_.push_back(position_of(name));
  method_position_ = position_of("method");
  has_job_id_ = position_of("job_id").has_value();

  if (const absl::Status renamed = Rename(folded, needs); !renamed.ok()) {
    return absl::InvalidArgumentError(absl::StrCat(renamed.message(), "; it has ", Listed(names_)));
  }
  for (const std::string& name : folded) columns_.push_back(Meaning(name, needs));
  const auto drop = [this](Column column) { std::ranges::replace(columns_, std::optional(column), std::nullopt); };
  if (Has(kInput) || Has(kBlock)) drop(kBlob);
  if (!Has(kDifficulty) && needs.has_difficulty) drop(kTarget);
  if (!Has(kDifficulty) && (needs.has_difficulty || needs.has_target)) drop(kBits);
  // Beside wide_difficulty, monerod's `difficulty` has only the low 64 bits.
  const bool is_wide = position_of("wide_difficulty").has_value();
  if (is_wide || !Has(kDifficulty)) drop(kDifficultyTop);
  for (size_t i = 0; i < names_.size(); ++i) {
    if (is_wide && folded[i] == "difficulty") columns_[i].reset();
    if (!Reads(i) || *columns_[i] >= kCellCount || PositionOf(*columns_[i]) == i) continue;
    return absl::InvalidArgumentError(absl::StrCat("has two columns where \"", names_[*PositionOf(*columns_[i])],
                                                   "\" and \"", names_[i], "\" mean the same; remove or rename one"));
  }
  return absl::OkStatus();
}

// A name that the user keeps is the user's own.
void Layout::FindSimilarNames(const TableNeeds& needs) {
  for (size_t i = 0; i < names_.size(); ++i) {
    if (Uses(i)) continue;
    const std::string folded = Folded(names_[i]);
    const auto near = NearMiss(folded, FoldedColumnNames());
    if (near && FoldedColumnNames()[*near] == folded) continue;
    // Beside a column that is plainly the claim, as in monerod's replies, `hash` is something else.
    if (folded == "hash" && (Has(kPowHash) || Has(kClaimedHash))) continue;
    const std::string_view said = Paraphrased(folded);
    if (const std::optional<Column> column = Meaning(said, needs)) {
      similar_names_.push_back({i, *column, std::string(said), false});
      continue;
    }
    if (!near) continue;
    const ColumnName& meant = kColumnNames[*near];
    if (Has(meant.column) || !Meaning(meant.name, needs)) continue;
    similar_names_.push_back({i, meant.column, std::string(meant.name), true});
  }
}

absl::StatusOr<Layout> Layout::Of(std::vector<std::string> names, const TableNeeds& needs) {
  Layout layout;
  layout.names_ = std::move(names);
  RXHASH_RETURN_IF_ERROR(layout.Assign(needs));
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
  layout.FindSimilarNames(needs);
  return layout;
}

std::optional<size_t> Layout::PositionOf(Column column) const { return IndexOf(columns_, std::optional(column)); }

bool Layout::Uses(size_t position) const {
  return Reads(position) || IndexOf(kept_positions_, std::optional(position));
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
  for (const auto& [position, column, meant, is_slip] : similar_names_) {
    if (!CouldChangeTheVerdict(column, fields[position].text)) continue;
    const std::string& name = names_[position];
    row.lookalikes.push_back(
        {column, fields[position].text,
         absl::StrCat("\"", name, "\" may mean ", meant, ", and does not agree with the row; give --column ", meant,
                      "=", name, ", or if it is your own, name it in --keep"),
         Folded(name) == "hash"});
  }
  row.announces_job = method_position_ && fields[*method_position_].text == "job";
  for (size_t i = 0; i < columns_.size(); ++i) {
    if (!Reads(i)) continue;
    if (*columns_[i] < kCellCount) {
      row.cells[*columns_[i]] = std::move(fields[i]);
    } else {
      row.possible_claims.emplace_back(*columns_[i], std::move(fields[i].text));
    }
  }
  return row;
}

void Layout::Describe(const char* noun, const TableNeeds& needs) const {
  std::vector<std::string> used;
  std::vector<std::string> unused;
  for (size_t i = 0; i < names_.size(); ++i) {
    (Uses(i) ? used : unused).push_back(names_[i].empty() ? absl::StrCat("(number ", i + 1, ")") : names_[i]);
  }
  needs.tell(absl::StrCat(noun, " used: ", Listed(used), unused.empty() ? "" : "; not used: " + Listed(unused)));
  for (const SimilarName& slip : similar_names_) {
    if (!slip.is_slip) continue;
    needs.tell(absl::StrCat("\"", names_[slip.position], "\" is not used; did you mean ", slip.meant, "?"));
  }
}

}  // namespace rxhash::tables
