#include "client/tables/forms.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "client/tables/cells.h"

namespace rxhash::tables {
namespace {

struct FormName {
  const char* word;
  Column column;
  Form form;
};

constexpr FormName kFormNames[] = {
    {"nonce=hex", kNonce, Form::kHex},
    {"nonce=number", kNonce, Form::kNumber},
    {"difficulty=number", kDifficulty, Form::kNumber},
    {"difficulty=hex", kDifficulty, Form::kHex},
    {"difficulty=bitcoin", kDifficulty, Form::kBitcoin},
    {"block_difficulty=number", kBlockDifficulty, Form::kNumber},
    {"block_difficulty=hex", kBlockDifficulty, Form::kHex},
    {"target=stratum", kTarget, Form::kStratum},
    {"target=bits", kTarget, Form::kBits},
    {"target=big-endian", kTarget, Form::kBigEndian},
    {"target=little-endian", kTarget, Form::kLittleEndian},
};

// Bytes come in whole 4-byte words, and a number is not written with zeros before it.
Forms FormsOfNonce(std::string_view text) {
  Forms forms;
  const auto bytes = ReadHex("", text);
  if (bytes.ok() && !bytes->empty() && bytes->size() % 4 == 0) forms.insert(Form::kHex);
  if (ReadWholeNumber(text) && (forms.empty() || !IsZeroPadded(text))) forms.insert(Form::kNumber);
  return forms;
}

// No chain asks for more than 2^128 hashes, so a reading that does is not meant.
Forms FormsOfTarget(std::string_view text) {
  const std::string bytes = ReadHex("", text).value_or("");
  if (bytes.size() == 32) {
    const bool has_zeros_last = bytes.front() != 0 && bytes.back() == 0 && bytes.find_last_not_of('\0') >= 16;
    return has_zeros_last ? Forms{Form::kBigEndian, Form::kLittleEndian} : Forms{Form::kBigEndian};
  }
  if (bytes.size() != 4) return bytes.size() == 8 ? Forms{Form::kStratum} : Forms{};
  // Bits are a length in bytes, and then the target's first three bytes with the sign bit clear.
  const bool could_be_bits =
      bytes[0] > 16 && bytes[0] <= 33 && (bytes[1] & 0x80) == 0 && (bytes[1] != 0 || bytes[2] != 0);
  return could_be_bits ? Forms{Form::kStratum, Form::kBits} : Forms{Form::kStratum};
}

Forms FormsOfDifficulty(std::string_view text) {
  if (!IsZeroPadded(text)) return ReadDifficulty(text).ok() ? Forms{Form::kNumber} : Forms{};
  return ReadDifficulty(text, 10).ok() ? Forms{Form::kHex, Form::kNumber} : Forms{Form::kHex};
}

}  // namespace

Forms FormsOf(Column column, const Cell& cell) {
  if (cell.type == Cell::Type::kNumber) return {Form::kNumber};
  if (column == kNonce) return FormsOfNonce(cell.text);
  return column == kTarget ? FormsOfTarget(cell.text) : FormsOfDifficulty(cell.text);
}

absl::StatusOr<StatedForms> ReadStatedForms(const std::vector<std::string>& words) {
  StatedForms stated;
  for (const std::string& word : words) {
    const auto* name = std::ranges::find(kFormNames, word, &FormName::word);
    if (name == std::end(kFormNames)) {
      std::string message = absl::StrCat("--form ", word, " is none of");
      for (const FormName& known : kFormNames) absl::StrAppend(&message, " ", known.word);
      return absl::InvalidArgumentError(message);
    }
    if (stated.try_emplace(name->column, name->form).first->second != name->form) {
      return absl::InvalidArgumentError(absl::StrCat("--form ", word, " gives its column a second form"));
    }
  }
  return stated;
}

std::string OptionFor(Column column, Form form) {
  const auto* name = std::ranges::find_if(
      kFormNames, [&](const FormName& known) { return known.column == column && known.form == form; });
  return absl::StrCat("--form ", name == std::end(kFormNames) ? "" : name->word);
}

std::optional<Form> KnownForms::Stated(Column column) const {
  const auto found = stated.find(column);
  return found == stated.end() ? std::nullopt : std::optional(found->second);
}

Forms KnownForms::Narrowed(Column column, const Forms& forms) const {
  const std::optional<Form> form = forms.size() > 1 ? shown(column) : std::nullopt;
  return form && forms.contains(*form) ? Forms{*form} : forms;
}

}  // namespace rxhash::tables
