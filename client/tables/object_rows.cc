#include "client/tables/object_rows.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "client/tables/cells.h"
#include "engine/monero/block.h"

namespace rxhash::tables {
namespace {

void RenameParameter(JsonObject& request, std::string_view name, const char* meaning) {
  for (JsonField& field : request.fields) {
    if (field.parents == "params." && field.name == name) field.name = meaning;
  }
}

// calc_pow chooses its proof of work by the version, and only some versions' is RandomX.
absl::Status CheckVersion(const JsonObject& request) {
  const std::optional<std::string> version = request.Find("params.major_version");
  return version ? monero::AlgorithmForVersion(ReadWholeNumber(*version).value_or(0)).status() : absl::OkStatus();
}

}  // namespace

std::optional<Row> ObjectRows::RowOf(int64_t line_number, JsonObject object, const Channel& channel, bool is_log) {
  const std::string method = object.Text("method");
  const bool names_a_proof = Layout::NamesAProof(object.Names(), needs_);
  if (needs_.verifies && sessions_.Absorb(object, channel, names_a_proof)) return std::nullopt;
  const bool is_traffic = channel.direction != 0;  // It may be a miner's own words, of which only a submit counts.

  if (needs_.verifies && method == "submit" && (is_traffic || sessions_.has_begun() || !names_a_proof)) {
    absl::Status fault;
    const JsonObject share = sessions_.Join(object, channel, fault);
    if (!fault.ok()) return Faulty(line_number, fault.message(), share);
    Row row = Pick(line_number, share);
    row.is_submit = true;
    return row;
  }
  if (absl::StrContains(method, "submit") && is_traffic)
    return Faulty(line_number, "it is not RandomX's kind of submit");
  if (is_traffic) return std::nullopt;

  if (method == "calc_pow") {
    has_requests_ = true;
    if (const absl::Status known = CheckVersion(object); !known.ok())
      return Faulty(line_number, known.message(), object);
    RenameParameter(object, "block_blob", "input");  // monerod hashes it as it is.
  } else if (method == "submit_block" || method == "submitblock") {
    has_requests_ = true;
    RenameParameter(object, "", needs_.verifies ? "block" : "blob");
  } else if (!absl::StrContains(method, "submit") && !names_a_proof) {
    if (has_requests_ && IsReply(object)) return std::nullopt;
    if (is_log && std::ranges::count(object.Names(), "nonce") == 0) return std::nullopt;
  }
  return Pick(line_number, object);
}

Row ObjectRows::Pick(int64_t line_number, const JsonObject& object) {
  std::vector<std::string> names;
  std::vector<Cell> values;
  for (const JsonField& field : object.fields) {
    // A reply repeats some fields in its header.
    const size_t earlier = std::ranges::find(names, field.name) - names.begin();
    if (earlier < names.size() && values[earlier] == field.value) continue;
    names.push_back(field.name);
    values.push_back(field.value);
  }
  if (!layout_ || layout_->names() != names) {
    auto layout = Layout::Of(names, needs_);
    const size_t message = std::ranges::find(names, "message") - names.begin();  // Of JSON-RPC's error.
    if (!layout.ok() && message < names.size()) {
      return Faulty(line_number, "it has no proof, but the message: " + values[message].text.substr(0, 200), object);
    }
    if (!layout.ok()) return Faulty(line_number, absl::StrCat("the object ", layout.status().message()), object);
    layout_ = *std::move(layout);
    DescribeIfNew();
  }
  return layout_->Pick(line_number, std::move(values));
}

// Objects need not all have the same fields, so each new name is reported.
void ObjectRows::DescribeIfNew() {
  constexpr size_t kMostDescriptions = 10;
  const auto is_new = [this](const std::string& name) { return !described_names_.contains(name); };
  if (description_count_ > kMostDescriptions || std::ranges::none_of(layout_->names(), is_new)) return;
  if (++description_count_ > kMostDescriptions)
    return needs_.tell("later objects have yet other fields, which are not listed");
  described_names_.insert(layout_->names().begin(), layout_->names().end());
  layout_->Describe("fields", needs_);
  if (const absl::Status kept = layout_->CheckKept(needs_); !kept.ok())
    needs_.tell("an object " + std::string(kept.message()));
}

Row ObjectRows::Faulty(int64_t line_number, absl::string_view cause, const JsonObject& object) const {
  Row row{.line_number = line_number, .fault = absl::InvalidArgumentError(cause)};
  for (const std::string& name : needs_.kept_names) {
    const auto kept = std::ranges::find(object.fields, Folded(name), [](const JsonField& f) { return Folded(f.name); });
    row.kept.push_back(kept != object.fields.end() ? kept->value.text : "");
  }
  return row;
}

}  // namespace rxhash::tables
