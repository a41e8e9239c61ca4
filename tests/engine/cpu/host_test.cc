// Hosts that forbid things, run short of memory, or have unusual shapes. Restrictions apply to a child process.
#include "engine/cpu/hardware.h"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cfenv>
#include <fstream>
#include <iostream>

#include "engine/cpu/backend.h"
#include "engine/cpu/code_memory.h"
#include "engine/cpu/pages.h"
#include "engine/cpu/tuning.h"
#include "tests/engine/cpu/shared_cache.h"
#include "tests/support/vectors.h"

namespace rxhash::cpu {
namespace {

using testing::ExitedWithCode;
using testing::HasSubstr;

// Answers `action` to the system call `number` whenever its third argument has all the `bits`.
void FilterCall(uint32_t number, uint32_t bits, uint32_t action) {
  std::array<sock_filter, 7> rules = {
      {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
       BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 4),
       BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args[2])), BPF_STMT(BPF_ALU | BPF_AND | BPF_K, bits),
       BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, bits, 0, 1), BPF_STMT(BPF_RET | BPF_K, action),
       BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)}};
  const sock_fprog program = {rules.size(), rules.data()};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0)
    _exit(9);
}

void LimitResource(decltype(RLIMIT_AS) resource, rlim_t value) {
  const rlimit limit = {value, value};
  if (setrlimit(resource, &limit) != 0) _exit(9);
}

// Leaves the process this much more address space.
void LimitGrowth(size_t bytes) {
  size_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  LimitResource(RLIMIT_AS, pages * sysconf(_SC_PAGESIZE) + bytes);
}

class Host : public testing::Test {
 protected:
  void SetUp() override {
    if (!ProcessorHas(CodePath::kJit)) GTEST_SKIP() << "there is no JIT for this processor";
    cache_ = SharedCache();
  }

  static bool GivesThePublishedHash(Backend& backend) {
    const auto key = backend.LoadKey(cache_, Mode::kLight, {}).value();
    const BatchItem item = {key.get(), AsBytes("This is a test")};
    BatchResult result;
    return backend.NewWorker().value()->Run({randomx::Algorithms().data(), {&item, 1}}, {&result, 1}).ok() &&
           test::ToHex(result.hash) == "639183aae1bf4c9a35884cb46b09cad9175f04efd7684e7262a0ac1c2f0b4e3f";
  }

  // Reports the path on standard error, and exits with 0 if it hashes correctly.
  [[noreturn]] static void OpenAndHash() {
    const auto backend = OpenCpu({}).value();
    std::cerr << "path: " << backend->info().code_path << "\n";
    _exit(GivesThePublishedHash(*backend) ? 0 : 1);
  }

  static inline std::shared_ptr<const randomx::Cache> cache_;
};

// Under these the child must be able to install a filter, which some sandboxes do not allow.
class FilteredHost : public Host {
 protected:
  void SetUp() override {
    if (prctl(PR_GET_SECCOMP) < 0) GTEST_SKIP() << "the kernel has no seccomp";
    Host::SetUp();
  }
};

TEST_F(FilteredHost, NeverMapsMemoryBothWritableAndExecutable) {
  const auto run = [] {
    FilterCall(SYS_mmap, PROT_WRITE | PROT_EXEC, SECCOMP_RET_TRAP);
    FilterCall(SYS_mprotect, PROT_EXEC, SECCOMP_RET_TRAP);
    OpenAndHash();
  };
  EXPECT_EXIT(run(), ExitedWithCode(0), "path: jit");
}

TEST_F(Host, CodeHasNoWritableAlias) {
  const auto backend = OpenCpu({}).value();
  const auto key = backend->LoadKey(cache_, Mode::kLight, {}).value();
  const auto worker = backend->NewWorker().value();
  std::ifstream maps("/proc/self/maps");
  int code_mappings = 0;
  for (std::string line; std::getline(maps, line);) {
    if (line.find("rxhash-jit") == std::string::npos) continue;
    ++code_mappings;
    EXPECT_THAT(line, HasSubstr(" r-xs "));
  }
  EXPECT_EQ(code_mappings, 2);
}

