#include <gmock/gmock.h>
#include <sys/wait.h>

#include <csignal>
#include <fstream>
#include <future>

#include "engine/library/session.h"
#include "tests/engine/fakes/fake_backend.h"
#include "tests/support/vectors.h"

namespace rxhash::library {
namespace {

using test::Eventually;
using test::ToHex;
using ::testing::Contains;
using ::testing::HasSubstr;

rxhash_item ItemOf(std::string_view key, std::string_view input, uint64_t difficulty = 0) {
  return {.size = sizeof(rxhash_item),
          .key = key.data(),
          .key_size = key.size(),
          .input = input.data(),
          .input_size = input.size(),
          .difficulty = {difficulty, 0}};
}

Hash256 TrueHash(const rxhash_item& item) {
  return test::FakeHash(*randomx::FindAlgorithm(item.algorithm != nullptr ? item.algorithm : "rx/0"),
                        {static_cast<const uint8_t*>(item.key), item.key_size},
                        {static_cast<const uint8_t*>(item.input), item.input_size});
}

// What a call gave.
struct Outcome {
  std::vector<rxhash_code> codes() const {
    std::vector<rxhash_code> all;
    all.reserve(results.size());
    for (const rxhash_result& result : results) all.push_back(result.code);
    return all;
  }

  rxhash_code code = 0;
  std::string message;
  std::vector<rxhash_result> results;
};

class Library : public testing::Test {
 protected:
  ~Library() override { rxhash_close(engine_, nullptr); }

  void SetUp() override { ASSERT_EQ(Reopen(), absl::OkStatus()); }

  absl::Status Reopen() {
    rxhash_close(engine_, nullptr);
    return Open(&options_, &engine_, [this](const service::EngineSettings& settings, absl::string_view) {
      service::Devices devices{.build_cache = caches_.builder(), .reason = "fakes"};
      devices.backends.push_back(cpu_.Open());
      if (settings.backend != service::BackendChoice::kCpu) devices.backends.push_back(gpu_.Open());
      return devices;
    });
  }

  Outcome Run(decltype(rxhash_hash) function, const std::vector<rxhash_item>& items, rxhash_call call = {}) const {
    call.size = sizeof call;
    Outcome outcome = {.results = std::vector<rxhash_result>(items.size(), {.size = sizeof(rxhash_result)})};
    rxhash_error error;
    outcome.code = function(engine_, &call, items.data(), items.size(), outcome.results.data(), &error);
    EXPECT_EQ(error.code, outcome.code);
    outcome.message = error.message;
    return outcome;
  }

  // Returns once the call is held up on the CPU.
  std::future<Outcome> StartHeldCall(const rxhash_call& call = {}) {
    cpu_.run_gate.Close();
    auto outcome = std::async(std::launch::async, [=, this] { return Run(rxhash_hash, {ItemOf("k", "a")}, call); });
    EXPECT_TRUE(Eventually([this] { return cpu_.run_gate.waiting() > 0; }));
    return outcome;
  }

