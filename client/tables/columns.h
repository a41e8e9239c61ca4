// What the names of a table's columns, or of a JSON object's fields, mean.
#pragma once

#include <array>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/text/json_reader.h"

namespace rxhash::tables {

// `hash` reads those before kBlock.
enum Column : size_t {
  kAlgorithm,
  kAlgo,  // Stratum's name for it.
  kKey,
  kInput,
  kBlob,  // Stratum's hashing blob, or monerod's whole block.
  kNonce,
  kBlock,
  kDifficulty,
  kDifficultyTop,
  kTarget,
  kBits,
  kBlockDifficulty,
  kClaimedHash,
  kPowHash,  // These three may or may not hold a claim, and may come more than once.
  kResult,
  kCommitment,
};

// The columns that a row has at most once.
inline constexpr size_t kCellCount = kPowHash;

// A value, and what JSON says of its type.
struct Cell {
  using Type = JsonValue::Type;

  std::string text;
  std::optional<Type> type;
  friend bool operator==(const Cell&, const Cell&) = default;
};

// A value under a name that is not ours, but looks like that of a claim, a nonce or an algorithm. It is never used. The
// row gets the fault unless the value agrees with the rest of the row, since the verdict would rest on leaving it out.
struct Lookalike {
  Column column;
  std::string text;
  std::string fault;
  bool may_be_block_id = false;
};

struct Row {
  int64_t line_number = 0;                            // Zero if the row is from no file.
  int64_t header_line_number = 0;                     // Of the header that names its columns. Zero in JSON.
  absl::Status fault;                                 // Why its fields could not be matched to the columns.
  std::array<std::optional<Cell>, kCellCount> cells;  // Absent where the table has no such column.
  std::vector<std::pair<Column, std::string>> possible_claims;
  std::vector<Lookalike> lookalikes;
  bool has_job_id = false;        // As stratum's jobs and shares do.
  bool announces_job = false;     // It is stratum's message "job".
  bool is_submit = false;         // It is a stratum submit and its job, whose nonce and target have stratum's forms.
  std::vector<std::string> kept;  // The values of TableNeeds::kept_names.

  bool Has(Column column) const { return cells[column].has_value(); }
  bool HasValue(Column column) const { return Has(column) && !Text(column).empty() && Text(column) != "-"; }
  const std::string& Text(Column column) const { return cells[column]->text; }
};

// From the user's own name for a column to ours, both folded.
using Renames = std::map<std::string, std::string>;

// From words such as "blob=header_hex".
absl::StatusOr<Renames> ReadRenames(const std::vector<std::string>& words);

// A name in lower case, and without the marks between words.
std::string Folded(std::string_view name);

// The first few names, each cut to a length that a terminal can show.
std::string Listed(std::vector<std::string> names);

// What the caller asks of a table.
struct TableNeeds {
  bool verifies = false;
  bool has_key = false;  // Whether an option gives this for every row.
  bool has_difficulty = false;
  bool has_target = false;
  std::vector<std::string> kept_names;
  Renames renames;
  // Hears which columns are used, and what else the user should know of the file as a whole.
  std::function<void(const std::string&)> tell = [](const std::string&) {};
};

// Which field holds each column.
class Layout {
 public:
  // Fails if a column that is needed is missing, or two names mean the same.
  static absl::StatusOr<Layout> Of(std::vector<std::string> names, const TableNeeds& needs);

  // Whether a line with these fields is a table's header.
  static bool NamesAProof(const std::vector<std::string>& names, const TableNeeds& needs);

  const std::vector<std::string>& names() const { return names_; }
  std::optional<size_t> PositionOf(Column column) const;
  bool Reads(size_t position) const { return columns_[position].has_value(); }

  // Fails unless every name of --keep is there.
  absl::Status CheckKept(const TableNeeds& needs) const;

  // A row of fewer fields than names gets only its kept values.
  Row Pick(int64_t line_number, std::vector<Cell> fields) const;

  // Tells the user which names are used and which are not.
  void Describe(const char* noun, const TableNeeds& needs) const;

 private:
  absl::Status Assign(const TableNeeds& needs);
  void FindSimilarNames(const TableNeeds& needs);
  bool Has(Column column) const { return PositionOf(column).has_value(); }
  bool Uses(size_t position) const;  // As a column, or for --keep.

  // A name that is like one of ours.
  struct SimilarName {
    size_t position;
    Column column;
    std::string meant;
    bool is_slip;  // If not, it is made of other words, as share_hash is.
  };

  std::vector<std::string> names_;
  std::vector<std::optional<Column>> columns_;  // What each field holds.
  std::vector<std::optional<size_t>> kept_positions_;
  std::vector<SimilarName> similar_names_;
  std::optional<size_t> method_position_;
  bool has_job_id_ = false;
};

}  // namespace rxhash::tables
