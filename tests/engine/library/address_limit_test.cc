// The library on the real CPU, in a process whose addresses are limited as by `ulimit -v`.
#include <gtest/gtest.h>
#include <sys/resource.h>
#include <unistd.h>

#include <fstream>
#include <iostream>
#include <string_view>

#include "rxhash.h"

namespace rxhash::library {
namespace {

// Opens an engine with `mib` to spare and hashes under each key. Exits with the first code that is not RXHASH_OK.
[[noreturn]] void HashWithRoom(size_t mib, std::initializer_list<std::string_view> keys) {
  size_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  const rlim_t bytes = pages * sysconf(_SC_PAGESIZE) + (mib << 20);
  const rlimit limit = {bytes, bytes};
  if (setrlimit(RLIMIT_AS, &limit) != 0) _exit(100);
  const rxhash_options options = {.size = sizeof options, .device = RXHASH_DEVICE_CPU, .cpu_threads = 2};
  rxhash_engine* engine = nullptr;
  rxhash_error error;
  rxhash_open(&options, &engine, &error);
  for (const std::string_view key : keys) {
    const rxhash_item item = {.size = sizeof item, .key = key.data(), .key_size = key.size(), .input = ""};
    rxhash_result result = {.size = sizeof result};
    if (error.code == RXHASH_OK) rxhash_hash(engine, nullptr, &item, 1, &result, &error);
  }
  std::cerr << (engine != nullptr ? "opened " : "not opened ") << error.message;
  _exit(error.code);
}

class AddressLimitDeathTest : public testing::Test {
 protected:
  void SetUp() override {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    GTEST_SKIP() << "a sanitizer needs addresses of its own";
#endif
    GTEST_FLAG_SET(death_test_style, "threadsafe");  // A new process, whose malloc has no arenas yet.
  }
};

TEST_F(AddressLimitDeathTest, AnEngineThatOpensBuildsOneKeyAfterAnother) {
  EXPECT_EXIT(HashWithRoom(680, {"first", "second"}), testing::ExitedWithCode(RXHASH_OK), "^opened");
}

TEST_F(AddressLimitDeathTest, TooLittleRoomFailsTheOpeningAsOutOfMemory) {
  for (const size_t mib : {100, 300}) {
    EXPECT_EXIT(HashWithRoom(mib, {}), testing::ExitedWithCode(RXHASH_OUT_OF_MEMORY), "^not opened") << mib;
  }
}

}  // namespace
}  // namespace rxhash::library
