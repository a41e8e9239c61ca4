// Writing a file so that it holds its old content or the new, whenever the program or the machine stops.
#pragma once

#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"

namespace rxhash::audit {

// Writes FILE.new and renames it. An error's message is such as "cannot write it: Permission denied".
inline absl::Status ReplaceFile(const std::string& file, std::string_view text) {
  const std::string draft = file + ".new";
  const std::unique_ptr<FILE, int (*)(FILE*)> stream(std::fopen(draft.c_str(), "we"), std::fclose);
  if (stream && std::fwrite(text.data(), 1, text.size(), stream.get()) == text.size() &&
      std::fflush(stream.get()) == 0 && fsync(fileno(stream.get())) == 0 &&
      std::rename(draft.c_str(), file.c_str()) == 0) {
    return absl::OkStatus();
  }
  absl::Status failure = absl::DataLossError(absl::StrCat("cannot write it: ", std::strerror(errno)));
  if (stream) std::remove(draft.c_str());
  return failure;
}

}  // namespace rxhash::audit
