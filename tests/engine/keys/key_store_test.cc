#include "engine/keys/key_store.h"

#include <gmock/gmock.h>

#include <random>

#include "tests/engine/fakes/fake_backend.h"
#include "tests/engine/fakes/fake_clock.h"

namespace rxhash::keys {
namespace {

using namespace std::chrono_literals;
using test::Eventually;
using ::testing::ElementsAre;

constexpr Form kCpuLight = {0, Mode::kLight};
constexpr Form kCpuFast = {0, Mode::kFast};
constexpr Form kGpuFast = {1, Mode::kFast};

KeyId Id(std::string_view key) { return {randomx::Algorithms().front(), AsBytes(key)}; }

class KeyStoreTest : public ::testing::Test {
 protected:
  void Open(size_t host_bytes, size_t max_build_count = 2) {
    store.emplace(KeyStore::Config{.backends = {backends[0].get(), backends[1].get()},
                                   .build_cache = caches.builder(),
                                   .host_bytes = host_bytes,
                                   .max_build_count = max_build_count,
                                   .clock = &clock});
  }

  void Set(std::string_view key, Form form, Need need) {
    std::array<Need, 4> needs{};
    needs.at(form.index()) = need;
    store->SetNeeds(Id(key), needs);
  }

  FormView View(std::string_view key, Form form) { return store->View(Id(key))[form.index()]; }
  bool BecomesReady(std::string_view key, Form form) {
    return Eventually([&] { return View(key, form).state == State::kReady; });
  }

  // Runs a batch of a key, as it were, and leaves it unneeded.
  void Use(std::string_view key, Form form = kCpuLight) {
    Set(key, form, Need::kBulk);
    ASSERT_TRUE(Eventually([&] { return store->Acquire(Id(key), form, 1) != nullptr; })) << key;
    Set(key, form, Need::kNone);
  }

  std::vector<std::string> Listed() {
    std::vector<std::string> names;
    for (const KeyInfo& info : store->List()) names.push_back(info.id.bytes);
    return names;
  }

