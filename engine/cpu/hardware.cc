#include "engine/cpu/hardware.h"

#include <linux/mempolicy.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <sstream>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "engine/cpu/pages.h"

namespace rxhash::cpu {
namespace {

namespace fs = std::filesystem;

std::string FirstLine(const fs::path& path) {
  std::string line;
  std::getline(std::ifstream(path), line);
  return line;
}

// The value of the first "name: value" line.
std::string NamedField(const fs::path& path, std::string_view name) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with(name)) return std::string(absl::StripAsciiWhitespace(line.substr(line.find(':') + 1)));
  }
  return "";
}

// The limit of one control group, of either version, in cores.
size_t GroupLimit(const fs::path& group) {
  std::istringstream text(absl::StrCat(FirstLine(group / "cpu.max"), " ", FirstLine(group / "cpu.cfs_quota_us"), " ",
                                       FirstLine(group / "cpu.cfs_period_us")));
  int64_t quota = 0;
  int64_t period = 0;
  text >> quota >> period;
  return quota > 0 && period > 0 ? (quota + period - 1) / period : SIZE_MAX;
}

// The tightest limit from the top of the hierarchy, which in a container is its own group, down to this process.
size_t CpuLimit(const fs::path& root) {
  size_t limit = SIZE_MAX;
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    const bool unified = fields[1].empty();
    if (!unified && !absl::StrContains("," + fields[1] + ",", ",cpu,")) continue;
    fs::path group = root / (unified ? "sys/fs/cgroup" : "sys/fs/cgroup/cpu");
    limit = std::min(limit, GroupLimit(group));
    for (const fs::path& child : fs::path(fields[2]).relative_path())
      limit = std::min(limit, GroupLimit(group /= child));
  }
  return limit;
}

std::string DescribePages(size_t size, bool huge_pages, const fs::path& root) {
  if (!huge_pages) return "small pages (huge pages are turned off)";
  size_t free_pages = 0;
  if (absl::SimpleAtoi(FirstLine(root / "sys/kernel/mm/hugepages/hugepages-2048kB/free_hugepages"), &free_pages) &&
      free_pages * kHugePageSize >= size) {
    return "reserved 2 MiB pages";
  }
  const std::string transparent = FirstLine(root / "sys/kernel/mm/transparent_hugepage/enabled");
  if (transparent.empty() || absl::StrContains(transparent, "[never]")) {
    return "small pages (too few huge pages are reserved, and transparent ones are off)";
  }
  // They have 32 MiB in an ARM64 kernel whose small pages have 16 KiB, and 512 MiB with 64 KiB.
  size_t page_size = 0;
  if (absl::SimpleAtoi(FirstLine(root / "sys/kernel/mm/transparent_hugepage/hpage_pmd_size"), &page_size) &&
      page_size > size) {
    return absl::StrCat("small pages (too few huge pages are reserved, and transparent ones take ", page_size >> 20,
                        " MiB)");
  }
  return "transparent huge pages";
}

std::string DescribeNodes(const fs::path& root) {
  const std::string nodes = NamedField(root / "proc/self/status", "Mems_allowed_list");
  if (nodes.empty()) return "";
  if (nodes.find_first_of(",-") == std::string::npos) return " on NUMA node " + nodes;
  int mode = 0;
  if (syscall(SYS_get_mempolicy, &mode, nullptr, 0L, nullptr, 0L) != 0) {
    return " on whichever of NUMA nodes " + nodes + " writes them first (the system forbids placing them)";
  }
  return (mode == MPOL_DEFAULT ? " interleaved over NUMA nodes "
                               : " placed by the process's policy among NUMA nodes ") +
         nodes;
}

// An ARM64 kernel gives numbers in place of a name.
std::string ArmModel(const fs::path& cpuinfo) {
  constexpr std::pair<std::string_view, const char*> kArmParts[] = {
      {"0xd03", "Cortex-A53"},  {"0xd05", "Cortex-A55"},  {"0xd08", "Cortex-A72"},  {"0xd0b", "Cortex-A76"},
      {"0xd0c", "Neoverse-N1"}, {"0xd40", "Neoverse-V1"}, {"0xd49", "Neoverse-N2"}, {"0xd4f", "Neoverse-V2"}};
  const std::string implementer = NamedField(cpuinfo, "CPU implementer");
  const std::string part = NamedField(cpuinfo, "CPU part");
  if (part.empty()) return "unknown processor";
  for (const auto& [number, name] : kArmParts) {
    if (implementer == "0x41" && part == number) return absl::StrCat("Arm ", name);
  }
  return absl::StrCat("ARM64 part ", part, " of implementer ", implementer);
}

}  // namespace

size_t UsableCores(const fs::path& root) {
  std::array<cpu_set_t, 8> allowed{};
  sched_getaffinity(0, sizeof allowed, allowed.data());
  return std::clamp<size_t>(CPU_COUNT_S(sizeof allowed, allowed.data()), 1, CpuLimit(root));
}

std::string ProcessorModel(const fs::path& root) {
  const std::string model = NamedField(root / "proc/cpuinfo", "model name");
  return model.empty() ? ArmModel(root / "proc/cpuinfo") : model;
}

std::string DescribeMemory(size_t size, bool huge_pages, const fs::path& root) {
  return DescribePages(size, huge_pages, root) + DescribeNodes(root);
}

}  // namespace rxhash::cpu
