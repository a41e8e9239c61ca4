#include "client/audit/node/portable_storage.h"

#include "engine/monero/field_reader.h"
#include "engine/system/status.h"

namespace rxhash::audit {
namespace {

// A message is this signature and a section. A section is a count and that many entries: a name, a type and a value.
constexpr std::string_view kSignature = "\x01\x11\x01\x01\x01\x01\x02\x01\x01";
constexpr uint8_t kUint64 = 5;
constexpr uint8_t kString = 10;
constexpr uint8_t kBool = 11;
constexpr uint8_t kSection = 12;
constexpr uint8_t kArrayOf = 0x80;
constexpr size_t kSizeOfType[] = {0, 8, 4, 2, 1, 8, 4, 2, 1, 8, 0, 1};  // Zero where it is not fixed.
constexpr int kMaxDepth = 8;                                            // monerod's replies have 3.

class StorageReader : public monero::FieldReader {
 public:
  using FieldReader::FieldReader;

  // Its low two bits say whether it takes 1, 2, 4 or 8 bytes.
  uint64_t Count() {
    const uint8_t first = Byte("a count");
    return (first | Number((size_t{1} << (first & 3)) - 1, "a count") << 8) >> 2;
  }

  ByteSpan String() { return Bytes(Count(), "a string"); }

  template <typename Read>
  void EachElement(const Read& read) {
    for (uint64_t left = Count(); left > 0 && status().ok(); --left) read();
  }

  // `read` takes an entry's name and type, and either reads its value or skips it.
  template <typename Read>
  void EachEntry(const Read& read) {
    EachElement([&] {
      const std::string_view name = AsText(Bytes(Byte("a name"), "a name"));
      read(name, Byte("a type"));
    });
  }

  void Skip(uint8_t type, int depth = 0) {
    Require(depth < kMaxDepth, "a section", "is nested too deeply");
    if (type >= kArrayOf) {
      EachElement([&] { Skip(type - kArrayOf, depth); });
    } else if (type == kSection) {
      EachEntry([&](std::string_view /*name*/, uint8_t inner) { Skip(inner, depth + 1); });
    } else if (type == kString) {
      String();
    } else {
      const size_t size = type < std::size(kSizeOfType) ? kSizeOfType[type] : 0;
      Require(size > 0, "a type", "is unknown");
      Bytes(size, "a number");
    }
  }
};

ByteSpan ReadBlockEntry(StorageReader& reader) {
  ByteSpan blob;
  reader.EachEntry([&](std::string_view name, uint8_t type) {
    if (name != "block" || type != kString) return reader.Skip(type);
    blob = reader.String();
  });
  reader.Require(!blob.empty(), "a block", "is missing");
  return blob;
}

}  // namespace

std::string BlocksRequest(uint64_t first, uint64_t max_count) {
  constexpr char kFourEntries = 4 << 2;
  std::string request = std::string(kSignature) + kFourEntries;
  const auto add = [&request](std::string_view name, uint8_t type, uint64_t value) {
    request.append(1, static_cast<char>(name.size())).append(name).append(1, static_cast<char>(type));
    request += AsText(BytesOf(value).first(kSizeOfType[type]));
  };
  add("start_height", kUint64, first);
  add("max_block_count", kUint64, max_count);
  add("prune", kBool, 1);
  add("no_miner_tx", kBool, 1);
  return request;
}

absl::StatusOr<BlocksReply> ParseBlocksReply(ByteSpan reply, size_t max_count) {
  StorageReader reader(reply, "reply");
  reader.Require(AsText(reader.Bytes(kSignature.size(), "the signature")) == kSignature, "the signature", "is wrong");
  BlocksReply parsed;
  reader.EachEntry([&](std::string_view name, uint8_t type) {
    if (name == "status" && type == kString) {
      parsed.status = AsText(reader.String());
    } else if (name == "start_height" && type == kUint64) {
      parsed.start_height = reader.Number(sizeof(uint64_t), "the start height");
    } else if (name == "blocks" && type == kArrayOf + kSection) {
      reader.EachElement([&] {
        const ByteSpan blob = ReadBlockEntry(reader);
        if (parsed.blobs.size() < max_count) parsed.blobs.push_back(blob);
      });
    } else {
      reader.Skip(type);
    }
  });
  RXHASH_RETURN_IF_ERROR(reader.status());
  return parsed;
}

}  // namespace rxhash::audit
