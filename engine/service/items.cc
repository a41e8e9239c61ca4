#include "engine/service/items.h"

#include "absl/strings/str_cat.h"
#include "engine/system/status.h"
#include "engine/text/text.h"

namespace rxhash::service {
namespace {

template <typename... Words>
absl::Status Refuse(Reason reason, const Words&... words) {
  return Error(reason, absl::StrCat(words...));
}

// The block parser is Monero's alone, and cannot know whose block it was given.
absl::Status UnsupportedBlock(absl::string_view cause) {
  return Refuse(Reason::kUnsupportedBlock, cause, "; for another chain's block, send its hashing blob");
}

absl::StatusOr<scheduler::Item> KeyedItem(const GivenItem& given, const ItemLimits& limits) {
  RXHASH_ASSIGN_OR_RETURN(const randomx::Algorithm* algorithm, AlgorithmNamed(given.algorithm));
  if (!given.key) return Refuse(Reason::kKeyMissing, "no key is given");
  RXHASH_RETURN_IF_ERROR(CheckLength(*given.key, limits.key_bytes, "key", Reason::kKeyTooLong));
  return scheduler::Item{.algorithm = algorithm, .key = AsBytes(*given.key)};
}

absl::Status SetGoal(const GivenItem& given, scheduler::Item& item) {
  RXHASH_ASSIGN_OR_RETURN(item.target, given.target);
  if (!item.target.is_given()) return Refuse(Reason::kInvalidDifficulty, "no difficulty is given");
  RXHASH_ASSIGN_OR_RETURN(item.block_target, given.block_target);
  if (given.claimed_hash.empty()) return absl::OkStatus();
  if (given.claimed_hash.size() != sizeof(Hash256)) {
    return Refuse(Reason::kInvalidClaimedHash, "the claimed hash has ", given.claimed_hash.size(), " bytes, not 32");
  }
  item.claimed_hash = LoadBytes<Hash256>(given.claimed_hash.data());
  return absl::OkStatus();
}

absl::Status SetInput(const GivenItem& given, const ItemLimits& limits, scheduler::Item& item) {
  if (!given.input) return Refuse(Reason::kInputMissing, "neither an input nor a block is given");
  item.input = AsBytes(*given.input);
  return CheckLength(*given.input, limits.input_bytes, "input", Reason::kInputTooLong);
}

// The block's version chooses the algorithm, and one that the caller has named must agree.
absl::Status SetBlock(const GivenItem& given, const ItemLimits& limits, scheduler::Item& item,
                      std::unique_ptr<monero::Block>& block) {
  RXHASH_RETURN_IF_ERROR(CheckLength(*given.block, limits.block_bytes, "block", Reason::kBlockTooLong));
  absl::StatusOr<monero::Block> parsed = monero::ParseBlock(AsBytes(*given.block));
  const absl::Status& fault = parsed.status();
  if (absl::IsUnimplemented(fault)) return UnsupportedBlock(fault.message());
  if (monero::IsOfAnotherFormat(fault)) return UnsupportedBlock("unsupported block: it is not in Monero's format");
  if (!fault.ok()) return Refuse(Reason::kMalformedBlock, fault.message());
  block = std::make_unique<monero::Block>(*std::move(parsed));

  const absl::StatusOr<const randomx::Algorithm*> own = monero::AlgorithmForVersion(block->major_version);
  if (!own.ok()) return UnsupportedBlock(own.status().message());
  if (!given.algorithm.empty() && item.algorithm != *own) {
    return Refuse(Reason::kAlgorithmMismatch, "a Monero block of version ", block->major_version, " uses ",
                  ToAbsl((*own)->name), ", not ", ToAbsl(item.algorithm->name));
  }
  item.algorithm = *own;
  item.input = block->hashing_blob;
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<monero::Target> ReadTarget(const monero::Difficulty& difficulty, std::string_view bytes,
                                          const char* prefix) {
  if (bytes.empty()) return monero::Target(difficulty);
  if (!difficulty.IsZero()) {
    return Refuse(Reason::kInvalidTarget, "give a ", prefix, "difficulty or a ", prefix, "target, not both");
  }
  if (bytes.size() == sizeof(Hash256)) return monero::Target::FromBigEndian(LoadBytes<Hash256>(bytes.data()));
  return Refuse(Reason::kInvalidTarget, "the ", prefix, "target has ", bytes.size(), " bytes, not 32");
}

absl::StatusOr<monero::Target> ReadTarget(std::string_view difficulty, std::string_view bytes, const char* prefix) {
  const auto number = difficulty.empty() ? monero::Difficulty() : monero::ParseDifficulty(difficulty);
  if (!number.ok()) return Refuse(Reason::kInvalidDifficulty, prefix, number.status().message());
  return ReadTarget(*number, bytes, prefix);
}

absl::StatusOr<const randomx::Algorithm*> AlgorithmNamed(std::string_view name) {
  // No algorithm has so long a name. Every item of a request may share this one, so the rest of it is never read.
  constexpr size_t kLongest = 64;
  if (const auto* found = randomx::FindAlgorithm(name.empty() ? "rx/0" : name.substr(0, kLongest))) return found;
  std::string known_names;
  for (const randomx::Algorithm& known : randomx::Algorithms()) known_names.append(" ").append(known.name);
  return Refuse(Reason::kUnknownAlgorithm, "unknown algorithm ", Excerpt(name), "; the known ones are", known_names);
}

absl::Status CheckLength(std::string_view bytes, size_t limit, const char* what, Reason reason) {
  if (bytes.size() <= limit) return absl::OkStatus();
  return Refuse(reason, "the ", what, " has ", bytes.size(), " bytes; the limit is ", limit);
}

absl::StatusOr<keys::KeyId> CheckKey(const GivenItem& given, const ItemLimits& limits) {
  RXHASH_ASSIGN_OR_RETURN(const scheduler::Item item, KeyedItem(given, limits));
  return keys::KeyId(*item.algorithm, item.key);
}

absl::StatusOr<scheduler::Item> CheckItem(const GivenItem& given, Asked asked, const ItemLimits& limits,
                                          std::unique_ptr<monero::Block>& block) {
  RXHASH_ASSIGN_OR_RETURN(scheduler::Item item, KeyedItem(given, limits));
  if (asked == Asked::kVerdicts) RXHASH_RETURN_IF_ERROR(SetGoal(given, item));
  RXHASH_RETURN_IF_ERROR(given.block ? SetBlock(given, limits, item, block) : SetInput(given, limits, item));
  return item;
}

absl::StatusOr<scheduler::NonceRange> CheckRange(const GivenItem& given, const GivenRange& range,
                                                 const ItemLimits& limits) {
  constexpr size_t kNonceBytes = 4;
  constexpr int64_t kNonceEnd = int64_t{1} << 32;
  RXHASH_ASSIGN_OR_RETURN(scheduler::Item item, KeyedItem(given, limits));
  if (given.block) return Refuse(Reason::kMalformedRequest, "a search takes a hashing blob as its input, and no block");
  RXHASH_RETURN_IF_ERROR(SetInput(given, limits, item));
  RXHASH_ASSIGN_OR_RETURN(item.target, given.target);
  if (!range.offset && !item.algorithm->nonce_offset) {
    return Refuse(Reason::kInvalidNonceOffset, ToAbsl(item.algorithm->name), " has no usual nonce offset, so give one");
  }
  const int64_t offset = range.offset ? *range.offset : *item.algorithm->nonce_offset;
  if (offset < 0 || offset + kNonceBytes > item.input.size()) {
    return Refuse(Reason::kInvalidNonceOffset, "a 4-byte nonce at offset ", offset,
                  " lies outside the input, which has ", item.input.size(), " bytes");
  }
  if (range.first < 0 || range.count < 1 || range.count > kNonceEnd - range.first) {
    return Refuse(Reason::kInvalidNonceRange, range.count, " nonces from ", range.first,
                  " is no range of at least one nonce within 0 to 2^32 - 1");
  }
  return scheduler::NonceRange{.algorithm = item.algorithm,
                               .key = item.key,
                               .blob = item.input,
                               .nonce_offset = static_cast<size_t>(offset),
                               .first_nonce = static_cast<uint32_t>(range.first),
                               .count = static_cast<uint64_t>(range.count),
                               .target = item.target};
}

}  // namespace rxhash::service
