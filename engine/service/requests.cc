#include "engine/service/requests.h"

#include "absl/strings/cord.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"

namespace rxhash::service {
namespace {

constexpr char kFlawPayload[] = "rxhash/flaw";

template <typename... Words>
absl::Status Refuse(Flaw flaw, const Words&... words) {
  absl::Status status = absl::InvalidArgumentError(absl::StrCat(words...));
  status.SetPayload(kFlawPayload, absl::Cord(std::string(1, static_cast<char>(flaw))));
  return status;
}

absl::Status CheckLength(std::string_view bytes, size_t limit, const char* what, Flaw flaw) {
  if (bytes.size() <= limit) return absl::OkStatus();
  return Refuse(flaw, "the ", what, " has ", bytes.size(), " bytes; the limit is ", limit);
}

// The block parser is Monero's alone, and cannot know whose block it was given.
absl::Status UnsupportedBlock(absl::string_view cause) {
  return Refuse(Flaw::kUnsupportedBlock, cause, "; for another chain's block, send its hashing blob");
}

}  // namespace

std::optional<Flaw> FlawOf(const absl::Status& status) {
  const auto payload = status.GetPayload(kFlawPayload);
  return payload ? std::optional(static_cast<Flaw>((*payload)[0])) : std::nullopt;
}

absl::StatusOr<const randomx::Algorithm*> AlgorithmNamed(std::string_view name) {
  // No algorithm has so long a name. Every item of a request may share this one, so the rest of it is never read.
  constexpr size_t kShown = 64;
  if (const auto* found = randomx::FindAlgorithm(name.empty() ? "rx/0" : name.substr(0, kShown))) return found;
  std::string known_names;
  for (const randomx::Algorithm& known : randomx::Algorithms()) known_names.append(" ").append(known.name);
  return Refuse(Flaw::kUnknownAlgorithm, "unknown algorithm \"", absl::CHexEscape(std::string(name.substr(0, kShown))),
                name.size() > kShown ? "..." : "", "\"; the known ones are", known_names);
}

absl::Status CheckKey(std::string_view key, const ItemLimits& limits) {
  return CheckLength(key, limits.key_bytes, "key", Flaw::kKeyTooLong);
}

absl::Status CheckInput(std::string_view input, const ItemLimits& limits) {
  return CheckLength(input, limits.input_bytes, "input", Flaw::kInputTooLong);
}

absl::StatusOr<monero::Block> ReadBlock(std::string_view blob, const ItemLimits& limits) {
  if (absl::Status fits = CheckLength(blob, limits.block_bytes, "block", Flaw::kBlockTooLong); !fits.ok()) return fits;
  absl::StatusOr<monero::Block> block = monero::ParseBlock(AsBytes(blob));
  if (block.ok()) return block;
  if (absl::IsUnimplemented(block.status())) return UnsupportedBlock(block.status().message());
  if (monero::IsOfAnotherFormat(block.status())) {
    return UnsupportedBlock("unsupported block: it is not in Monero's format");
  }
  return Refuse(Flaw::kMalformedBlock, block.status().message());
}

absl::StatusOr<const randomx::Algorithm*> AlgorithmOf(const monero::Block& block, const randomx::Algorithm* named) {
  absl::StatusOr<const randomx::Algorithm*> algorithm = monero::AlgorithmForVersion(block.major_version);
  if (!algorithm.ok()) return UnsupportedBlock(algorithm.status().message());
  if (named == nullptr || named == *algorithm) return algorithm;
  return Refuse(Flaw::kAlgorithmMismatch, "a Monero block of version ", block.major_version, " uses ",
                std::string((*algorithm)->name), ", not ", std::string(named->name));
}

absl::StatusOr<scheduler::NonceRange> NonceRangeOf(const scheduler::Item& item, std::optional<int64_t> offset,
                                                   int64_t first, int64_t count) {
  constexpr size_t kNonceBytes = 4;
  constexpr int64_t kNonceEnd = int64_t{1} << 32;
  if (!offset) offset = item.algorithm->nonce_offset;
  if (!offset) {
    return Refuse(Flaw::kInvalidNonceOffset, std::string(item.algorithm->name),
                  " has no usual nonce offset, so give one");
  }
  if (*offset < 0 || *offset + kNonceBytes > item.input.size()) {
    return Refuse(Flaw::kInvalidNonceOffset, "a 4-byte nonce at offset ", *offset,
                  " lies outside the input, which has ", item.input.size(), " bytes");
  }
  if (first < 0 || count < 1 || count > kNonceEnd - first) {
    return Refuse(Flaw::kInvalidNonceRange, count, " nonces from ", first,
                  " is no range of at least one nonce within 0 to 2^32 - 1");
  }
  return scheduler::NonceRange{.algorithm = item.algorithm,
                               .key = item.key,
                               .blob = item.input,
                               .nonce_offset = static_cast<size_t>(*offset),
                               .first_nonce = static_cast<uint32_t>(first),
                               .count = static_cast<uint64_t>(count),
                               .target = item.target};
}

absl::StatusOr<Duration> PinTime(bool pin, double seconds) {
  if (pin && seconds > 0 && seconds <= ToSeconds(std::chrono::years(10))) return FromSeconds(seconds);
  return Refuse(Flaw::kInvalidPinDuration, "pin_duration needs pin, and must be above zero and at most ten years");
}

}  // namespace rxhash::service