  test::FakeCaches caches_;
  test::FakeDevice cpu_{test::FakeCpuInfo()};
  test::FakeDevice gpu_{test::FakeGpuInfo()};
  rxhash_options options_ = {.size = sizeof options_,
                             .device = RXHASH_DEVICE_CPU,
                             .mode = RXHASH_MODE_LIGHT,
                             .flags = RXHASH_NO_SELF_TEST | RXHASH_NO_AUDITS,
                             .host_memory_bytes = uint64_t{2} << 30};
  rxhash_engine* engine_ = nullptr;
  rxhash_error error_{};
};

TEST_F(Library, ThreadsHashBatchesLargerThanTheQueueWithEachItemsOwnKeyAndAlgorithm) {
  const size_t count = engine_->at_start.queues[1].max_hash_count + 1500;
  std::vector<std::string> inputs(count);
  std::vector<rxhash_item> items;
  for (size_t i = 0; i < count; ++i) {
    items.push_back(ItemOf(i % 1000 < 500 ? "" : "key", inputs[i] = std::to_string(i)));
    items.back().algorithm = i < 2000 ? "rx/2" : nullptr;
  }
  auto other = std::async(std::launch::async, [&] { return Run(rxhash_hash, items); });
  for (const Outcome& outcome : {Run(rxhash_hash, items), other.get()}) {
    ASSERT_EQ(outcome.code, RXHASH_OK) << outcome.message;
    for (size_t i = 0; i < count; ++i) ASSERT_EQ(ToHex(outcome.results[i].hash), ToHex(TrueHash(items[i]))) << i;
    const rxhash_result& last = outcome.results.back();
    EXPECT_EQ(ToHex(last.commitment), ToHex(randomx::Commitment(AsBytes(inputs.back()), TrueHash(items.back()))));
    EXPECT_EQ(std::tuple(last.verdict, last.device_index, last.mode), std::tuple(0, 0, RXHASH_MODE_LIGHT));
  }
  EXPECT_EQ(Run(rxhash_hash, {}).code, RXHASH_OK);
}

TEST_F(Library, CallsWaitForRoomInAFullQueue) {
  const std::string input(64 << 10, 'x');
  const std::vector items(engine_->at_start.queues[0].max_bytes / input.size() + 20, ItemOf("k", input));
  cpu_.run_gate.Close();
  rxhash_call call = {.priority = RXHASH_PRIORITY_INTERACTIVE};
  ASSERT_EQ(rxhash_new_canceller(&call.canceller, nullptr), RXHASH_OK);
  auto large = std::async(std::launch::async, [&] { return Run(rxhash_hash, items, call); });
  ASSERT_TRUE(Eventually([&] {
    const scheduler::QueueSnapshot queue = engine_->service->engine().GetSnapshot().queues[0];
    return queue.bytes + (1 << 20) > queue.max_bytes;
  }));
  auto small = std::async(std::launch::async, [&] { return Run(rxhash_hash, std::vector(16, items[0])); });
  EXPECT_EQ(small.wait_for(std::chrono::milliseconds(50)), std::future_status::timeout);
  rxhash_cancel(call.canceller, nullptr);
  EXPECT_EQ(large.get().codes(), std::vector<rxhash_code>(items.size(), RXHASH_CANCELLED));
  cpu_.run_gate.Open();
  EXPECT_EQ(small.get().code, RXHASH_OK);
  rxhash_free_canceller(call.canceller, nullptr);
}

TEST_F(Library, GivesVerdicts) {
  std::vector items(5, ItemOf("k", "blob", 1));
  const Hash256 hash = TrueHash(items[0]);
  const Hash256 zeros{};
  const monero::Difficulty reached = monero::ReachedDifficulty(hash);
  items[0].difficulty = items[0].block_difficulty = {reached.words[0], 0};
  items[0].claimed_hash = hash.data();
  items[1].difficulty = {reached.words[0] + 1, 0};
  items[2].claimed_hash = zeros.data();
  items[3].difficulty = {};
  items[3].target = zeros.data();
  items[4].difficulty = {0, 1};
  const Outcome outcome = Run(rxhash_verify, items);
  ASSERT_EQ(outcome.code, RXHASH_OK) << outcome.message;
  const std::array expected = {RXHASH_VERDICT_VALID, RXHASH_VERDICT_LOW_DIFFICULTY, RXHASH_VERDICT_HASH_MISMATCH,
                               RXHASH_VERDICT_LOW_DIFFICULTY, RXHASH_VERDICT_LOW_DIFFICULTY};
  for (size_t i = 0; i < items.size(); ++i) {
    EXPECT_EQ(outcome.results[i].verdict, expected[i]) << i;
    EXPECT_EQ(outcome.results[i].meets_block_difficulty, i == 0) << i;
    EXPECT_EQ(outcome.results[i].reached_difficulty.low, reached.words[0]) << i;
  }
}

TEST_F(Library, TakesAWholeBlock) {
  // Monero's mainnet block 2751210.
  const test::Bytes block = test::FromHex(
      "1010d8faa89b06f8a36d0dbe4d27d2f52160000563896048d71067c31e99a3869bf9b7142227bb5328010b02a6f6a70101ffeaf5a70101"
      "a08bc8b3bb11036d6713f5aa552a1aaf33baed7591f795b86daf339e51029a9062dfe09f0f909b312b0124d6023d591c4d434000e5e31c"
      "6db718a1e96e865939930e90a7042a1cd4cbd202083786a78452fdfc000002a89e380a44d8dfc64b551baa171447a0f9c9262255be6e8f"
      "8ef10896e36e2bf90c4d343e416e394ad9cc10b7d2df7b2f39370a554730f75dfcb04944bd62c299");
  std::vector items(3, ItemOf("k", {}, 1));
  for (rxhash_item& item : items) std::tie(item.block, item.block_size) = std::pair(block.data(), block.size());
  items[1].algorithm = "rx/wow";
  --items[2].block_size;
  const Outcome outcome = Run(rxhash_verify, items);
  EXPECT_EQ(outcome.codes(), (std::vector<rxhash_code>{RXHASH_OK, RXHASH_INVALID_ARGUMENT, RXHASH_MALFORMED_BLOCK}));
  EXPECT_EQ(outcome.message, "item 1: a Monero block of version 16 uses rx/0, not rx/wow");
  const rxhash_result& result = outcome.results[0];
  EXPECT_EQ(ToHex(result.block_id), "86d421322b700166dde2d7eba1cc8600925ef640abf6c0a2cc8ce0d6dd90abfd");
  EXPECT_EQ(result.block_height, 2751210);
  EXPECT_EQ(ToHex(result.hash), ToHex(TrueHash(ItemOf("k", AsText(monero::ParseBlock(block)->hashing_blob)))));
}

TEST_F(Library, ABadItemFailsAloneAndSaysWhy) {
  const Hash256 target{};
  const std::string long_text(65537, 'x');
  const auto check = [&](const std::function<void(rxhash_item&)>& spoil, rxhash_code code, const char* message) {
    std::vector items(3, ItemOf("k", "a", 1));
    spoil(items[1]);
    const Outcome outcome = Run(rxhash_verify, items);
    EXPECT_EQ(outcome.code, code) << message;
    EXPECT_THAT(outcome.message, testing::StartsWith(std::string("item 1: ") + message));
    EXPECT_EQ(outcome.codes(), (std::vector<rxhash_code>{RXHASH_OK, code, RXHASH_OK}));
    EXPECT_EQ(outcome.results[1].verdict, RXHASH_VERDICT_NONE);
    EXPECT_EQ(outcome.results[2].verdict, RXHASH_VERDICT_VALID);
  };
  using Item = rxhash_item&;
  check([](Item item) { item.algorithm = "rx/\n"; }, RXHASH_UNKNOWN_ALGORITHM, R"(unknown algorithm "rx/\n")");
  check([](Item item) { item.key = nullptr; }, RXHASH_INVALID_ARGUMENT, "no key is given");
  check([](Item item) { item.key_size = SIZE_MAX / 4; }, RXHASH_TOO_LONG, "the key has ");
  check([&](Item item) { item = ItemOf("k", long_text, 1); }, RXHASH_TOO_LONG, "the input has 65537 bytes");
  check([](Item item) { item.input = nullptr; }, RXHASH_INVALID_ARGUMENT, "neither an input nor a block");
  check([](Item item) { item.block = "b"; }, RXHASH_INVALID_ARGUMENT, "give an input or a block");
  check([](Item item) { item.difficulty = {}; }, RXHASH_INVALID_ARGUMENT, "no difficulty is given");
  check([&](Item item) { item.target = target.data(); }, RXHASH_INVALID_ARGUMENT, "give a difficulty or a target");

  options_.max_input_size = long_text.size();
  ASSERT_EQ(Reopen(), absl::OkStatus());
  EXPECT_EQ(Run(rxhash_hash, {ItemOf("k", long_text)}).code, RXHASH_OK);
}

TEST_F(Library, AForgottenInputIsNotTheEmptyOne) {
  const Outcome outcome = Run(rxhash_hash, {ItemOf("k", ""), ItemOf("k", {})});
  EXPECT_EQ(outcome.codes(), (std::vector<rxhash_code>{RXHASH_OK, RXHASH_INVALID_ARGUMENT}));
  EXPECT_THAT(outcome.message, HasSubstr("the empty input is \"\", not NULL"));
}

TEST_F(Library, RefusesBadArguments) {
  const rxhash_item item = ItemOf("k", "a");
  rxhash_result result = {};
  EXPECT_EQ(rxhash_hash(engine_, nullptr, &item, 1, &result, &error_), RXHASH_INVALID_ARGUMENT);
  EXPECT_STREQ(error_.message, "rxhash_result.size is 0; set it to sizeof(rxhash_result)");
  result.size = sizeof result;
  EXPECT_EQ(rxhash_hash(nullptr, nullptr, &item, 1, &result, nullptr), RXHASH_INVALID_ARGUMENT);
  EXPECT_EQ(result.code, RXHASH_INVALID_ARGUMENT);
  EXPECT_EQ(rxhash_hash(engine_, nullptr, nullptr, 1, &result, nullptr), RXHASH_INVALID_ARGUMENT);
  EXPECT_EQ(rxhash_hash(engine_, nullptr, &item, SIZE_MAX, &result, nullptr), RXHASH_INVALID_ARGUMENT);
  EXPECT_EQ(Run(rxhash_hash, {item}, {.mode = 3}).message, "rxhash_call.mode has the unknown value 3");
  EXPECT_EQ(Run(rxhash_hash, {item}, {.mode = RXHASH_MODE_FAST}).code, RXHASH_MODE_UNAVAILABLE);
  EXPECT_EQ(Run(rxhash_hash, {item}, {.device = RXHASH_DEVICE_GPU}).code, RXHASH_NO_SUCH_DEVICE);
  EXPECT_STREQ(rxhash_code_name(RXHASH_NO_SUCH_DEVICE), "no_such_device");
  EXPECT_STREQ(rxhash_code_name(-1), "unknown");

  for (rxhash_options options : std::initializer_list<rxhash_options>{{.device = -1},
                                                                      {.flags = 128},
                                                                      {.cpu_threads = 5000},
                                                                      {.gpus = "first"},
                                                                      {.gpu_placement = "here"},
                                                                      {.device = 1, .host_memory_bytes = 1000},
                                                                      {.device = 1, .audit_fraction = 2}}) {
    options.size = sizeof options;
    rxhash_engine* engine = engine_;
    EXPECT_EQ(rxhash_open(&options, &engine, &error_), RXHASH_INVALID_ARGUMENT) << error_.message;
    EXPECT_EQ(engine, nullptr);
  }
}

TEST_F(Library, ServesAProgramWithLongerStructures) {
  struct NewItem {
    rxhash_item known;
    uint64_t added;
  };
  struct NewResult {
    rxhash_result known;
    uint64_t added = 7;
  };
  std::array<NewItem, 3> items = {{{ItemOf("k", "a")}, {ItemOf("k", "b")}, {ItemOf("k", "c"), 1}}};
  std::array<NewResult, 3> results{};
  items[0].known.size = sizeof(NewItem);
  results[0].known.size = sizeof(NewResult);
  EXPECT_EQ(rxhash_hash(engine_, nullptr, &items[0].known, 3, &results[0].known, &error_), RXHASH_INVALID_ARGUMENT);
  EXPECT_THAT(error_.message, HasSubstr("item 2: the rxhash_item sets a field that librxhash"));
  EXPECT_EQ(ToHex(results[1].known.hash), ToHex(TrueHash(items[1].known)));
  EXPECT_EQ(results[1].added, 0);
}

TEST(LibraryBoundary, AnOlderStructureIsReadWithDefaultsAndNotOverrun) {
  std::array<uint8_t, 4> bytes = {9, 9, 9, 9};
  CopyFields(std::array<uint8_t, 2>{1, 2}, std::span(bytes).first(3));
  EXPECT_EQ(bytes, (std::array<uint8_t, 4>{1, 2, 0, 9}));
  CopyFields(std::array<uint8_t, 2>{3, 4}, std::span(bytes).first(1));
  EXPECT_EQ(bytes, (std::array<uint8_t, 4>{3, 2, 0, 9}));
  // A field that was later put into padding would be garbage in an older program.
  static_assert(std::has_unique_object_representations_v<rxhash_item> &&
                std::has_unique_object_representations_v<rxhash_result> &&
                std::has_unique_object_representations_v<rxhash_call> &&
                std::has_unique_object_representations_v<rxhash_key> &&
                offsetof(rxhash_options, log_level) + sizeof(int64_t) == sizeof(rxhash_options));
}

TEST(LibraryBoundary, AnExceptionBecomesACodeAndALongMessageIsCut) {
  rxhash_error error;
  EXPECT_EQ(Guard(&error, []() -> absl::Status { throw std::bad_alloc(); }), RXHASH_OUT_OF_MEMORY);
  EXPECT_EQ(Guard(&error, []() -> absl::Status { throw std::logic_error(std::string(999, 'x')); }), RXHASH_INTERNAL);
  EXPECT_EQ(error.message, std::string(sizeof error.message - 1, 'x'));
}

TEST_F(Library, SearchesARangeAndGoesOnWhereItStopped) {
  std::string blob(76, 'b');
  const rxhash_item item = ItemOf("k", blob, 50);
  std::vector<uint32_t> expected;
  for (uint32_t nonce = UINT32_MAX - 999; nonce != 0; ++nonce) {
    StoreBytes(&blob[39], nonce);
    if (monero::Target(monero::Difficulty{{50}}).IsMetBy(TrueHash(item))) expected.push_back(nonce);
  }
  ASSERT_GT(expected.size(), 8);

  std::vector<uint32_t> found;
  std::array<rxhash_result, 4> matches = {{{.size = sizeof(rxhash_result)}}};
  rxhash_search_range range = {sizeof range, 0, 0, UINT32_MAX - 999, 1000};
  for (; range.nonce_count > 0; range.first_nonce += range.searched_count, range.nonce_count -= range.searched_count) {
    ASSERT_EQ(rxhash_search(engine_, nullptr, &item, &range, matches.data(), 4, &error_), RXHASH_OK) << error_.message;
    for (const rxhash_result& match : std::span(matches).first(range.match_count)) {
      found.push_back(match.nonce);
      StoreBytes(&blob[39], match.nonce);
      EXPECT_EQ(ToHex(match.hash), ToHex(TrueHash(item)));
    }
  }
  EXPECT_EQ(found, expected);

  range = {sizeof range, 73, 0, 0, 1, 5, 5};
  EXPECT_EQ(rxhash_search(engine_, nullptr, &item, &range, matches.data(), 4, &error_), RXHASH_INVALID_ARGUMENT);
  EXPECT_EQ(range.searched_count + range.match_count, 0);
  range = {sizeof range, 0, 0, 1, UINT64_MAX};
  EXPECT_EQ(rxhash_search(engine_, nullptr, &item, &range, matches.data(), 4, &error_), RXHASH_INVALID_ARGUMENT);
}

TEST_F(Library, ACancellerEndsCallsOfEveryKindNowAndLater) {
  rxhash_call call = {.size = sizeof call};
  ASSERT_EQ(rxhash_new_canceller(&call.canceller, nullptr), RXHASH_OK);
  std::future<Outcome> batch = StartHeldCall(call);
  auto search = std::async(std::launch::async, [&] {
    const rxhash_item item = ItemOf("k", "four");
    rxhash_search_range range = {sizeof range, 0, RXHASH_NONCE_AT_START, 0, 1 << 30};
    rxhash_result match = {sizeof match};
    return rxhash_search(engine_, &call, &item, &range, &match, 1, nullptr);
  });
  caches_.gate.Close();
  const rxhash_key key = {.size = sizeof key, .key = "new", .key_size = 3};
  auto preparation = std::async(std::launch::async, rxhash_prepare_key, engine_, &call, &key, nullptr);
  EXPECT_TRUE(Eventually([this] { return caches_.gate.waiting() > 0; }));

  EXPECT_EQ(rxhash_cancel(call.canceller, nullptr), RXHASH_OK);
  EXPECT_EQ(batch.get().codes(), std::vector<rxhash_code>{RXHASH_CANCELLED});
  EXPECT_EQ(search.get(), RXHASH_CANCELLED);
  EXPECT_EQ(preparation.get(), RXHASH_CANCELLED);
  EXPECT_EQ(Run(rxhash_hash, {ItemOf("k", "a")}, call).code, RXHASH_CANCELLED);
  EXPECT_EQ(rxhash_free_canceller(call.canceller, nullptr), RXHASH_OK);
  for (const auto& queue : engine_->service->engine().GetSnapshot().queues) EXPECT_EQ(queue.job_count, 0);

  EXPECT_EQ(Run(rxhash_hash, {ItemOf("k", "a")}, {.timeout_ms = 20}).codes(),
            std::vector<rxhash_code>{RXHASH_TIMED_OUT});
  caches_.gate.Open();
  cpu_.run_gate.Open();
  EXPECT_EQ(Run(rxhash_hash, {ItemOf("k", "a")}).code, RXHASH_OK);
}

TEST_F(Library, ClosingEndsTheCallsInProgressAndFreesTheKeys) {
  std::future<Outcome> batch = StartHeldCall();
  EXPECT_EQ(rxhash_close(engine_, nullptr), RXHASH_OK);
  EXPECT_EQ(batch.get().codes(), std::vector<rxhash_code>{RXHASH_CLOSED});
  engine_ = nullptr;
  EXPECT_EQ(caches_.live.now, 0);
}

TEST_F(Library, CancellingAThreadWaitsForItsCallToEnd) {
  cpu_.run_gate.Close();
  const rxhash_item item = ItemOf("k", "a");
  rxhash_result result = {.size = sizeof result, .code = RXHASH_INTERNAL};
  std::thread caller(rxhash_hash, engine_, nullptr, &item, 1, &result, nullptr);
  EXPECT_TRUE(Eventually([this] { return cpu_.run_gate.waiting() > 0; }));
  pthread_cancel(caller.native_handle());
  cpu_.run_gate.Open();
  caller.join();
  EXPECT_EQ(result.code, RXHASH_OK);
}

TEST_F(Library, PinsAndReleasesAKey) {
  options_.host_memory_bytes = randomx::kCacheSize;
  ASSERT_EQ(Reopen(), absl::OkStatus());
  rxhash_key key = {.size = sizeof key, .key = "pinned", .key_size = 6, .pin_seconds = 600};
  EXPECT_EQ(rxhash_prepare_key(engine_, nullptr, &key, nullptr), RXHASH_INVALID_ARGUMENT);
  key.flags = RXHASH_KEY_PIN;
  ASSERT_EQ(rxhash_prepare_key(engine_, nullptr, &key, &error_), RXHASH_OK) << error_.message;
  rxhash_device_info cpu = {sizeof cpu};
  ASSERT_EQ(rxhash_get_device_info(engine_, 0, &cpu, nullptr), RXHASH_OK);
  EXPECT_EQ(cpu.key_used_bytes, randomx::kCacheSize);
  EXPECT_EQ(Run(rxhash_hash, {ItemOf("other", "a")}).code, RXHASH_KEY_DOES_NOT_FIT);
  EXPECT_EQ(rxhash_release_key(engine_, &key, nullptr), RXHASH_OK);
  EXPECT_EQ(Run(rxhash_hash, {ItemOf("other", "a")}).code, RXHASH_OK);
}

TEST_F(Library, TheCpuRechecksAGpuAndTheLogHearsOfIt) {
  struct Log {
    std::atomic<rxhash_engine*> engine = nullptr;
    std::vector<std::string> lines;
    rxhash_code reentry = RXHASH_OK;
  } log;
  options_.device = RXHASH_DEVICE_GPU;
  options_.log_context = &log;
  options_.log_level = RXHASH_LOG_ERROR;
  options_.log = [](void* context, int32_t level, const char* line) {
    Log& own = *static_cast<Log*>(context);
    own.lines.push_back(std::to_string(level) + " " + line);
    own.reentry = rxhash_close(own.engine, nullptr);
  };
  ASSERT_EQ(Reopen(), absl::OkStatus());
  log.engine = engine_;
  rxhash_engine_info info = {sizeof info};
  EXPECT_EQ(rxhash_get_engine_info(engine_, &info, nullptr), RXHASH_OK);
  EXPECT_EQ(info.device_count, 2);
  rxhash_device_info device = {sizeof device};
  EXPECT_EQ(rxhash_get_device_info(engine_, 2, &device, nullptr), RXHASH_NO_SUCH_DEVICE);
  EXPECT_EQ(rxhash_get_device_info(engine_, 1, &device, nullptr), RXHASH_OK);
  EXPECT_EQ(std::tuple(std::string(device.name), device.kind, device.in_service),
            std::tuple("gpu0", RXHASH_DEVICE_GPU, 1));

  rxhash_item item = ItemOf("k", "a", 1);
  const Hash256 hash = TrueHash(item);
  item.claimed_hash = hash.data();
  EXPECT_EQ(Run(rxhash_verify, {item}).results[0].device_index, 1);
  gpu_.lies = true;
  const rxhash_result result = Run(rxhash_verify, {item}).results[0];
  EXPECT_EQ(std::tuple(result.verdict, result.rechecked), std::tuple(RXHASH_VERDICT_VALID, 1));
  EXPECT_EQ(Run(rxhash_verify, {item}).code, RXHASH_DEVICE_FAILED);

  rxhash_close(std::exchange(engine_, nullptr), nullptr);
  EXPECT_THAT(log.lines, Contains(R"(2 wrong hash device="gpu0" found_by="recheck")"));
  EXPECT_THAT(log.lines, testing::Each(testing::StartsWith("2 ")));
  EXPECT_EQ(log.reentry, RXHASH_INVALID_ARGUMENT);
}

// The first piece of its batch ends on the GPU, and the second waits for its key.
class LibraryBesideALyingGpu : public Library {
 protected:
  Outcome RunUntilTheGpuIsOut(int32_t device) {
    options_.device = device;
    EXPECT_EQ(Reopen(), absl::OkStatus());
    gpu_.lies = true;
    EXPECT_EQ(Run(rxhash_hash, {items_.front()}, {.device = RXHASH_DEVICE_GPU}).code, RXHASH_OK);
    caches_.gate.Close();
    cpu_.run_gate.Close();  // Or the fake CPU, which takes no time, would leave the GPU nothing.
    items_.push_back(ItemOf("cold", "a"));
    auto outcome = std::async(std::launch::async, [this] { return Run(rxhash_hash, items_); });
    EXPECT_TRUE(Eventually([this] { return gpu_.hash_count > 1; }));
    cpu_.run_gate.Open();
    EXPECT_TRUE(Eventually([this] {
      return caches_.gate.waiting() > 0 && engine_->service->engine().GetSnapshot().queues[1].job_count == 1;
    }));
    gpu_.fault = absl::StatusCode::kDataLoss;
    EXPECT_TRUE(Eventually([this] { return engine_->service->engine().GetSnapshot().devices[1].lost; }));
    caches_.gate.Open();
    return outcome.get();
  }

