#include "server/base/process.h"

#include <fcntl.h>
#include <grp.h>
#include <malloc.h>
#include <pwd.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <sstream>

namespace rxhash::server {

void FillStandardDescriptors() {
  for (int descriptor = STDIN_FILENO; descriptor <= STDERR_FILENO; ++descriptor) {
    if (fcntl(descriptor, F_GETFD) < 0) open("/dev/null", O_RDWR);  // It takes the lowest free number.
  }
}

void ConfigureProcess() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);

  // Left alone, glibc raises these after a burst of large messages, and then keeps up to 64 MiB for each thread.
  constexpr int kLargeBytes = 4 << 20;
  mallopt(M_MMAP_THRESHOLD, kLargeBytes);
  mallopt(M_TRIM_THRESHOLD, kLargeBytes);
  // Each further arena would take 64 MiB of a limited address space from the keys.
  getrlimit(RLIMIT_AS, &limit);
  if (limit.rlim_cur != RLIM_INFINITY) mallopt(M_ARENA_MAX, 1);
}

size_t DescriptorLimit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return limit.rlim_cur;
}

size_t OpenDescriptorCount() {
  std::error_code ignored;
  return std::distance(std::filesystem::directory_iterator("/proc/self/fd", ignored), {});
}

ProcessMemory MeasureMemory() {
  ProcessMemory memory;
  std::ifstream totals("/proc/self/smaps_rollup");
  for (std::string line; std::getline(totals, line);) {
    std::string name;
    size_t kibibytes = 0;
    std::istringstream(line) >> name >> kibibytes;
    if (name == "AnonHugePages:") memory.transparent_huge_bytes = kibibytes << 10;
    if (name.ends_with("_Hugetlb:")) memory.reserved_huge_bytes += kibibytes << 10;
  }
  size_t total_pages = 0, resident_pages = 0;
  std::ifstream("/proc/self/statm") >> total_pages >> resident_pages;
  memory.resident_bytes = resident_pages * sysconf(_SC_PAGESIZE);
  return memory;
}

// The protocol of sd_notify(3), which is one datagram, and so no reason to need libsystemd.
void NotifySystemd(std::string_view state) {
  const char* variable = getenv("NOTIFY_SOCKET");
  const std::string_view path = variable != nullptr ? variable : "";
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.empty() || path.size() >= sizeof address.sun_path) return;
  path.copy(address.sun_path, path.size());
  if (path.front() == '@') address.sun_path[0] = '\0';
  // Kept open, so that running out of descriptors cannot silence it.
  static const int sender = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  sendto(sender, state.data(), state.size(), 0, reinterpret_cast<const sockaddr*>(&address),
         offsetof(sockaddr_un, sun_path) + path.size());
}

bool BecomeUser(const char* user) {
  const passwd* entry = geteuid() == 0 ? getpwnam(user) : nullptr;
  if (entry == nullptr) return false;
  const uid_t id = entry->pw_uid;
  const gid_t group = entry->pw_gid;
  return initgroups(user, group) == 0 && setgid(group) == 0 && setuid(id) == 0;
}

}  // namespace rxhash::server
