#include <future>
#include <thread>

#include "tests/engine/scheduler/rig.h"

namespace rxhash::scheduler {
namespace {

class NonceStreamTest : public EngineTest {
 protected:
  absl::StatusOr<NonceChunk> Next(NonceStream& stream) {
    const auto promise = std::make_shared<std::promise<absl::StatusOr<NonceChunk>>>();
    auto chunk = promise->get_future();
    stream.Next([promise](absl::StatusOr<NonceChunk> next) { promise->set_value(std::move(next)); });
    return Until([&] { return chunk.wait_for(200us) == std::future_status::ready; }) ? chunk.get()
                                                                                     : absl::UnknownError("no chunk");
  }

  // Reads a stream to its end, and expects exactly the range's matches, in order.
  void ExpectWholeRange(NonceStream& stream) {
    std::string input = blob;
    uint64_t nonce = range.first_nonce;
    for (bool last = false; !last;) {
      const NonceChunk chunk = Next(stream).value();
      ASSERT_EQ(chunk.first_nonce, nonce);
      auto match = chunk.matches.begin();
      for (const uint64_t end = nonce + chunk.count; nonce < end; ++nonce) {
        StoreBytes<uint32_t>(&input[range.nonce_offset], nonce);
        const Hash256 hash = test::FakeHash(*range.algorithm, range.key, AsBytes(input));
        if (!range.target.IsMetBy(randomx::ProofValue(*range.algorithm, AsBytes(input), hash))) continue;
        ASSERT_TRUE(match != chunk.matches.end() && match->nonce == nonce && match->hash == hash) << nonce;
        ++match;
      }
      ASSERT_EQ(match, chunk.matches.end());
      last = chunk.last;
    }
    EXPECT_EQ(nonce, range.first_nonce + range.count);
  }

  // The count of hashes once it has stopped growing.
  size_t SettledCount() {
    EXPECT_TRUE(Until([&] { return cpu.hash_count > 0 && engine->GetSnapshot().queues[1].job_count == 0; }));
    return cpu.hash_count;
  }

