#include "engine/monero/block.h"

#include <algorithm>
#include <bit>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "engine/monero/field_reader.h"
#include "engine/monero/keccak.h"
#include "engine/system/status.h"

namespace rxhash::monero {
namespace {

constexpr uint8_t kCoinbaseInputTag = 0xff;
constexpr uint8_t kKeyOutputTag = 2;
constexpr uint8_t kTaggedKeyOutputTag = 3;  // The key is followed by a one-byte view tag.
constexpr size_t kNonceSize = 4;

constexpr char kOtherFormatPayload[] = "rxhash/other-format";

// For a field that has another value in other chains' blocks.
void RequireMoneros(FieldReader& reader, bool holds, const char* field) {
  if (holds || !reader.status().ok()) return;
  reader.Require(false, field, "is not Monero's");
  reader.MarkFailure(kOtherFormatPayload);
}

// Returns how many there are.
uint64_t SkipOutputs(FieldReader& reader) {
  const uint64_t count = reader.Varint("the output count");
  for (uint64_t left = count; left > 0 && reader.status().ok(); --left) {
    reader.Varint("an output's amount");
    const uint8_t tag = reader.Byte("an output's type");
    RequireMoneros(reader, tag == kKeyOutputTag || tag == kTaggedKeyOutputTag, "an output's type");
    reader.Bytes(tag == kKeyOutputTag ? 32 : 33, "an output's key");
  }
  return count;
}

// The forms of a transaction's RingCT data, in the order in which Monero introduced them.
enum RingCtType : uint8_t { kNoRingCt, kFull, kSimple, kBulletproof, kBulletproof2, kClsag, kBulletproofPlus };

// RingCT data is made of curve points and scalars, each of 32 bytes.
void SkipElements(FieldReader& reader, uint64_t count) {
  constexpr uint64_t kElementBytes = 32;
  reader.Bytes(std::min<uint64_t>(count, reader.remaining() + 1) * kElementBytes, "the RingCT data");
}

// The part that pruning keeps, after the type.
void SkipRingCtBase(FieldReader& reader, uint8_t type, uint64_t output_count) {
  reader.Varint("the fee");
  if (type == kSimple) SkipElements(reader, 1);  // The input's commitment.
  reader.Bytes(output_count * (type >= kBulletproof2 ? 8 : 64), "the hidden amounts");
  SkipElements(reader, output_count);  // The outputs' commitments.
}

void SkipBulletproofs(FieldReader& reader, uint8_t type, uint64_t output_count) {
  const uint64_t count =
      type == kBulletproof ? reader.Number(4, "the range proof count") : reader.Varint("the range proof count");
  reader.Require(count <= output_count, "the range proof count", "exceeds the output count");
  for (uint64_t left = count; left > 0 && reader.status().ok(); --left) {
    SkipElements(reader, 6);
    SkipElements(reader, reader.Varint("a range proof's length"));
    SkipElements(reader, reader.Varint("a range proof's length"));
    if (type != kBulletproofPlus) SkipElements(reader, 3);
  }
}

// The part that pruning drops. A miner transaction has one input, whose ring counts as having one member.
void SkipRingCtProofs(FieldReader& reader, uint8_t type, uint64_t output_count) {
  constexpr uint64_t kBorromeanProofElements = 3 * 64 + 1;
  constexpr uint64_t kRingSignatureElements = 3;  // The same for MLSAG and CLSAG.
  if (type >= kBulletproof) {
    SkipBulletproofs(reader, type, output_count);
  } else {
    SkipElements(reader, output_count * kBorromeanProofElements);
  }
  SkipElements(reader, kRingSignatureElements);
  if (type >= kBulletproof) SkipElements(reader, 1);  // The input's commitment.
}

// Returns the transaction's id.
Hash256 ReadMinerTransaction(FieldReader& reader, Block& block) {
  const size_t start = reader.position();
  const uint64_t version = block.miner_transaction_version = reader.Varint("the miner transaction's version");
  RequireMoneros(reader, version == 1 || version == 2, "the miner transaction's version");
  block.unlock_time = reader.Varint("the unlock time");
  RequireMoneros(reader, reader.Varint("the input count") == 1, "the miner transaction's input count");
  RequireMoneros(reader, reader.Byte("the input's type") == kCoinbaseInputTag, "the input's type");
  block.height = reader.Varint("the height");
  const uint64_t output_count = SkipOutputs(reader);
  reader.Bytes(reader.Varint("the extra field's length"), "the extra field");
  const Hash256 prefix_hash = Keccak({reader.Since(start)});
  if (version == 1) return prefix_hash;

  const size_t base_start = reader.position();
  const uint8_t type = reader.Byte("the RingCT type");
  if (type == kNoRingCt) {
    static const Hash256 empty_base_hash = Keccak({BytesOf(type)});
    return Keccak({prefix_hash, empty_base_hash, Hash256{}});
  }
  // Before version 12 monerod takes any RingCT data that it can parse. It proves nothing, but it is part of the id.
  reader.Require(block.major_version < kFirstRandomXVersion, "the miner transaction's RingCT type", "is not 0");
  reader.Require(type <= kBulletproofPlus, "the miner transaction's RingCT type", "is unknown");
  SkipRingCtBase(reader, type, output_count);
  const Hash256 base_hash = Keccak({reader.Since(base_start)});
  const size_t proofs_start = reader.position();
  SkipRingCtProofs(reader, type, output_count);
  return Keccak({prefix_hash, base_hash, Keccak({reader.Since(proofs_start)})});
}

// The first level pairs only as many of the last leaves as leaves a power of two.
Hash256 TreeRoot(std::vector<Hash256> nodes) {
  while (nodes.size() > 1) {
    const size_t width = std::bit_floor(nodes.size() - 1);
    KeccakPairs(std::span(nodes).subspan(2 * width - nodes.size()));
    nodes.resize(width);
  }
  return nodes[0];
}

Hash256 BlockId(const Block& block, ByteSpan blob) {
  // One mainnet block got its id from a faulty tree hash. It is known by its whole content, not by its height alone.
  if (block.height == 202612 &&
      Keccak({blob}) == *ParseId("3a8a2b3a29b50fc86ff73dd087ea43c6f0d6b8f936c849194d5c84c737903966")) {
    return *ParseId("bbd604d2ba11ba27935e006ed39c9bfdd99b76bf4a50654bc1e1e61217962698");
  }
  return IdOfHashingBlob(block.hashing_blob);
}

absl::Status UnsettledVersion(uint64_t major_version) {
  return absl::UnimplementedError(absl::StrCat("unsupported block: the format of major version ", major_version,
                                               " is not settled; the last known is ", kLastKnownVersion));
}

absl::StatusOr<Block> ReadBlock(FieldReader& reader) {
  Block block;
  block.major_version = reader.Varint("the major version");
  reader.Require(block.major_version >= 1 && block.major_version <= 0xff, "the major version", "is not 1 to 255");
  if (reader.status().ok() && block.major_version > kLastKnownVersion) return UnsettledVersion(block.major_version);
  block.minor_version = reader.Varint("the minor version");
  reader.Require(block.minor_version <= 0xff, "the minor version", "exceeds 255");
  block.timestamp = reader.Varint("the timestamp");
  block.previous_id = reader.Id("the previous id");
  block.nonce_offset = reader.position();
  reader.Bytes(kNonceSize, "the nonce");
  const ByteSpan header = reader.Since(0);

  const Hash256 miner_transaction_id = ReadMinerTransaction(reader, block);
  const uint64_t count = reader.Varint("the transaction count");
  reader.Require(count <= reader.remaining() / sizeof(Hash256), "the list of transactions", "is cut short");
  RXHASH_RETURN_IF_ERROR(reader.status());
  std::vector<Hash256> leaves(count + 1, miner_transaction_id);
  for (Hash256& leaf : std::span(leaves).subspan(1)) leaf = reader.Id("a transaction id");

  const Hash256 root = TreeRoot(std::move(leaves));
  block.hashing_blob.assign(header.begin(), header.end());
  block.hashing_blob.insert(block.hashing_blob.end(), root.begin(), root.end());
  AppendVarint(block.hashing_blob, count + 1);
  block.id = BlockId(block, reader.Since(0));
  return block;
}

}  // namespace

Hash256 IdOfHashingBlob(ByteSpan hashing_blob) {
  std::vector<uint8_t> length;
  AppendVarint(length, hashing_blob.size());
  return Keccak({length, hashing_blob});
}

absl::StatusOr<Block> ParseBlock(ByteSpan blob) {
  FieldReader reader(blob, "block");
  RXHASH_ASSIGN_OR_RETURN(Block block, ReadBlock(reader));
  reader.Require(reader.remaining() == 0, "the list of transactions", "is followed by stray bytes");
  RXHASH_RETURN_IF_ERROR(reader.status());
  return block;
}

bool IsOfAnotherFormat(const absl::Status& error) { return error.GetPayload(kOtherFormatPayload).has_value(); }

std::optional<size_t> NonceOffsetIn(ByteSpan hashing_blob) {
  FieldReader reader(hashing_blob, "hashing blob");
  const uint64_t major_version = reader.Varint("the major version");
  reader.Varint("the minor version");
  reader.Varint("the timestamp");
  reader.Id("the previous id");
  const size_t offset = reader.position();
  reader.Bytes(kNonceSize + sizeof(Hash256), "the nonce and the root");
  reader.Varint("the transaction count");
  const bool fits = reader.status().ok() && reader.remaining() == 0 && AlgorithmForVersion(major_version).ok();
  return fits ? std::optional(offset) : std::nullopt;
}

absl::StatusOr<Block> ParseLeadingBlock(ByteSpan bytes) {
  FieldReader reader(bytes, "block");
  return ReadBlock(reader);
}

void AppendVarint(std::vector<uint8_t>& bytes, uint64_t value) {
  for (; value >= 0x80; value >>= 7) bytes.push_back(static_cast<uint8_t>(value | 0x80));
  bytes.push_back(static_cast<uint8_t>(value));
}

std::string FormatId(const Hash256& id) { return absl::BytesToHexString(std::string(AsText(id))); }

std::optional<Hash256> ParseId(std::string_view hex) {
  if (hex.size() != 2 * sizeof(Hash256) || !std::ranges::all_of(hex, absl::ascii_isxdigit)) return std::nullopt;
  return LoadBytes<Hash256>(absl::HexStringToBytes({hex.data(), hex.size()}).data());
}

absl::StatusOr<const randomx::Algorithm*> AlgorithmForVersion(uint64_t major_version) {
  if (major_version > kLastKnownVersion) return UnsettledVersion(major_version);
  if (major_version < kFirstRandomXVersion) {
    return absl::UnimplementedError(absl::StrCat("unsupported block: major version ", major_version,
                                                 " is from before RandomX, which begins with ", kFirstRandomXVersion));
  }
  return randomx::FindAlgorithm("rx/0");
}

}  // namespace rxhash::monero
