#include <cstdlib>
#include <sstream>

#include "client/tables/judgement.h"
#include "client/tables/rows.h"

// Tables, JSON and logs, as far as the items for a server. The text is read twice, as two files of one run.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace rxhash::tables;  // NOLINT(google-build-using-namespace)
  const Renames renames = size % 3 == 0 ? Renames{{"theirs", "blob"}} : Renames();
  Rows rows({.verifies = true, .has_target = true, .kept_names = {"miner"}, .renames = renames});
  AlgorithmBook algorithms([] { return rxhash::v1::GetServerInfoResponse(); });
  ProofDefaults defaults{.verifies = true, .target = "ffffffff"};
  defaults.forms.shown = [&rows](Column column) { return rows.FormOf(column); };
  if (size % 4 == 0) defaults.nonce_offset = size / 4 % 100;
  for (int file = 0; file < 2; ++file) {
    std::istringstream stream(std::string(reinterpret_cast<const char*>(data), size));
    if (!rows.Begin(stream).ok()) return 0;
    size_t row_count = 0;
    for (auto row = rows.Next(); row.ok() && *row; row = rows.Next()) {
      if (++row_count > size || (*row)->line_number < 1 || (*row)->kept.size() != 1) std::abort();
      const auto proof = ReadProof(**row, defaults, algorithms);
      if (!proof.ok()) continue;
      const auto items = VerifyItemsOf(*proof);
      if (items.empty()) std::abort();
      for (const auto& item : items) {
        if (item.difficulty().empty() == item.target().empty()) std::abort();
      }
    }
  }
  return 0;
}