TEST_F(FilteredHost, InterpretsAndSaysWhyWhereCodeCannotBeMapped) {
  const auto run = [] {
    for (const uint32_t call : {SYS_mmap, SYS_mprotect}) FilterCall(call, PROT_EXEC, SECCOMP_RET_ERRNO | EACCES);
    std::cerr << OpenCpu({.path = CodePath::kJit}).status() << "\n";
    OpenAndHash();
  };
  EXPECT_EXIT(run(), ExitedWithCode(0),
              "FAILED_PRECONDITION: the CPU cannot use code path jit: .*"
              "path: interpreter \\(no jit: cannot map generated code as executable: Permission denied\\)");
}

TEST_F(FilteredHost, CompilesWithoutMemoryFilesAndStillNothingIsWritableAndExecutable) {
  const auto run = [] {
    FilterCall(SYS_memfd_create, 0, SECCOMP_RET_ERRNO | ENOSYS);
    for (const uint32_t call : {SYS_mmap, SYS_mprotect}) FilterCall(call, PROT_WRITE | PROT_EXEC, SECCOMP_RET_TRAP);
    OpenAndHash();
  };
  EXPECT_EXIT(run(), ExitedWithCode(0), "path: jit");
}

TEST_F(Host, CompilesUnderASmallFileSizeLimitAndWithNoDescriptorToSpare) {
  const auto run = [](decltype(RLIMIT_AS) resource, rlim_t limit) {
    LimitResource(resource, limit);
    OpenAndHash();
  };
  EXPECT_EXIT(run(RLIMIT_FSIZE, 4096), ExitedWithCode(0), "path: jit");
  EXPECT_EXIT(run(RLIMIT_NOFILE, 0), ExitedWithCode(0), "path: jit");
}

// The number that the next descriptor gets.
int NextDescriptor() {
  const int number = open("/dev/null", O_RDONLY);
  close(number);
  return number;
}

TEST_F(Host, CodeLeavesAloneADescriptorThatTheProgramHasReused) {
  for (const bool writes : {false, true}) {
    const int number = NextDescriptor();
    auto memory = CodeMemory::Create(64).value();
    ASSERT_EQ(close(number), 0);
    ASSERT_EQ(memfd_create("the program's", 0), number);
    if (writes) {
      ASSERT_EQ(memory->Write(AsBytes("code")), absl::OkStatus());
      EXPECT_STREQ(memory->At<char>(0), "code");
    }
    memory.reset();
    EXPECT_EQ(lseek(number, 0, SEEK_END), 0);
    EXPECT_EQ(close(number), 0);
  }
}

TEST_F(Host, CodeTakesNoStandardDescriptor) {
  const auto run = [] {
    close(STDOUT_FILENO);
    const auto memory = CodeMemory::Create(64).value();
    _exit(fcntl(STDOUT_FILENO, F_GETFD) < 0 ? 0 : 1);
  };
  EXPECT_EXIT(run(), ExitedWithCode(0), "");
}

TEST_F(FilteredHost, StartsWhereMemoryCannotBePlacedOrMadeHuge) {
  const auto run = [] {
    FilterCall(SYS_mbind, 0, SECCOMP_RET_ERRNO | EINVAL);
    FilterCall(SYS_madvise, 0, SECCOMP_RET_ERRNO | EINVAL);
    cache_ = BuildCache(cache_->params, cache_->key).value();
    OpenAndHash();
  };
  EXPECT_EXIT(run(), ExitedWithCode(0), "path: jit");
}

