#include "client/audit/checks/reorganization.h"

#include "engine/system/status.h"

namespace rxhash::audit {
namespace {

absl::StatusOr<bool> HasBlockWithId(Source& source, uint64_t height, const Hash256& id) {
  const auto read = source.ReadOne(height);
  if (!read.ok() && !absl::IsOutOfRange(read.status())) return read.status();
  return read.ok() && read->block.ok() && read->block->id == id;
}

absl::StatusOr<bool> HasEndOf(Source& source, const monero::ChainTail& tail) {
  if (tail.headers.empty()) return true;
  return HasBlockWithId(source, tail.headers.back().height, tail.headers.back().id);
}

}  // namespace

absl::StatusOr<std::optional<uint64_t>> FindFork(Source& source, const monero::ChainTail& tail) {
  RXHASH_ASSIGN_OR_RETURN(const bool unchanged, HasEndOf(source, tail));
  if (unchanged) return tail.next_height();
  std::optional<uint64_t> fork;
  for (uint64_t height = std::max(tail.headers.front().height, source.first_height()); height < tail.next_height();) {
    const auto batch = source.Read(height, tail.next_height() - height, Claims::kSome);
    if (absl::IsOutOfRange(batch.status())) break;
    RXHASH_RETURN_IF_ERROR(batch.status());
    for (const SourceBlock& read : *batch) {
      if (!read.block.ok() || read.block->id != tail.at(height).id) return fork;
      fork = ++height;
    }
  }
  return fork;
}

absl::StatusOr<bool> WasReorganized(Source& source, const monero::ChainTail& tail, const BadBlock& bad) {
  // A later block was met on the way to a checkpoint, where no reorganization happens.
  if (bad.fault.reason != "broken_link" || bad.height > tail.next_height()) return false;
  RXHASH_ASSIGN_OR_RETURN(const bool parent_stands, HasEndOf(source, tail));
  RXHASH_ASSIGN_OR_RETURN(const bool block_stands, HasBlockWithId(source, bad.height, *bad.id));
  return !parent_stands || !block_stands;
}

}  // namespace rxhash::audit
