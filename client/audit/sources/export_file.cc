#include "client/audit/sources/export_file.h"

#include <fstream>

#include "engine/monero/field_reader.h"
#include "engine/system/status.h"

namespace rxhash::audit {
namespace {

// The file is a header and then a record for each block. A record is its length in 4 bytes, the block, the block's
// transactions, and varints for the weight, the cumulative difficulty and the coins emitted.
constexpr uint64_t kMagic = 0x28721586;
constexpr size_t kLengthBytes = 4;
constexpr size_t kExportHeaderBytes = 1024;
constexpr uint64_t kMaxRecordBytes = uint64_t{128} << 20;

// The transactions are nearly all of the file, and are not needed. Most blocks fit the first of these.
constexpr uint64_t kBlockSizeGuesses[] = {uint64_t{4} << 10, uint64_t{64} << 10, kMaxRecordBytes};
constexpr uint64_t kTrailerBytes = 32;  // More than the last three varints take.
constexpr uint64_t kRecordsPerRead = 1024;

struct ExportHeader {
  uint64_t major_version = 0;
  uint64_t first_record_offset = 0;
  uint64_t first_height = 0;
  uint64_t last_height = 0;  // Exporting to an existing file appends records and leaves this as it was.
};

absl::StatusOr<ExportHeader> ParseExportHeader(ByteSpan bytes) {
  monero::FieldReader reader(bytes, "header");
  if (reader.Number(kLengthBytes, "the signature") != kMagic) {
    return absl::InvalidArgumentError("it is not a blockchain.raw: its signature, at offset 0, is wrong");
  }
  ExportHeader header;
  reader.Bytes(kLengthBytes, "a length");
  header.major_version = reader.Byte("the version");
  reader.Require(header.major_version <= 1, "the version", "is neither 0 nor 1");
  reader.Byte("the version");
  reader.Require(reader.Varint("the size") == kExportHeaderBytes, "the size", "is not 1024");
  reader.Bytes(kLengthBytes, "a length");
  header.first_height = reader.Varint("the first height");
  header.last_height = reader.Varint("the last height");
  reader.Require(header.last_height >> 62 == 0 && header.first_height >> 62 == 0, "a height", "is impossible");
  header.first_record_offset = kLengthBytes + kExportHeaderBytes;
  reader.Bytes(header.first_record_offset - reader.position(), "the padding");
  RXHASH_RETURN_IF_ERROR(reader.status());
  return header;
}

// Only a varint's last byte has its top bit clear, so those at the end of a record can be found from behind.
std::optional<monero::Difficulty> CumulativeDifficultyIn(ByteSpan trailer, uint64_t major_version) {
  const int varint_count = major_version == 0 ? 2 : 3;
  size_t start = trailer.size();
  for (int found = 0; found < varint_count; ++found) {
    if (start == 0) return std::nullopt;
    --start;
    while (start > 0 && trailer[start - 1] >= 0x80) --start;
  }
  monero::FieldReader reader(trailer.subspan(start), "record");
  const uint64_t high = major_version == 0 ? 0 : reader.Varint("the cumulative difficulty");
  const uint64_t low = reader.Varint("the cumulative difficulty");
  reader.Varint("the coins");
  if (!reader.status().ok()) return std::nullopt;
  return monero::Difficulty{{low, high}};
}

class ExportFile final : public Source {
 public:
  explicit ExportFile(std::filesystem::path path) : path_(std::move(path)) {}

  absl::Status Open() {
    std::error_code error;
    size_ = std::filesystem::file_size(path_, error);
    if (error == std::errc::not_supported) return absl::InvalidArgumentError(name() + " is not a regular file");
    if (error) return absl::NotFoundError(name() + ": " + error.message());
    file_.open(path_, std::ios::binary);
    if (!file_) return absl::PermissionDeniedError(name() + ": " + std::strerror(errno));
    RXHASH_ASSIGN_OR_RETURN(const auto bytes, BytesAt(0, std::min<uint64_t>(size_, kLengthBytes + kExportHeaderBytes)));
    const auto header = ParseExportHeader(bytes);
    if (!header.ok()) return absl::DataLossError(absl::StrCat(name(), ": ", header.status().message()));
    header_ = *header;
    tip_ = header_.last_height;
    milestones_ = {{header_.first_height, header_.first_record_offset}};
    return absl::OkStatus();
  }

  std::string name() const override { return "export " + path_.string(); }
  uint64_t first_height() const override { return header_.first_height; }
  absl::StatusOr<uint64_t> TipHeight() override { return tip_; }