  test::FakeClock clock;
  test::FakeCaches caches;
  test::FakeDevice cpu{test::FakeCpuInfo()};
  test::FakeDevice gpu{test::FakeGpuInfo("gpu0", 2)};
  std::array<std::unique_ptr<Backend>, 2> backends = {cpu.Open(), gpu.Open()};
  std::optional<KeyStore> store;
};

TEST_F(KeyStoreTest, EvictsTheLeastRecentlyUsedKey) {
  Open(3 * randomx::kCacheSize);
  for (const char* key : {"a", "b", "c", "a", "d"}) Use(key);
  EXPECT_THAT(Listed(), ElementsAre("a", "c", "d"));
  EXPECT_EQ(store->Describe(Id("a")).hash_count, 2);
  EXPECT_EQ(store->Memory()[0].cache_bytes, 3 * randomx::kCacheSize);
  EXPECT_EQ(caches.live.peak, 3);
}

TEST_F(KeyStoreTest, ADriverTakesThePlaceOfCachesInASmallBudget) {
  gpu.info.driver_bytes = randomx::kCacheSize;
  // Budgets in caches, and the keys that they hold.
  for (const auto& [budget, held] : {std::pair(1, 1), {2, 2}, {3, 2}, {9, 8}, {10, 10}}) {
    Open(budget * randomx::kCacheSize);
    for (int key = 0; key < 12; ++key) Use(std::to_string(key));
    EXPECT_EQ(Listed().size(), held) << budget;
  }
}

TEST_F(KeyStoreTest, StrangersEvictEachOtherBeforeADatasetThatIsInUse) {
  Open(randomx::kDatasetSize + 2 * randomx::kCacheSize);
  Use("pool", kCpuFast);
  for (const char* key : {"a", "b", "c"}) {
    Use(key);
    clock.Advance(1s);
  }
  EXPECT_EQ(View("pool", kCpuFast).state, State::kReady);
}

TEST_F(KeyStoreTest, ALeaseKeepsAnEvictedKeyInMemory) {
  Open(randomx::kCacheSize);
  Use("old");
  KeyStore::Lease lease = store->Acquire(Id("old"), kCpuLight, 1);
  Set("new", kCpuLight, Need::kUrgent);
  EXPECT_TRUE(Eventually([&] { return store->Acquire(Id("old"), kCpuLight, 1) == nullptr; }));
  EXPECT_EQ(lease->mode(), Mode::kLight);
  EXPECT_EQ(caches.build_count, 1);
  lease.reset();
  EXPECT_TRUE(BecomesReady("new", kCpuLight));
  EXPECT_EQ(caches.live.peak, 1);
}

TEST_F(KeyStoreTest, BuildsAreCappedAndADatasetTakesNoneOfThem) {
  Open(size_t{32} << 30, 3);
  cpu.dataset_gate.Close();
  for (const char* key : {"x", "y"}) Set(key, kCpuFast, Need::kBulk);
  ASSERT_TRUE(Eventually([&] { return cpu.dataset_gate.waiting() == 1 && caches.build_count == 2; }));
  caches.gate.Close();
  for (int i = 0; i < 10; ++i) Set(std::to_string(i), kCpuLight, Need::kBulk);
  EXPECT_TRUE(Eventually([&] { return caches.gate.waiting() == 3; }));
  caches.gate.Open();
  EXPECT_TRUE(BecomesReady("9", kCpuLight));
  EXPECT_EQ(caches.building.peak, 3);
  EXPECT_EQ(cpu.dataset_gate.waiting(), 1);
}

TEST_F(KeyStoreTest, AnOptionalDatasetGivesWayToARequiredCache) {
  Open(randomx::kDatasetSize + randomx::kCacheSize);
  cpu.dataset_gate.Close();
  store->SetNeeds(Id("old"), std::array{Need::kBulk, Need::kOptional, Need::kNone, Need::kNone});
  ASSERT_TRUE(Eventually([&] { return cpu.dataset_gate.waiting() == 1; }));
  Use("new");
  EXPECT_EQ(View("old", kCpuLight).state, State::kReady);
  EXPECT_TRUE(Eventually([&] { return View("old", kCpuFast).short_of_memory; }));
}

TEST_F(KeyStoreTest, AnOptionalDatasetEvictsOnlyWhatHasLongBeenUnused) {
  Open(randomx::kDatasetSize + 2 * randomx::kCacheSize);
  Use("old", kCpuFast);
  Use("new");
  Set("old", kCpuFast, Need::kOptional);
  Set("new", kCpuFast, Need::kOptional);
  EXPECT_TRUE(Eventually([&] { return View("new", kCpuFast).short_of_memory; }));
  clock.Advance(60s);
  EXPECT_TRUE(BecomesReady("new", kCpuFast));
  // The old key, which is used less, does not take it back.
  clock.Advance(1h);
  EXPECT_TRUE(Eventually([&] { return View("old", kCpuFast).short_of_memory; }));
  EXPECT_EQ(cpu.dataset_count, 2);
}

TEST_F(KeyStoreTest, TwoKeysThatEachNeedAllTheMemoryTakeTurns) {
  Open(randomx::kDatasetSize + randomx::kCacheSize);
  for (const char* key : {"a", "b"}) Set(key, kCpuFast, Need::kBulk);
  for (const char* key : {"a", "b", "a"}) {
    EXPECT_TRUE(Eventually([&] {
      clock.Advance(1s);
      return store->Acquire(Id(key), kCpuFast, 1) != nullptr;
    }));
  }
  EXPECT_EQ(cpu.host_bytes.peak, randomx::kDatasetSize);
}

TEST_F(KeyStoreTest, AGpuEvictsItsOwnFormsAndLeavesTheCaches) {
  Open(size_t{32} << 30);
  ASSERT_EQ(store->Prepare(Id("pinned"), std::array{kGpuFast}, {}, true), absl::OkStatus());
  for (const char* key : {"a", "b", "a"}) Use(key, kGpuFast);
  EXPECT_TRUE(BecomesReady("pinned", kGpuFast));
  EXPECT_EQ(gpu.dataset_count, 4);
  EXPECT_EQ(caches.build_count, 3);
  EXPECT_EQ(store->Memory()[2].dataset_bytes, gpu.info.key_memory_bytes);

  ASSERT_EQ(store->Prepare(Id("a"), std::array{kGpuFast}, {}, true), absl::OkStatus());
  EXPECT_TRUE(absl::IsResourceExhausted(store->Prepare(Id("b"), std::array{kGpuFast}, {}, false)));
}

TEST_F(KeyStoreTest, AFailedAllocationReturnsItsReservationAndMakesRoomForTheRetry) {
  Open(4 * randomx::kCacheSize);
  for (const char* key : {"older", "newer"}) Use(key);
  caches.out_of_memory = true;
  Set("key", kCpuLight, Need::kBulk);
  ASSERT_TRUE(Eventually([&] { return View("key", kCpuLight).state == State::kFailed; }));
  EXPECT_TRUE(absl::IsUnavailable(store->Describe(Id("key")).error));
  EXPECT_TRUE(Eventually([&] { return store->Memory()[0].cache_bytes == randomx::kCacheSize; }));
  caches.out_of_memory = false;
  EXPECT_TRUE(Eventually([&] {
    clock.Advance(100ms);
    return View("key", kCpuLight).state == State::kReady;
  }));
  EXPECT_THAT(Listed(), ElementsAre("key", "newer"));
}

TEST_F(KeyStoreTest, StaysWithinItsBudgetsUnderConcurrentUse) {
  Open(3 * randomx::kCacheSize);
  {
    std::vector<std::jthread> users;
    users.reserve(4);
    for (uint32_t seed = 0; seed < 4; ++seed) {
      users.emplace_back([this, seed] {
        std::mt19937 random(seed);
        for (int i = 0; i < 40; ++i) {
          const std::string key = std::to_string(10 * seed + random() % 3);
          Use(key, random() % 2 == 0 ? kCpuLight : kGpuFast);
          if (random() % 4 == 0) store->Release(Id(key));
        }
      });
    }
  }
  EXPECT_LE(caches.live.peak, 3);
  EXPECT_LE(gpu.device_bytes.peak, gpu.info.key_memory_bytes);
}

}  // namespace
}  // namespace rxhash::keys
