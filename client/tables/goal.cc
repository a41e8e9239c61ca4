#include "client/tables/goal.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "client/tables/cells.h"
#include "engine/monero/difficulty.h"
#include "engine/system/status.h"

namespace rxhash::tables {
namespace {

using Goals = std::vector<Goal>;

std::string Reversed(std::string_view bytes) { return {bytes.rbegin(), bytes.rend()}; }

// The target is (bits & 0x7fffff) * 256^((bits >> 24) - 3).
absl::StatusOr<Goal> GoalOfBits(uint32_t bits) {
  constexpr uint32_t kSignBit = 0x800000;
  const uint32_t length = bits >> 24;
  const crypto::WideUint<4> mantissa{{bits & (kSignBit - 1)}};
  if (length < 3 || (bits & kSignBit) != 0 || mantissa.IsZero() || mantissa.BitWidth() + 8 * (length - 3) > 256) {
    return absl::InvalidArgumentError("the compact bits stand for no target");
  }
  const crypto::WideUint<4> target = crypto::ShiftLeft(mantissa, 8 * (length - 3));
  return Goal{.target = Reversed(AsText(BytesOf(target)))};
}

absl::StatusOr<Goal> GoalOfStratum(std::string bytes, const std::string& algorithm) {
  // YadaCoin's pools write a 64-bit number, where the others write its bytes from the least significant.
  const bool is_number = algorithm == "rx/yada";
  if (is_number) std::ranges::reverse(bytes);
  const uint64_t largest = is_number || bytes.size() == sizeof(uint64_t) ? UINT64_MAX : UINT32_MAX;
  bytes.resize(sizeof(uint64_t));
  const auto target = LoadBytes<uint64_t>(bytes.data());
  if (target == 0) return absl::InvalidArgumentError("target is zero");
  return Goal{.difficulty = std::to_string(largest / target)};
}

absl::StatusOr<Goal> GoalOfTarget(const std::string& bytes, Form form, const std::string& algorithm) {
  if (form == Form::kStratum && bytes.size() <= sizeof(uint64_t)) return GoalOfStratum(bytes, algorithm);
  if (form == Form::kBits && bytes.size() == sizeof(uint32_t)) {
    return GoalOfBits(LoadBytes<uint32_t>(Reversed(bytes).data()));
  }
  if (form == Form::kBigEndian && bytes.size() == sizeof(Hash256)) return Goal{.target = bytes};
  if (form == Form::kLittleEndian && bytes.size() == sizeof(Hash256)) return Goal{.target = Reversed(bytes)};
  return absl::InvalidArgumentError(
      absl::StrCat("target has ", 2 * bytes.size(), " hex digits, which does not fit ", OptionFor(kTarget, form)));
}

// A Bitcoin-style header has its bits at byte 72, little-endian. Gives them if the target repeats them.
std::optional<uint32_t> BitsOfHeader(const std::string& target, std::string_view input) {
  constexpr size_t kBitsOffset = 72;
  constexpr size_t kHeaderBytes = 80;
  if (input.size() < kHeaderBytes) return std::nullopt;
  const std::string_view held = input.substr(kBitsOffset, sizeof(uint32_t));
  const auto bits = LoadBytes<uint32_t>(held.data());
  return (target == held || target == Reversed(held)) && GoalOfBits(bits).ok() ? std::optional(bits) : std::nullopt;
}

// Whether some whole difficulty gives this target of 4 bytes, as it does for a pool.
bool IsQuotient(const std::string& target) {
  const auto value = LoadBytes<uint32_t>(target.data());
  return value != 0 && UINT32_MAX / (UINT32_MAX / value) == value;
}

absl::StatusOr<Goals> ReadBits(const Cell& cell) {
  const auto bytes = ReadHex("bits", cell.text);
  const bool is_hex = cell.type != Cell::Type::kNumber && bytes.ok() && bytes->size() == sizeof(uint32_t);
  const uint64_t bits = is_hex ? LoadBytes<uint32_t>(Reversed(*bytes).data()) : ReadWholeNumber(cell.text).value_or(0);
  RXHASH_ASSIGN_OR_RETURN(const Goal goal, GoalOfBits(bits <= UINT32_MAX ? bits : 0));
  return Goals{goal};
}

// Roughly how many hashes it takes to meet.
double WorkOf(const Goal& goal) {
  double number = 0;
  if (absl::SimpleAtod(goal.difficulty, &number)) return number;
  for (const unsigned char byte : goal.target) number = 256 * number + byte;
  return std::ldexp(1, 256) / (number + 1);
}

bool IsBitcoinsDifficultyOf(const Goal& goal, const std::string& text) {
  constexpr double kHashesPerUnit = 0x1p48 / 0xffff;
  double units = 0;
  return absl::SimpleAtod(text, &units) && std::abs(units * kHashesPerUnit / WorkOf(goal) - 1) < 0.01;
}

absl::StatusOr<Goals> ReadRowsDifficulty(const Row& row, const KnownForms& known) {
  const Cell cell = row.cells[kDifficulty].value_or(Cell());
  if (!row.HasValue(kDifficultyTop) || ReadWholeNumber(row.Text(kDifficultyTop)) == 0) {
    return ReadDifficulty(kDifficulty, cell, known);
  }
  const auto low = ReadWholeNumber(cell.text);
  const auto top = ReadWholeNumber(row.Text(kDifficultyTop));
  if (!low || !top) {
    return absl::InvalidArgumentError("difficulty and difficulty_top64 must both be whole numbers below 2^64");
  }
  return Goals{{.difficulty = monero::FormatDifficulty({{*low, *top}}),
                .description = "with " + OptionFor(kDifficulty, Form::kNumber)}};
}

absl::StatusOr<Goals> ReadTargetOrBits(const Row& row, const TargetContext& context, const KnownForms& known) {
  if (row.HasValue(kTarget) && !(row.HasValue(kBits) && row.Text(kBits) == row.Text(kTarget))) {
    return ReadTarget(*row.cells[kTarget], context, known);
  }
  if (row.HasValue(kBits)) return ReadBits(*row.cells[kBits]);
  return absl::InvalidArgumentError("the row has neither bits nor a target");
}

}  // namespace

absl::StatusOr<Goals> ReadTarget(const Cell& cell, const TargetContext& context, const KnownForms& known) {
  if (cell.type == Cell::Type::kNumber) return absl::InvalidArgumentError("target is a number, not a string of hex");
  RXHASH_ASSIGN_OR_RETURN(const std::string bytes, ReadHex("target", cell.text));
  Forms forms = FormsOf(kTarget, cell);
  if (forms.empty()) {
    return absl::InvalidArgumentError(absl::StrCat("target has ", 2 * bytes.size(), " hex digits, not 8, 16 or 64"));
  }
  if (const std::optional<Form> stated = known.Stated(kTarget)) {
    forms = {*stated};
  } else if (const std::optional<uint32_t> bits = BitsOfHeader(bytes, context.input)) {
    return Goals{*GoalOfBits(*bits)};
  } else if (forms.contains(Form::kBits) && context.is_stratum && IsQuotient(bytes)) {
    forms = {Form::kStratum};
  }

  Goals goals;
  absl::Status fault;
  for (const Form form : known.Narrowed(kTarget, forms)) {
    absl::StatusOr<Goal> goal = GoalOfTarget(bytes, form, context.algorithm);
    fault.Update(goal.status());
    if (!goal.ok()) continue;
    goal->description = "with " + OptionFor(kTarget, form) + (form == Form::kBits ? " (Bitcoin's compact bits)" : "");
    goals.push_back(*std::move(goal));
  }
  if (goals.empty()) return fault;
  return goals;
}

absl::StatusOr<Goals> ReadDifficulty(Column column, const Cell& cell, const KnownForms& known) {
  const std::optional<Form> stated = known.Stated(column);
  Forms forms = stated ? Forms{*stated} : known.Narrowed(column, FormsOf(column, cell));
  if (forms.empty()) forms = {Form::kNumber};  // To learn what is wrong with it.
  Goals goals;
  for (const Form form : forms) {
    RXHASH_ASSIGN_OR_RETURN(const std::string digits, ReadDifficulty(cell.text, form == Form::kHex ? 16 : 10));
    if (!goals.empty() && goals.front().difficulty == digits) continue;
    goals.push_back({.difficulty = digits, .description = "with " + OptionFor(column, form)});
  }
  return goals;
}

absl::StatusOr<Goals> ReadGoals(const Row& row, const TargetContext& context, const KnownForms& known) {
  const std::optional<Form> stated = known.Stated(kDifficulty);
  if (!row.HasValue(kDifficulty) || stated == Form::kBitcoin) return ReadTargetOrBits(row, context, known);
  absl::StatusOr<Goals> goals = ReadRowsDifficulty(row, known);
  if (stated || (!row.HasValue(kTarget) && !row.HasValue(kBits))) return goals;

  // The row says twice how much work it asks for. Where the two disagree, each is a reading.
  absl::StatusOr<Goals> others = ReadTargetOrBits(row, context, {.stated = known.stated});
  if (!others.ok()) return row.HasValue(kBits) ? others : goals;  // Another program may mean anything by "target".
  for (const Goal& other : *others) {
    if (!other.target.empty() && IsBitcoinsDifficultyOf(other, row.Text(kDifficulty))) return Goals{other};
    if (!goals.ok()) continue;
    // Stratum's target is rounded, by less than half, and one of 4 bytes cannot say more than 2^32.
    const auto agrees = [&](const Goal& goal) {
      const double work = WorkOf(other) == UINT32_MAX ? std::min<double>(WorkOf(goal), UINT32_MAX) : WorkOf(goal);
      return std::abs(std::log2(work / WorkOf(other))) < 1;
    };
    if (const auto same = std::ranges::find_if(*goals, agrees); same != goals->end()) return Goals{*same};
  }
  if (!goals.ok()) return goals;
  for (Goal& other : *others) {
    other.description = absl::StrCat("by its ", row.HasValue(kTarget) ? "target" : "compact bits", ", with ",
                                     OptionFor(kDifficulty, Form::kBitcoin));
    goals->push_back(std::move(other));
  }
  return goals;
}

absl::StatusOr<Goal> OnlyReading(const char* name, const absl::StatusOr<Goals>& goals) {
  RXHASH_RETURN_IF_ERROR(goals.status());
  if (goals->size() == 1) return goals->front();
  return absl::InvalidArgumentError(
      absl::StrCat(name, " can be read in two ways: ", goals->front().description, ", or ", goals->back().description));
}

}  // namespace rxhash::tables
