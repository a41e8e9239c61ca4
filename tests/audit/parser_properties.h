// What must hold for each of the audit's parsers, whatever the input. The fuzzers and the seeded tests share these.
// Each says whether the input was accepted, and aborts if a property is broken.
#pragma once

#include <cstdlib>
#include <fstream>

#include "client/audit/node/portable_storage.h"
#include "client/audit/node/replies.h"
#include "client/audit/sources/data_folder.h"
#include "client/audit/sources/export_file.h"
#include "client/audit/state_file.h"

namespace rxhash::test {

inline void Insist(bool holds) {
  if (!holds) std::abort();
}

inline bool CheckBlocksReply(ByteSpan bytes) {
  constexpr size_t kWanted = 3;
  const auto reply = audit::ParseBlocksReply(bytes, kWanted);
  if (!reply.ok()) return false;
  Insist(reply->blobs.size() <= kWanted);
  for (const ByteSpan blob : reply->blobs) {
    Insist(!blob.empty() && blob.data() >= bytes.data() && blob.data() + blob.size() <= bytes.data() + bytes.size());
  }
  return true;
}

inline bool CheckJsonReply(ByteSpan bytes) {
  const auto claims = audit::ParseClaims(AsText(bytes), 7, 1);
  if (claims.ok()) Insist(claims->size() == 1 && claims->front().id);
  const auto blob = audit::ParseBlob(AsText(bytes));
  if (blob.ok()) Insist(2 * blob->size() < bytes.size());
  const bool names_keys = audit::ParseSyncedTip(AsText(bytes)).ok() || audit::ParseMinersKey(AsText(bytes)).ok();
  return audit::ParseTipHeight(AsText(bytes)).ok() || claims.ok() || blob.ok() || names_keys;
}

inline bool CheckState(ByteSpan bytes) {
  const auto ledger = audit::ParseState(AsText(bytes));
  if (!ledger.ok()) return false;
  monero::HeaderChain(ledger->rules, ledger->tail).NextKey();
  Insist(audit::ParseState(audit::FormatState(*ledger)).ok());
  return true;
}

// Reading ends either at the end of the chain or with an error that names a place.
inline bool CheckExport(ByteSpan bytes, const std::filesystem::path& scratch_file) {
  std::ofstream(scratch_file, std::ios::binary) << AsText(bytes);
  const auto source = audit::OpenExport(scratch_file);
  if (!source.ok()) return false;
  for (uint64_t height = (*source)->first_height();;) {
    const auto blocks = (*source)->Read(height, 2, audit::Claims::kAll);
    if (absl::IsOutOfRange(blocks.status())) return true;
    if (!blocks.ok()) {
      Insist(absl::StrContains(blocks.status().message(), "at offset"));
      return false;
    }
    Insist(!blocks->empty() && blocks->size() <= 2 && blocks->back().file_offset < bytes.size());
    height += blocks->size();
  }
}

// Reading ends at the length that the file states, or with an error.
inline bool CheckDatabase(ByteSpan bytes, const std::filesystem::path& scratch_file) {
  std::ofstream(scratch_file, std::ios::binary) << AsText(bytes);
  const auto source = audit::OpenDataFolder(scratch_file, nullptr);
  if (!source.ok()) return false;
  for (uint64_t height = 0;;) {
    const auto blocks = (*source)->Read(height, 50, audit::Claims::kAll);
    if (absl::IsOutOfRange(blocks.status())) Insist((*source)->TipHeight().value_or(0) < std::max<uint64_t>(height, 1));
    if (!blocks.ok()) return absl::IsOutOfRange(blocks.status());
    Insist(!blocks->empty() && blocks->size() <= 50 && height < bytes.size());
    height += blocks->size();
  }
}

}  // namespace rxhash::test
