#include <cstdlib>
#include <sstream>

#include "client/cli/json_rows.h"
#include "client/cli/judgement.h"
#include "client/cli/table.h"

// Tables and JSON, as far as the items for a server. Rows come in order of line. Run it with -close_fd_mask=2.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace rxhash::cli;  // NOLINT(google-build-using-namespace)
  std::istringstream stream(std::string(reinterpret_cast<const char*>(data), size));
  LineReader text(stream);
  const TableNeeds needs = {.verifies = true, .has_target = true};
  const auto reader = BeginsLikeJson(text) ? OpenJsonRows(text, needs) : OpenTable(text, needs);
  if (!reader.ok()) return 0;
  AlgorithmBook algorithms([] { return absl::UnavailableError("there is no server"); });
  size_t row_count = 0;
  int64_t last_line = 1;
  for (auto row = (*reader)->Next(); row.ok() && *row; row = (*reader)->Next()) {
    if (++row_count > size || (*row)->line_number < last_line) std::abort();
    last_line = (*row)->line_number;
    const auto proof = ReadProof(**row, {.verifies = true, .target = "ffffffff"}, algorithms);
    if (!proof.ok()) continue;
    if (proof->readings.empty() || (proof->goal.difficulty.empty() == proof->goal.target.empty())) std::abort();
    for (const Reading& reading : proof->readings) VerifyItemOf(*proof, reading);
  }
  return 0;
}