  absl::StatusOr<std::vector<SourceBlock>> Read(uint64_t first, uint64_t max_count, Claims /*claims*/) override {
    if (first < first_height()) {
      return absl::InvalidArgumentError(absl::StrCat(name(), " begins at height ", first_height(), ", above ", first));
    }
    // One record earlier, for the cumulative difficulty before the first block.
    const uint64_t start = std::max(first, first_height() + 1) - 1;
    Place place = *std::prev(std::ranges::upper_bound(milestones_, start, {}, &Place::height));
    std::optional<monero::Difficulty> parent_cumulative;
    if (first == 0) parent_cumulative.emplace();

    std::vector<SourceBlock> blocks;
    absl::Status status;
    while (status.ok() && blocks.size() < std::min(max_count, kRecordsPerRead)) {
      const auto length = LengthAt(place);
      status = length.status();
      if (!status.ok()) break;
      if (place.height >= start) {
        Claim claim = ClaimAt(place, *length);
        DeriveDifficulty(claim, std::exchange(parent_cumulative, claim.cumulative_difficulty));
        if (place.height >= first) status = AddBlock(place, *length, claim, blocks);
      }
      tip_ = std::max(tip_, place.height);
      place = {place.height + 1, place.offset + kLengthBytes + *length};
      if (place.height >= milestones_.back().height + kRecordsPerMilestone) milestones_.push_back(place);
    }
    if (blocks.empty()) return status;
    return blocks;
  }

 private:
  static constexpr uint64_t kRecordsPerMilestone = 128;

  struct Place {
    uint64_t height;
    uint64_t offset;
  };

  absl::Status Damage(const Place& place, absl::string_view fault) const {
    return absl::DataLossError(
        absl::StrCat(name(), ": at offset ", place.offset, ", the record of block ", place.height, " ", fault));
  }

  absl::StatusOr<std::vector<uint8_t>> BytesAt(uint64_t offset, uint64_t count) {
    std::vector<uint8_t> bytes(count);
    file_.clear();
    file_.seekg(static_cast<std::streamoff>(offset));
    if (file_.read(reinterpret_cast<char*>(bytes.data()), static_cast<std::streamsize>(count))) return bytes;
    return absl::DataLossError(absl::StrCat(name(), " cannot be read at offset ", offset));
  }

  absl::StatusOr<uint64_t> LengthAt(const Place& place) {
    const uint64_t left = size_ - place.offset;
    if (left == 0 && place.height > header_.last_height) {
      return absl::OutOfRangeError(absl::StrCat(name(), ": its last block is ", tip_));
    }
    if (left < kLengthBytes) return Damage(place, "is missing: the file is cut short");
    RXHASH_ASSIGN_OR_RETURN(const auto bytes, BytesAt(place.offset, kLengthBytes));
    const uint64_t length = LoadBytes<uint32_t>(bytes.data());
    if (length < kTrailerBytes || length > kMaxRecordBytes) {
      return Damage(place, absl::StrCat("has the impossible length ", length));
    }
    if (length > left - kLengthBytes) return Damage(place, "runs past the end: the file is cut short or damaged");
    return length;
  }

  Claim ClaimAt(const Place& place, uint64_t length) {
    const auto trailer = BytesAt(place.offset + kLengthBytes + length - kTrailerBytes, kTrailerBytes);
    const auto cumulative = trailer.ok() ? CumulativeDifficultyIn(*trailer, header_.major_version) : std::nullopt;
    return {.cumulative_difficulty = cumulative, .unreadable = !cumulative};
  }

  absl::Status AddBlock(const Place& place, uint64_t length, const Claim& claim, std::vector<SourceBlock>& blocks) {
    absl::StatusOr<monero::Block> block;
    for (const uint64_t guess : kBlockSizeGuesses) {
      RXHASH_ASSIGN_OR_RETURN(const auto bytes, BytesAt(place.offset + kLengthBytes, std::min(guess, length)));
      block = monero::ParseLeadingBlock(bytes);
      if (block.ok() || guess >= length) break;
    }
    if (!block.ok()) return Damage(place, absl::StrCat("cannot be read: ", block.status().message()));
    blocks.push_back({std::move(block), claim, place.offset});
    return absl::OkStatus();
  }

  const std::filesystem::path path_;
  std::ifstream file_;
  uint64_t size_ = 0;
  ExportHeader header_;
  uint64_t tip_ = 0;
  std::vector<Place> milestones_;  // Records have no index, so these spare a walk from the first.
};

}  // namespace

absl::StatusOr<std::unique_ptr<Source>> OpenExport(const std::filesystem::path& file) {
  auto source = std::make_unique<ExportFile>(file);
  RXHASH_RETURN_IF_ERROR(source->Open());
  return source;
}

}  // namespace rxhash::audit