  std::vector<rxhash_item> items_ = std::vector(1024, ItemOf("k", "a"));
};

TEST_F(LibraryBesideALyingGpu, ItsEarlierHashesOfACallAreDoneAgain) {
  const Outcome outcome = RunUntilTheGpuIsOut(RXHASH_DEVICE_ANY);
  ASSERT_EQ(outcome.code, RXHASH_OK) << outcome.message;
  for (size_t i = 0; i < items_.size(); ++i) ASSERT_EQ(ToHex(outcome.results[i].hash), ToHex(TrueHash(items_[i]))) << i;
}

TEST_F(LibraryBesideALyingGpu, OrFailIfNoOtherDeviceMayDoThem) {
  EXPECT_EQ(RunUntilTheGpuIsOut(RXHASH_DEVICE_GPU).codes(), std::vector<rxhash_code>(1025, RXHASH_DEVICE_FAILED));
}

TEST_F(Library, ACallThatEndsEarlyKeepsWhatHadComeBack) {
  std::vector items(1024, ItemOf("cold", "a"));
  items.push_back(ItemOf("k", "a"));
  cpu_.info.worker_count = 1;
  ASSERT_EQ(Reopen(), absl::OkStatus());
  ASSERT_EQ(Run(rxhash_hash, {items.back()}).code, RXHASH_OK);
  caches_.gate.Close();
  rxhash_call call = {};
  ASSERT_EQ(rxhash_new_canceller(&call.canceller, nullptr), RXHASH_OK);
  auto running = std::async(std::launch::async, [&] { return Run(rxhash_hash, items, call); });
  EXPECT_TRUE(Eventually([this] { return cpu_.hash_count == 2; }));
  // The one worker hands over its answer before it takes more work.
  EXPECT_EQ(Run(rxhash_hash, {items.back()}, {.priority = RXHASH_PRIORITY_BULK}).code, RXHASH_OK);
  rxhash_cancel(call.canceller, nullptr);
  const Outcome outcome = running.get();
  caches_.gate.Open();
  rxhash_free_canceller(call.canceller, nullptr);
  EXPECT_EQ(outcome.results.front().code, RXHASH_CANCELLED);
  EXPECT_EQ(ToHex(outcome.results.back().hash), ToHex(TrueHash(items.back())));
}

TEST_F(Library, ClosingWaitsForACallThatHasOnlyJustBegun) {
#ifdef __SANITIZE_THREAD__
  GTEST_SKIP() << "it watches the results while they are written, which ThreadSanitizer rightly calls a race";
#endif
  const std::vector items(200'000, ItemOf("k", "a"));
  std::vector<rxhash_result> results(items.size(), {.size = sizeof(rxhash_result)});
  cpu_.run_gate.Close();
  auto call = std::async(std::launch::async, rxhash_hash, engine_, nullptr, items.data(), items.size(), results.data(),
                         nullptr);
  while (std::atomic_ref(results.front().code) == RXHASH_OK) std::this_thread::yield();
  rxhash_close(std::exchange(engine_, nullptr), nullptr);
  EXPECT_EQ(call.get(), RXHASH_CLOSED);
}

TEST(LibraryOpening, NamedGpusAreUsedOrItFails) {
  for (const auto& [device, code] :
       {std::pair(RXHASH_DEVICE_ANY, RXHASH_NO_SUCH_DEVICE), std::pair(RXHASH_DEVICE_CPU, RXHASH_INVALID_ARGUMENT)}) {
    const rxhash_options options = {.size = sizeof options, .device = device, .gpus = "GPU-0000000000"};
    rxhash_engine* engine = nullptr;
    rxhash_error error;
    EXPECT_EQ(rxhash_open(&options, &engine, &error), code);
    EXPECT_THAT(error.message, HasSubstr("rxhash_options.gpus"));
  }
}

TEST(LibraryOpening, ANamedGpuThatFailsItsSelfTestIsAnError) {
  const randomx::Algorithm& algorithm = randomx::Algorithms().front();
  for (const bool is_named : {false, true}) {
    test::FakeCaches caches;
    test::FakeDevice cpu(test::FakeCpuInfo()), gpu(test::FakeGpuInfo());
    gpu.lies = true;
    service::Devices devices{.build_cache = caches.builder()};
    devices.backends.push_back(cpu.Open());
    devices.backends.push_back(gpu.Open());
    service::EngineSettings settings;
    settings.engine.known_answers = {{&algorithm, "k", "a", TrueHash(ItemOf("k", "a"))}};
    if (is_named) settings.gpu.gpus.emplace_back(0);
    const auto service = service::Service::Start(std::move(devices), settings, [](auto...) {}).value();
    EXPECT_EQ(CodeOf(service->WaitUntilReady()), is_named ? RXHASH_DEVICE_FAILED : RXHASH_OK);
  }
}

// What fails says why on standard error.
bool LoadsAndServesTheExample(const std::filesystem::path& wrong_file) {
  const std::filesystem::path file = test::SourceDir() / "docs/examples/wownero.json";
  const rxhash_options options = {.size = sizeof options, .device = RXHASH_DEVICE_CPU, .flags = RXHASH_NO_SELF_TEST};
  rxhash_engine* engine = nullptr;
  const char* name = nullptr;
  rxhash_error error;
  const auto gives = [&error](rxhash_code code, const char* words) {
    std::cerr << error.message << '\n';
    return code == (*words != '\0' ? RXHASH_INVALID_ARGUMENT : RXHASH_OK) && strstr(error.message, words) != nullptr;
  };
  if (!gives(rxhash_load_algorithm_file(wrong_file.c_str(), &name, &error), "known answer") ||
      !gives(rxhash_open(&options, &engine, &error), "") ||
      !gives(rxhash_load_algorithm_file(file.c_str(), &name, &error), "an engine is open") ||
      !gives(rxhash_close(engine, &error), "") || !gives(rxhash_load_algorithm_file(file.c_str(), &name, &error), "") ||
      !gives(rxhash_open(&options, &engine, &error), "") ||
      !gives(rxhash_load_algorithm_file(file.c_str(), nullptr, &error), "")) {
    return false;
  }
  const scheduler::KnownAnswer& known = engine->algorithms->at(0);
  rxhash_item item = ItemOf(known.key, known.input);
  item.algorithm = name;
  rxhash_result result = {.size = sizeof result};
  return gives(rxhash_hash(engine, nullptr, &item, 1, &result, &error), "") &&
         ToHex(result.hash) == ToHex(known.hash) && std::string_view(name) == "example/wow";
}

// In a child, since every later engine of the process would be tested on the file, and the fakes would fail.
TEST(LibraryDeathTest, AnAlgorithmFileIsCheckedAndThenServed) {
  const std::filesystem::path wrong_file = testing::TempDir() + "rxhash-algorithm-" + std::to_string(getpid());
  std::ofstream(wrong_file) << R"({"version": 1.0, "name": "example/wow", "base": "rx/arq", "known_answer":)"
                            << R"({"key": "", "input": "", "hash": ")" << std::string(64, '0') << "\"}}";
  EXPECT_EXIT(_exit(LoadsAndServesTheExample(wrong_file) ? 0 : 1), testing::ExitedWithCode(0), "");
  std::filesystem::remove(wrong_file);
}

TEST_F(Library, ADeviceThatFailsItsSelfTestIsNotOpened) {
  options_.flags = 0;  // The fakes do not compute RandomX.
  EXPECT_EQ(CodeOf(Reopen()), RXHASH_DEVICE_FAILED);
  EXPECT_EQ(engine_, nullptr);
}

TEST_F(Library, TheCpusSelfTestIsSkippedOnlyWithoutAGpu) {
  options_.flags = RXHASH_NO_CPU_SELF_TEST;
  EXPECT_EQ(Reopen(), absl::OkStatus());
  options_.device = RXHASH_DEVICE_ANY;
  EXPECT_EQ(CodeOf(Reopen()), RXHASH_DEVICE_FAILED);
}

TEST_F(Library, ASelfTestThatFindsNoMemoryIsNoFaultOfTheDevice) {
  options_.flags = 0;
  caches_.out_of_memory = true;
  EXPECT_EQ(CodeOf(Reopen()), RXHASH_OUT_OF_MEMORY);
  EXPECT_EQ(engine_, nullptr);
}

TEST_F(Library, ItsThreadsLeaveSignalsToTheProgram) {
  ASSERT_EQ(Run(rxhash_hash, {ItemOf("k", "a")}).code, RXHASH_OK);
  size_t own_count = 0;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::stringstream status;
    status << std::ifstream(task.path() / "status").rdbuf();
    const std::string text = status.str();
    if (!text.starts_with("Name:\trx-")) continue;
    const uint64_t blocked = std::stoull(text.substr(text.find("SigBlk:") + 7), nullptr, 16);
    EXPECT_EQ(std::pair(blocked >> (SIGINT - 1) & 1, blocked >> (SIGSEGV - 1) & 1),
              std::pair(uint64_t{1}, uint64_t{0}));
    ++own_count;
  }
  EXPECT_GT(own_count, 0);
  sigset_t callers;
  pthread_sigmask(SIG_BLOCK, nullptr, &callers);
  EXPECT_EQ(sigismember(&callers, SIGINT), 0);
}

TEST_F(Library, AForkedChildIsRefusedInsteadOfHanging) {
  const pid_t child = fork();
  if (child == 0) _exit(Run(rxhash_hash, {ItemOf("k", "a")}).code);
  int status = 0;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(WEXITSTATUS(status), RXHASH_INVALID_ARGUMENT);
}

}  // namespace
}  // namespace rxhash::library