  const std::string blob = std::string(140, 'b');
  NonceRange range = {&Rx0(), AsBytes("key"), AsBytes(blob), 39, 0, uint64_t{1} << 32};
};

TEST_F(NonceStreamTest, GivesEveryHashAtAnyOffsetUpToTheLastNonce) {
  Start({&cpu});
  range.first_nonce = UINT32_MAX - 199;
  range.count = 200;
  for (const size_t offset : {0, 39, 126, 136}) {
    range.nonce_offset = offset;
    ExpectWholeRange(**engine->HashNonces(range, {}));
  }
}

TEST_F(NonceStreamTest, GivesEveryMatchFromAllDevicesWithoutRecheckingMisses) {
  Start({&cpu, &gpu});
  range = {&Rx2(), AsBytes("key"), AsBytes(blob), 39, 5, 40000, monero::Target(monero::Difficulty{{50, 0}})};
  ExpectWholeRange(**engine->HashNonces(range, {.device = DeviceKind::kGpu}));
  EXPECT_EQ(cpu.hash_count, 0);
  range.count = 10000;
  ExpectWholeRange(**engine->HashNonces(range, {}));
}

TEST_F(NonceStreamTest, BadRangesAreRefused) {
  Start({&cpu});
  const auto is_refused = [&](size_t offset, uint32_t first, uint64_t count) {
    return absl::IsInvalidArgument(engine->HashNonces({&Rx0(), {}, AsBytes(blob), offset, first, count}, {}).status());
  };
  EXPECT_TRUE(is_refused(137, 0, 1));
  EXPECT_TRUE(is_refused(SIZE_MAX, 0, 1));
  EXPECT_TRUE(is_refused(0, 0, 0));
  EXPECT_TRUE(is_refused(0, UINT32_MAX, 2));
  EXPECT_TRUE(is_refused(0, 1, UINT64_MAX));
}

TEST_F(NonceStreamTest, ASlowReaderHoldsABoundedWindow) {
  Start({&cpu});
  const std::shared_ptr<NonceStream> stream = *engine->HashNonces(range, {});
  const size_t window = SettledCount();
  EXPECT_LE(window, 2100);
  const NonceChunk chunk = Next(*stream).value();
  EXPECT_TRUE(Until([&] { return cpu.hash_count > window; }));
  EXPECT_EQ(SettledCount(), window + chunk.count);
}

TEST_F(NonceStreamTest, AGpuGetsFullBatches) {
  options.cpu_checks_only = true;
  gpu.info.fast.full_batch_size = 5000;
  Start({&cpu, &gpu});
  range.count = 20000;
  ExpectWholeRange(**engine->HashNonces(range, {}));
  EXPECT_EQ(gpu.batches().at(1).size, 5000);
}

TEST_F(NonceStreamTest, ALongSearchStartsWithOneChunkAndGrowsToFullBatches) {
  options.cpu_checks_only = true;
  gpu.info.fast.full_batch_size = 5000;
  Start({&cpu, &gpu});
  range.count = 40000;
  range.target = monero::Target(monero::Difficulty{{2000, 0}});
  const std::shared_ptr<NonceStream> stream = *engine->HashNonces(range, {});
  range.first_nonce = Next(*stream).value().count;
  EXPECT_LT(range.first_nonce, 5000);
  EXPECT_EQ(gpu.hash_count, range.first_nonce);
  range.count -= range.first_nonce;
  ExpectWholeRange(*stream);
  EXPECT_THAT(gpu.batches(), ::testing::Contains(::testing::Field(&FakeDevice::BatchRecord::size, 5000)));
}

TEST_F(NonceStreamTest, GoesOnThroughAFullQueue) {
  options.bulk = {.hash_count = 1, .bytes = 1};
  Start({&cpu});
  range.count = 500;
  ExpectWholeRange(**engine->HashNonces(range, {}));
}

TEST_F(NonceStreamTest, CancellingOrDroppingItDropsItsWorkAndFreesItsPlace) {
  options.max_nonce_range_count = 1;
  Start({&cpu});
  cpu.run_gate.Close();
  std::shared_ptr<NonceStream> stream = *engine->HashNonces(range, {});
  EXPECT_EQ(ReasonOf(engine->HashNonces(range, {}).status()), Reason::kQueueFull);
  stream->Cancel();
  EXPECT_TRUE(absl::IsCancelled(Next(*stream).status()));
  EXPECT_TRUE(Eventually([&] { return engine->HashNonces(range, {}).ok(); }));
  EXPECT_TRUE(engine->Drain(kNever));
  EXPECT_EQ(cpu.hash_count, 0);
}

TEST_F(NonceStreamTest, OneClientsRangesLeaveAnotherItsPart) {
  options.max_nonce_range_count = 2;
  Start({&cpu});
  const std::shared_ptr<NonceStream> first = *engine->HashNonces(range, {.client = "greedy"});
  const std::shared_ptr<NonceStream> second = *engine->HashNonces(range, {.client = "greedy"});
  range.count = 100;
  const std::shared_ptr<NonceStream> other = engine->HashNonces(range, {.client = "other"}).value();
  EXPECT_EQ(ReasonOf(engine->HashNonces(range, {.client = "greedy"}).status()), Reason::kQueueFull);
  ExpectWholeRange(*other);
  EXPECT_TRUE(Eventually([&] { return ReasonOf(Next(*second).status()) == Reason::kQueueFull; }));
  EXPECT_TRUE(Next(*first).ok());
}

TEST_F(NonceStreamTest, ItsDeadlineFreesItsPlaceThoughNobodyReads) {
  options.max_nonce_range_count = 1;
  Start({&cpu});
  const std::shared_ptr<NonceStream> stream = *engine->HashNonces(range, {.deadline = clock.Now() + 1h});
  clock.Advance(1h);
  EXPECT_TRUE(Eventually([&] { return engine->HashNonces(range, {}).ok(); }));
  EXPECT_TRUE(absl::IsDeadlineExceeded(Next(*stream).status()));
}

TEST_F(NonceStreamTest, EndsWithAnErrorRatherThanAGap) {
  Start({&cpu});
  cpu.run_error = absl::StatusCode::kInternal;
  const std::shared_ptr<NonceStream> stream = *engine->HashNonces(range, {});
  EXPECT_EQ(ReasonOf(Next(*stream).status()), Reason::kDeviceFault);
}

TEST_F(NonceStreamTest, RunsToItsEndWhileTheEngineDrains) {
  Start({&cpu});
  range.count = 5000;
  const std::shared_ptr<NonceStream> stream = *engine->HashNonces(range, {});
  std::future<bool> drained = std::async(std::launch::async, [&] { return engine->Drain(kNever); });
  EXPECT_TRUE(Eventually([&] { return !engine->Readiness().ok(); }));
  ExpectWholeRange(*stream);
  EXPECT_TRUE(drained.get());
}

TEST_F(NonceStreamTest, OutlivesTheEngine) {
  Start({&cpu});
  const std::shared_ptr<NonceStream> stream = *engine->HashNonces(range, {});
  engine.reset();
  absl::Status status;
  while (status.ok()) status = Next(*stream).status();
  EXPECT_EQ(ReasonOf(status), Reason::kShuttingDown);
}

}  // namespace
}  // namespace rxhash::scheduler
