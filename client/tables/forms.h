// The forms in which a nonce, a target or a difficulty is written, and how a value's form is settled.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "client/tables/columns.h"

namespace rxhash::tables {

enum class Form {
  kHex,           // A nonce's bytes in order, or a difficulty in zero-padded hex.
  kNumber,        // A nonce or a difficulty as a whole number.
  kBitcoin,       // A difficulty in Bitcoin's units, which restates the row's bits or target.
  kStratum,       // A target of 8 or 16 digits.
  kBits,          // A target as Bitcoin's compact bits.
  kBigEndian,     // A target of 64 digits.
  kLittleEndian,  // The same with its bytes reversed.
};
using Forms = std::set<Form>;

// The forms that the value could have, going by its spelling alone.
Forms FormsOf(Column column, const Cell& cell);

// The forms that the user has stated.
using StatedForms = std::map<Column, Form>;

// From words such as "nonce=hex".
absl::StatusOr<StatedForms> ReadStatedForms(const std::vector<std::string>& words);

// Such as "--form nonce=hex".
std::string OptionFor(Column column, Form form);

// What is known of forms from outside a row.
struct KnownForms {
  StatedForms stated;
  std::function<std::optional<Form>(Column)> shown = [](Column) { return std::nullopt; };  // By the other rows.

  std::optional<Form> Stated(Column column) const;

  // Of several forms, only the one that the column's other rows show. All of them if those show none of them.
  Forms Narrowed(Column column, const Forms& forms) const;
};

}  // namespace rxhash::tables