// Tries it in a child. qemu-user accepts the limit and does not apply it.
bool AddressSpaceCanBeLimited() {
  const pid_t child = fork();
  if (child == 0) {
    LimitGrowth(128 << 20);
    _exit(mmap(nullptr, 256 << 20, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED ? 0 : 1);
  }
  int status = 0;
  return waitpid(child, &status, 0) == child && status == 0;
}

TEST_F(Host, AFailedAllocationIsRetryableAndOtherKeysAreStillServed) {
  if (!AddressSpaceCanBeLimited()) GTEST_SKIP() << "a limit on address space has no effect here";
  const auto run = [] {
    const auto backend = OpenCpu({}).value();
    LimitGrowth(128 << 20);
    std::cerr << BuildCache(cache_->params, {}).status() << "\n"
              << backend->LoadKey(cache_, Mode::kFast, {}).status() << "\n";
    _exit(GivesThePublishedHash(*backend) ? 0 : 1);
  };
  EXPECT_EXIT(run(), ExitedWithCode(0),
              "RESOURCE_EXHAUSTED: cannot allocate 256 MiB for a cache.*"
              "RESOURCE_EXHAUSTED: cannot allocate 2080 MiB for a dataset");
}

TEST_F(Host, CompilesWhereThereIsNoRoomToCheckFastMode) {
  if (!AddressSpaceCanBeLimited()) GTEST_SKIP() << "a limit on address space has no effect here";
  const auto run = [] {
    LimitGrowth(512 << 20);
    OpenAndHash();
  };
  EXPECT_EXIT(run(), ExitedWithCode(0), "path: jit");
}

// As under systemd's MemoryDenyWriteExecute.
TEST_F(FilteredHost, RunningOutOfFileDescriptorsIsRetryableWhereMprotectIsDenied) {
  const auto run = [] {
    FilterCall(SYS_mprotect, PROT_EXEC, SECCOMP_RET_ERRNO | EPERM);
    const auto backend = OpenCpu({}).value();
    LimitResource(RLIMIT_NOFILE, 0);
    const bool retryable = absl::IsResourceExhausted(backend->NewWorker().status()) &&
                           absl::IsResourceExhausted(backend->LoadKey(cache_, Mode::kLight, {}).status());
    _exit(retryable ? 0 : 1);
  };
  EXPECT_EXIT(run(), ExitedWithCode(0), "");
}

// The bits that control floating-point arithmetic, which the standard library shows only in part.
#if defined(__x86_64__)
uint32_t ControlBits(const std::fenv_t& environment) { return environment.__mxcsr & 0xffc0; }
void FlushToZero(std::fenv_t& environment) { environment.__mxcsr |= 0x8040; }
#elif defined(__aarch64__)
uint32_t ControlBits(const std::fenv_t& environment) { return environment.__fpcr; }
void FlushToZero(std::fenv_t& environment) { environment.__fpcr |= 1 << 24; }
#else
uint32_t ControlBits(const std::fenv_t& /*environment*/) { return 0; }
void FlushToZero(std::fenv_t& /*environment*/) {}
#endif

TEST_F(Host, HashingNeitherChangesNorFollowsTheCallersRoundingAndTraps) {
  const auto backend = OpenCpu({}).value();
  for (const int mode : {FE_DOWNWARD, FE_UPWARD, FE_TOWARDZERO, FE_TONEAREST}) {
    std::fesetround(mode);
    feenableexcept(FE_OVERFLOW | FE_INVALID);
    std::fenv_t before{};
    std::fenv_t after{};
    std::fegetenv(&before);
    FlushToZero(before);
    std::fesetenv(&before);
    const bool right = GivesThePublishedHash(*backend);
    std::fegetenv(&after);
    std::fesetenv(FE_DFL_ENV);
    EXPECT_TRUE(right) << mode;
    EXPECT_EQ(ControlBits(after), ControlBits(before));
  }
}

TEST_F(Host, AnIndexPastTheDatasetIsRefused) {
  const auto backend = OpenCpu({}).value();
  const auto key = backend->LoadKey(cache_, Mode::kLight, {}).value();
  EXPECT_TRUE(absl::IsOutOfRange(key->ReadItems(std::array{randomx::kDatasetItemCount}).status()));
}

TEST(Options, AreReported) {
  const auto backend = OpenCpu({.threads = 5, .path = CodePath::kInterpreter, .huge_pages = false}).value();
  EXPECT_EQ(backend->info().worker_count, 5);
  EXPECT_EQ(backend->info().code_path, "interpreter (forced)");
  EXPECT_THAT(backend->info().fast.placement, HasSubstr("huge pages are turned off"));
}

// A path that its own check rejected would otherwise pass as a mere fallback.
TEST(Options, EveryPathThatTheProcessorHasOpens) {
  for (const CodePath path : kCodePaths) {
    const absl::Status status = OpenCpu({.path = path}).status();
    EXPECT_EQ(status.code(), ProcessorHas(path) ? absl::StatusCode::kOk : absl::StatusCode::kFailedPrecondition)
        << status;
  }
}

// The scheduler goes by these figures.
TEST(Options, ADatasetPaysForAChainsKeyAndNotForAThousandShares) {
  for (const CodePath path : kCodePaths) {
    const Tuning tuning = TuningFor(path);
    const double hash_count =
        tuning.item_seconds * randomx::kDatasetItemCount / (tuning.light_hash_seconds - tuning.fast_hash_seconds);
    EXPECT_GT(hash_count, 1200) << ToString(path);
    EXPECT_LT(hash_count, 2000) << ToString(path);
  }
}

TEST_F(Host, NamesOnlyPathsOfItsOwnArchitecture) {
  const std::string path = OpenCpu({.hardware_aes = false}).value()->info().code_path;
  EXPECT_THAT(path, testing::StartsWith("jit "));
  EXPECT_THAT(path, HasSubstr("AES by table: forced"));
  EXPECT_EQ(path.find("avx") != std::string::npos, kFastestPath == CodePath::kAvx512) << path;
}

TEST(Options, PathsAreReadByName) {
  for (const CodePath path : kCodePaths) EXPECT_EQ(ParseCodePath(ToString(path)).value(), path);
  EXPECT_EQ(ParseCodePath("auto").value(), std::nullopt);
  EXPECT_THAT(ParseCodePath("sse\n").status().ToString(), HasSubstr("\"sse\\n\": use auto, interpreter, jit"));
}

TEST(Pages, AreAlignedZeroedAndWritable) {
  for (const bool huge : {false, true}) {
    const Mapping pages = AllocatePages(kHugePageSize + 1, {huge, true}, "a test").value();
    EXPECT_EQ(reinterpret_cast<uintptr_t>(pages.get()) % kHugePageSize, 0);
    EXPECT_EQ(pages[kHugePageSize]++, 0);
  }
}

TEST(Pages, ThoseGivenBackLeaveTheRestAndStayUsable) {
  const Mapping pages = AllocatePages(2 * kHugePageSize, {.huge = false}, "a test").value();
  pages[kHugePageSize - 1] = pages[kHugePageSize] = 7;
  ReleasePages(pages, 2 * kHugePageSize);
  EXPECT_EQ(pages[kHugePageSize], 7);
  ReleasePages(pages, kHugePageSize);
  EXPECT_EQ(pages[kHugePageSize - 1], 7);
  EXPECT_EQ(pages[kHugePageSize]++, 0);
}

// A made-up /proc and /sys.
class Machine : public testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove_all(root_); }

  void Put(const std::string& file, const std::string& text) const {
    std::filesystem::create_directories((root_ / file).parent_path());
    std::ofstream(root_ / file) << text << "\n";
  }

  const std::filesystem::path root_ = testing::TempDir() + "rxhash-machine-" + std::to_string(getpid());
};

