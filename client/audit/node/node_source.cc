#include "client/audit/node/node_source.h"

#include "absl/strings/str_format.h"
#include "client/audit/node/portable_storage.h"
#include "client/audit/node/replies.h"
#include "client/sdk/ordered_calls.h"
#include "engine/system/status.h"

namespace rxhash::audit {
namespace {

// There are two ways to read blocks. The bulk call is far quicker, but an older node answers it with a thousand blocks
// however few are wanted, and bans a caller whose fourth call starts past the tip. So a few blocks, as at the tip or at
// a key, are asked for singly.
constexpr uint64_t kFewBlocks = 4;
constexpr uint64_t kSingleBlocksPerPiece = 100;

using Blocks = absl::StatusOr<std::vector<SourceBlock>>;

class NodeSource final : public Source {
 public:
  NodeSource(std::unique_ptr<NodeConnection> connection, size_t connection_count, Notify notify)
      : connection_(std::move(connection)), connection_count_(connection_count), notify_(std::move(notify)) {}

  std::string name() const override { return "node " + connection_->url(); }

  absl::StatusOr<uint64_t> TipHeight() override { return connection_->Ask("get_block_count", "{}", ParseTipHeight); }

  // Reads a piece on each connection, and gives what came before the first failure.
  Blocks Read(uint64_t first, uint64_t max_count, Claims claims) override {
    RXHASH_ASSIGN_OR_RETURN(const uint64_t tip, TipHeight());
    if (first > tip) return absl::OutOfRangeError(absl::StrCat(name(), ": its last block is ", tip));
    if (first == 0) return ReadSingly(0, 1);  // The bulk call cannot start there.
    const uint64_t piece_size = bulk_works_ ? kMaxBlocksPerCall : kSingleBlocksPerPiece;
    const uint64_t end = first + std::min({max_count, tip + 1 - first, piece_size * connection_count_});

    std::vector<SourceBlock> blocks;
    absl::Status status;
    uint64_t next = first;
    client::RunOrderedCalls(connection_count_, [&]() -> client::OrderedCall {
      if (next >= end) return nullptr;
      const uint64_t start = std::exchange(next, next + piece_size);
      return [&, start]() -> client::Delivery {
        return [&, piece = ReadPiece(start, std::min(piece_size, end - start), claims)]() mutable {
          status.Update(piece.status());
          if (status.ok()) std::ranges::move(*piece, std::back_inserter(blocks));
        };
      };
    });
    // What failed after the node's patience ran out would only fail again.
    if (blocks.empty() || !(status.ok() || absl::IsOutOfRange(status))) return status;
    return blocks;
  }

 private:
  Blocks ReadPiece(uint64_t first, uint64_t count, Claims claims) {
    // Blocks and claims come from different calls. If their ids differ, a reorganization may have come between.
    constexpr int kAttempts = 3;
    const auto differs = [](const SourceBlock& read) {
      return read.block.ok() && read.claim.id && read.claim.id != read.block->id;
    };
    for (int attempt = 1; count > kFewBlocks && bulk_works_; ++attempt) {
      Blocks blocks = ReadInBulk(first, count);
      if (absl::IsNotFound(blocks.status())) {
        if (bulk_works_.exchange(false)) {
          notify_(absl::StrCat(blocks.status().message(), "; reading one block a call, which is far slower"));
        }
        break;
      }
      RXHASH_RETURN_IF_ERROR(blocks.status());
      RXHASH_RETURN_IF_ERROR(AddClaims(first, *blocks, claims));
      if (attempt == kAttempts || std::ranges::none_of(*blocks, differs)) return blocks;
    }
    return ReadSingly(first, count);
  }

  // Fails with NotFound if the call is not offered or is refused. A refusal counts towards the ban, so it is the last.
  Blocks ReadInBulk(uint64_t first, uint64_t count) {
    std::vector<SourceBlock> blocks;
    const auto read = [&](std::string_view bytes) {
      const auto reply = ParseBlocksReply(AsBytes(bytes), count - blocks.size());
      if (!reply.ok())
        return absl::UnavailableError(absl::StrCat("its answer is not monerod's: ", reply.status().message()));
      if (reply->status == "BUSY") return absl::UnavailableError("its status is BUSY");
      if (reply->status != "OK") return absl::NotFoundError("it refused");
      if (reply->blobs.empty()) return absl::OutOfRangeError("its tip has fallen");
      if (reply->start_height != first + blocks.size()) return absl::UnknownError("it gave blocks of other heights");
      for (const ByteSpan blob : reply->blobs) blocks.push_back({monero::ParseBlock(blob)});
      return absl::OkStatus();
    };
    // A reply ends early if its blocks have many transactions.
    while (blocks.size() < count) {
      const std::string request = BlocksRequest(first + blocks.size(), count - blocks.size());
      RXHASH_RETURN_IF_ERROR(connection_->CallBinary("/get_blocks.bin", request, read));
    }
    return blocks;
  }

  // By id, so that each is the claim's block even if the chain has been reorganized since.
  Blocks ReadSingly(uint64_t first, uint64_t count) {
    std::vector<SourceBlock> blocks(count);
    RXHASH_RETURN_IF_ERROR(AskForClaims(first, blocks));
    for (SourceBlock& read : blocks) {
      const std::string parameters = absl::StrFormat(R"({"hash":"%s"})", monero::FormatId(*read.claim.id));
      RXHASH_ASSIGN_OR_RETURN(const std::string blob, connection_->Ask("get_block", parameters, ParseBlob));
      read.block = monero::ParseBlock(AsBytes(blob));
    }
    return blocks;
  }

  // A header costs the node twenty times as much as its block. An id and a cumulative difficulty speak for all that
  // came before them, so those at the two ends say enough.
  absl::Status AddClaims(uint64_t first, std::span<SourceBlock> blocks, Claims claims) {
    if (claims == Claims::kAll) return AskForClaims(first, blocks);
    RXHASH_RETURN_IF_ERROR(AskForClaims(first, blocks.first(1)));
    return AskForClaims(first + blocks.size() - 1, blocks.last(1));
  }

  absl::Status AskForClaims(uint64_t first, std::span<SourceBlock> blocks) {
    while (!blocks.empty()) {
      const uint64_t count = std::min<uint64_t>(blocks.size(), header_limit_);
      const auto claims = connection_->AskForClaims(first, count);
      if (absl::IsResourceExhausted(claims.status()) && count > 1) {
        header_limit_ = count / 2;
        continue;
      }
      RXHASH_RETURN_IF_ERROR(claims.status());
      for (size_t i = 0; i < count; ++i) blocks[i].claim = (*claims)[i];
      blocks = blocks.subspan(count);
      first += count;
    }
    return absl::OkStatus();
  }

  const std::unique_ptr<NodeConnection> connection_;
  const size_t connection_count_;
  const Notify notify_;
  std::atomic<bool> bulk_works_ = true;
  std::atomic<uint64_t> header_limit_ = kMaxBlocksPerCall;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Source>> OpenNode(const NodeOptions& options, client::CallGroup& calls,
                                                 const Notify& notify) {
  RXHASH_ASSIGN_OR_RETURN(auto connection, NodeConnection::Open(options, calls, notify));
  return std::make_unique<NodeSource>(std::move(connection), options.connection_count, notify);
}

}  // namespace rxhash::audit
