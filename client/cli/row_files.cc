#include "client/cli/row_files.h"

#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <iostream>
#include <numeric>

#include "absl/strings/str_cat.h"

namespace rxhash::cli {

RowFiles::RowFiles(const std::vector<std::string>& paths, tables::TableNeeds needs)
    : paths_(paths), rows_([&] {
        needs.tell = [this](const std::string& text) { Warn(paths_.size() > 1 ? MessageOf(Fault(text)) : text); };
        return std::move(needs);
      }()) {}

absl::Status RowFiles::Open() {
  for (current_ = 0; current_ < paths_.size(); ++current_) {
    const std::string& path = paths_[current_];
    // Each of its shares would count as a repeat.
    if (std::ranges::count(paths_, path) > 1) return Fault("is named twice");
    std::error_code no_size;
    if (path != "-" && access(path.c_str(), R_OK) != 0) return Fault(std::strerror(errno));
    if (path != "-" && std::filesystem::is_directory(path, no_size)) return Fault("is a folder, not a table");
    const uintmax_t size = std::filesystem::file_size(path, no_size);
    sizes_.push_back(no_size ? 0 : size);
  }
  current_ = 0;
  return Begin();
}

absl::Status RowFiles::EachRow(const std::function<bool(const tables::Row&, RowTag)>& take) {
  const double total_bytes = std::accumulate(sizes_.begin(), sizes_.end(), 0.0);
  for (double earlier_bytes = 0;;) {
    const auto row = rows_.Next();
    if (!row.ok()) return Fault(row.status().message());
    if (*row) {
      RowTag tag{name(), (*row)->line_number, (*row)->kept};
      if (total_bytes > 0) tag.fraction = (earlier_bytes + static_cast<double>(rows_.bytes_read())) / total_bytes;
      if (!take(**row, std::move(tag))) return absl::OkStatus();
      continue;
    }
    if (current_ + 1 == paths_.size()) break;
    earlier_bytes += static_cast<double>(sizes_[current_++]);
    RXHASH_RETURN_IF_ERROR(Begin());
  }
  if (const std::optional<tables::Row> row = rows_.Unfinished()) take(*row, {.kept = row->kept});
  return absl::OkStatus();
}

absl::Status RowFiles::Begin() {
  const bool is_stdin = paths_[current_] == "-";
  if (!is_stdin) file_ = std::ifstream(paths_[current_], std::ios::binary);
  if (!is_stdin && !file_) return Fault(std::strerror(errno));
  const absl::Status begun = rows_.Begin(is_stdin ? std::cin : file_);
  return begun.ok() ? begun : Fault(begun.message());
}

std::string_view RowFiles::name() const {
  return paths_[current_] == "-" ? std::string_view("standard input") : paths_[current_];
}

absl::Status RowFiles::Fault(absl::string_view cause) const {
  return absl::InvalidArgumentError(absl::StrCat(ToAbsl(name()), ": ", cause));
}

}  // namespace rxhash::cli