TEST_F(Machine, WorkersFollowTheTightestCpuLimitAboveTheProcess) {
  const size_t cores = UsableCores(root_);
  if (cores < 2) GTEST_SKIP() << "a limit cannot show on one core";
  Put("proc/self/cgroup", "0::/pods/one");
  Put("sys/fs/cgroup/pods/one/cpu.max", "max 100000");
  EXPECT_EQ(UsableCores(root_), cores);
  for (const auto& [limit, expected] : std::map<std::string, size_t>{{"20000 100000", 1},
                                                                     {"100000 100000", 1},
                                                                     {"150000 100000", 2},
                                                                     {"900000000 100000", cores},
                                                                     {"junk", cores}}) {
    Put("sys/fs/cgroup/pods/cpu.max", limit);
    EXPECT_EQ(UsableCores(root_), expected) << limit;
  }
}

TEST_F(Machine, WorkersFollowAFirstVersionControlGroupThatIsMountedAsTheRoot) {
  const size_t cores = UsableCores(root_);
  if (cores < 2) GTEST_SKIP() << "a limit cannot show on one core";
  Put("proc/self/cgroup", "5:cpuset:/docker/abc\n4:cpu,cpuacct:/docker/abc");
  Put("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000");
  Put("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1");
  EXPECT_EQ(UsableCores(root_), cores);
  Put("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000");
  EXPECT_EQ(UsableCores(root_), 1);
}

