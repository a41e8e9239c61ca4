// How much memory the operating system lets this process have.
#pragma once

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include "absl/strings/str_split.h"

namespace rxhash {

// The lowest number in `file` of a control group and its ancestors. No limit is written as "max".
inline size_t LowestLimit(const std::filesystem::path& mount, const std::filesystem::path& group, const char* file) {
  size_t lowest = SIZE_MAX;
  for (std::filesystem::path path = group.relative_path();; path = path.parent_path()) {
    if (size_t limit = 0; std::ifstream(mount / path / file) >> limit) lowest = std::min(lowest, limit);
    if (path.empty()) return lowest;
  }
}

// How much the process may map, touched or not: the lower of `ulimit -v` and `ulimit -d`. SIZE_MAX if neither is set.
inline size_t AddressLimit() {
  rlim_t lowest = RLIM_INFINITY;
  for (const auto resource : {RLIMIT_AS, RLIMIT_DATA}) {
    if (rlimit limit{}; getrlimit(resource, &limit) == 0) lowest = std::min(lowest, limit.rlim_cur);
  }
  return lowest;
}

// The least of the machine's memory, the limits of the process's control groups and AddressLimit. `root` stands for
// "/".
inline size_t HostMemoryLimit(const std::filesystem::path& root = "/") {
  size_t limit = static_cast<size_t>(sysconf(_SC_PHYS_PAGES)) * static_cast<size_t>(sysconf(_SC_PAGESIZE));
  limit = std::min(limit, AddressLimit());
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    if (fields[1].empty()) {
      limit = std::min(limit, LowestLimit(root / "sys/fs/cgroup", fields[2], "memory.max"));
    } else if (fields[1] == "memory") {
      limit = std::min(limit, LowestLimit(root / "sys/fs/cgroup/memory", fields[2], "memory.limit_in_bytes"));
    }
  }
  return limit;
}

}  // namespace rxhash
