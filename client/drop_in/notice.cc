#include "client/drop_in/notice.h"

#include <sys/stat.h>
#include <syslog.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <string>

#include "absl/strings/ascii.h"

namespace rxhash::compat {

namespace {

// As after monerod's --detach.
bool StandardErrorIsDiscarded() {
  struct stat error{};
  struct stat null{};
  if (fstat(STDERR_FILENO, &error) != 0) return true;
  return S_ISCHR(error.st_mode) && stat("/dev/null", &null) == 0 && error.st_rdev == null.st_rdev;
}

}  // namespace

void Notice(std::string_view text) {
  // A server may have written some of it.
  std::string line(text);
  std::ranges::replace_if(line, absl::ascii_iscntrl, ' ');
  line.insert(0, "rxhash's librandomx: ");
  if (StandardErrorIsDiscarded()) return syslog(LOG_WARNING, "%s", line.c_str());
  std::fprintf(stderr, "%s\n", line.c_str());
}

void EndProcess(std::string_view cause) {
  Notice("cannot go on: " + std::string(cause));
  std::abort();
}

}  // namespace rxhash::compat