TEST_F(Machine, ReportsTheKindOfPage) {
  Put("sys/kernel/mm/transparent_hugepage/enabled", "always madvise [never]");
  Put("sys/kernel/mm/hugepages/hugepages-2048kB/free_hugepages", "128");
  EXPECT_EQ(DescribeMemory(randomx::kCacheSize, true, root_), "reserved 2 MiB pages");
  EXPECT_THAT(DescribeMemory(randomx::kDatasetSize, true, root_), HasSubstr("small pages (too few"));
  Put("sys/kernel/mm/transparent_hugepage/enabled", "always [madvise] never");
  EXPECT_EQ(DescribeMemory(randomx::kDatasetSize, true, root_), "transparent huge pages");
  // As in an ARM64 kernel with pages of 64 KiB.
  Put("sys/kernel/mm/hugepages/hugepages-2048kB/free_hugepages", "0");
  Put("sys/kernel/mm/transparent_hugepage/hpage_pmd_size", "536870912");
  EXPECT_EQ(DescribeMemory(randomx::kDatasetSize, true, root_), "transparent huge pages");
  EXPECT_THAT(DescribeMemory(randomx::kCacheSize, true, root_), HasSubstr("transparent ones take 512 MiB"));
}

TEST_F(Machine, NamesTheProcessor) {
  EXPECT_EQ(ProcessorModel(root_), "unknown processor");
  Put("proc/cpuinfo", "model\t\t: 1\nmodel name\t: Some x86");
  EXPECT_EQ(ProcessorModel(root_), "Some x86");
  Put("proc/cpuinfo", "CPU implementer\t: 0x41\nCPU architecture: 8\nCPU part\t: 0xd08");
  EXPECT_EQ(ProcessorModel(root_), "Arm Cortex-A72");
  Put("proc/cpuinfo", "CPU implementer\t: 0xc0\nCPU part\t: 0xd08");
  EXPECT_EQ(ProcessorModel(root_), "ARM64 part 0xd08 of implementer 0xc0");
}

TEST_F(Machine, ReportsTheNodesThatHaveMemory) {
  Put("proc/self/status", "Mems_allowed:\t2\nMems_allowed_list:\t1");
  EXPECT_THAT(DescribeMemory(1, true, root_), testing::EndsWith(" on NUMA node 1"));
  Put("proc/self/status", "Mems_allowed:\t5\nMems_allowed_list:\t0,2");
  EXPECT_THAT(DescribeMemory(1, true, root_), HasSubstr("NUMA nodes 0,2"));
}

}  // namespace
}  // namespace rxhash::cpu
