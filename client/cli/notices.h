// Remarks on rows, for standard error. A million rows with the same slip get a few lines and a count.
#pragma once

#include <map>
#include <mutex>

#include "absl/strings/str_cat.h"
#include "client/cli/output.h"

namespace rxhash::cli {

// Thread-safe.
class Notices {
 public:
  // `text` is one of a few fixed sentences. Line zero is the command line.
  void Add(int64_t line_number, const std::string& text) {
    const std::lock_guard lock(mutex_);
    if (++counts_[text] <= kShown) Warn(line_number == 0 ? text : absl::StrCat("line ", line_number, ": ", text));
  }

  void ReportTheRest() {
    const std::lock_guard lock(mutex_);
    for (const auto& [text, count] : counts_) {
      if (count > kShown) Warn(absl::StrCat(count - kShown, " more rows: ", text));
    }
  }

 private:
  static constexpr int64_t kShown = 5;

  std::mutex mutex_;
  std::map<std::string, int64_t> counts_;
};

}  // namespace rxhash::cli
