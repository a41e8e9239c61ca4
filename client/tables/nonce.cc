#include "client/tables/nonce.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "client/tables/cells.h"
#include "engine/crypto/bytes.h"

namespace rxhash::tables {
namespace {

constexpr size_t kNonceBytes = 4;

// A nonce in one of its forms.
struct Nonce {
  Form form;
  std::string bytes;  // As they are written into a template. Empty for a number that 4 bytes cannot hold.
  std::string wide;   // A number as 8 big-endian bytes, as Tari and Epic Cash have it.
};

std::optional<Nonce> ReadNonce(const std::string& text, Form form) {
  if (form == Form::kHex) {
    const std::string bytes = ReadHex("", text).value_or("");
    return bytes.empty() ? std::nullopt : std::optional(Nonce{form, bytes});
  }
  const std::optional<uint64_t> number = ReadWholeNumber(text);
  if (!number) return std::nullopt;
  const std::string_view bytes = AsText(BytesOf(*number));
  return Nonce{form, std::string(bytes.substr(0, *number <= UINT32_MAX ? kNonceBytes : 0)),
               std::string(bytes.rbegin(), bytes.rend())};
}

bool HoldsAt(const std::string& input, size_t offset, const std::string& bytes) {
  return !bytes.empty() && offset <= input.size() && input.compare(offset, bytes.size(), bytes) == 0;
}

bool HoldsInItsPlace(const NonceSite& site, const Nonce& nonce) {
  if (!site.offset) return false;
  if (site.source != NonceSite::Source::kOption && nonce.bytes.size() != kNonceBytes) return false;
  const bool holds_wide = site.source == NonceSite::Source::kOption && HoldsAt(site.input, *site.offset, nonce.wide);
  return HoldsAt(site.input, *site.offset, nonce.bytes) || holds_wide;
}

// Whether the input is a finished header of another chain. Bytes that match anywhere else are chance, or a miner's
// choice.
bool IsFinishedHeader(const NonceSite& site, const Nonce& nonce) {
  constexpr size_t kBitcoinOffset = 76;
  constexpr size_t kTariOffset = 35;
  if (site.source != NonceSite::Source::kAlgorithm) return false;
  const auto holds = [&](size_t offset, const std::string& bytes) {
    return HoldsAt(site.input, offset, bytes) || (!bytes.empty() && site.input.ends_with(bytes));
  };
  return holds(kBitcoinOffset, nonce.bytes) || holds(kTariOffset, nonce.wide);
}

// A template's place is blank, but for the byte that NiceHash's pools set and their miners repeat.
bool IsTemplateFor(const NonceSite& site, const Nonce& nonce) {
  if (!site.IsBlank() || nonce.bytes.size() != kNonceBytes) return false;
  const char reserved = site.input[*site.offset + kNonceBytes - 1];
  return reserved == 0 || reserved == nonce.bytes.back();
}

bool Fits(const NonceSite& site, const Nonce& nonce) {
  if (!site.offset || nonce.bytes.empty()) return false;
  if (site.source != NonceSite::Source::kOption) return nonce.bytes.size() == kNonceBytes;
  return *site.offset + nonce.bytes.size() <= site.input.size();
}

void Add(std::vector<InputReading>& readings, InputReading reading) {
  if (std::ranges::count(readings, reading.bytes, &InputReading::bytes) == 0) readings.push_back(std::move(reading));
}

InputReading AsItIs(const NonceSite& site) { return {site.input, "with the input as it is"}; }

InputReading WithNonce(const NonceSite& site, const Nonce& nonce, bool names_form) {
  return {std::string(site.input).replace(*site.offset, nonce.bytes.size(), nonce.bytes),
          names_form ? "with " + OptionFor(kNonce, nonce.form) : absl::StrCat("with --nonce-offset ", *site.offset)};
}

// Stratum's nonce, a string in JSON, is hex unless the file's other strings are numbers.
Forms SettleForms(const Cell& cell, const Forms& forms, const KnownForms& known) {
  Forms narrowed = known.Narrowed(kNonce, forms);
  const bool is_stratums = cell.type == Cell::Type::kString && !absl::StartsWithIgnoreCase(cell.text, "0x");
  return narrowed.size() > 1 && is_stratums ? Forms{Form::kHex} : narrowed;
}

std::vector<Nonce> ReadNonces(const Cell& cell, const Forms& forms) {
  std::vector<Nonce> nonces;
  for (const Form form : forms) {
    if (std::optional<Nonce> nonce = ReadNonce(cell.text, form)) nonces.push_back(*std::move(nonce));
  }
  return nonces;
}

}  // namespace

absl::StatusOr<InputReadings> ApplyNonce(const NonceSite& site, const Cell& cell, const KnownForms& known,
                                         bool has_claim) {
  const std::optional<Form> stated = known.Stated(kNonce);
  const Forms forms = stated ? Forms{*stated} : FormsOf(kNonce, cell);
  std::vector<Nonce> nonces = ReadNonces(cell, forms);
  if (nonces.empty()) {
    return absl::InvalidArgumentError(stated ? "the nonce is not in the form that --form gives"
                                             : "the nonce is neither 8 hex digits nor a whole number");
  }
  const auto is_in = [&](const Nonce& nonce) {
    return HoldsInItsPlace(site, nonce) || (IsFinishedHeader(site, nonce) && !IsTemplateFor(site, nonce));
  };
  if (std::ranges::any_of(nonces, is_in)) return InputReadings{{AsItIs(site)}};
  if (!has_claim) nonces = ReadNonces(cell, SettleForms(cell, forms, known));

  const bool is_overwritten =
      site.source == NonceSite::Source::kOption || (site.source == NonceSite::Source::kFormat && site.is_job);
  InputReadings result;
  for (const Nonce& nonce : nonces) {
    if (!Fits(site, nonce) || !(is_overwritten || IsTemplateFor(site, nonce))) continue;
    Add(result.readings, WithNonce(site, nonce, nonces.size() > 1));
    if (IsFinishedHeader(site, nonce)) Add(result.readings, AsItIs(site));
  }
  if (!result.readings.empty()) return result;
  if (is_overwritten) return absl::InvalidArgumentError("the nonce does not fit its place in the input");

  result.doubt = site.source == NonceSite::Source::kFormat
                     ? absl::StrCat("the input holds another nonce than the row's; --nonce-offset ", *site.offset,
                                    " puts the row's in its place")
                     : "the input does not show where its nonce goes; give --nonce-offset";
  result.readings = {AsItIs(site)};
  for (const Nonce& nonce : nonces) {
    if (Fits(site, nonce)) Add(result.readings, WithNonce(site, nonce, nonces.size() > 1));
  }
  return result;
}

}  // namespace rxhash::tables
