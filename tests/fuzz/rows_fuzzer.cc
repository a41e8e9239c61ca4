#include <cstdlib>
#include <sstream>

#include "client/tables/judgement.h"
#include "client/tables/rows.h"

// Tables and JSON, as far as the items for a server. Rows come in order of line.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace rxhash::tables;  // NOLINT(google-build-using-namespace)
  std::istringstream stream(std::string(reinterpret_cast<const char*>(data), size));
  const auto rows = Rows::Open(stream, {.verifies = true, .has_target = true});
  if (!rows.ok()) return 0;
  AlgorithmBook algorithms([] { return rxhash::v1::GetServerInfoResponse(); });
  ProofDefaults defaults{.verifies = true, .target = "ffffffff"};
  defaults.forms.shown = [&rows](Column column) { return (*rows)->FormOf(column); };
  if (size % 4 == 0) defaults.nonce_offset = size / 4 % 100;
  size_t row_count = 0;
  int64_t last_line = 1;
  for (auto row = (*rows)->Next(); row.ok() && *row; row = (*rows)->Next()) {
    if (++row_count > size || (*row)->line_number < last_line) std::abort();
    last_line = (*row)->line_number;
    const auto proof = ReadProof(**row, defaults, algorithms);
    if (!proof.ok()) continue;
    const auto items = VerifyItemsOf(*proof);
    if (items.empty()) std::abort();
    for (const auto& item : items) {
      if (item.difficulty().empty() == item.target().empty()) std::abort();
    }
  }
  return 0;
}
