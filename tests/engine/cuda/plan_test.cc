// Placements, memory plans and launch shapes.

#include <gmock/gmock.h>

#include "engine/cuda/devices/memory_plan.h"
#include "engine/cuda/hash/launch_shape.h"
#include "engine/cuda/vm/scratchpad.h"

namespace rxhash::cuda {
namespace {

using testing::HasSubstr;

constexpr size_t kGiB = size_t{1} << 30;

PlanInput Hopper(double gibibytes, uint32_t gpu_count = 1, Link link = Link::kNone) {
  return {static_cast<size_t>(gibibytes * kGiB), 2200000, 12672, 2, gpu_count, link};
}

Options Asking(std::string_view placement) { return {.placement = *ParsePlacement(placement)}; }

TEST(Placement, ReadsWhatItWrites) {
  for (const char* text : {"local=100", "local=75,host=25", "local=25,peer=25,host=25,computed=25", "partitioned"}) {
    EXPECT_EQ(ToString(**ParsePlacement(text)), text);
  }
  EXPECT_EQ(ToString(**ParsePlacement("host=25%, local=75%")), "local=75,host=25");
  EXPECT_EQ(*ParsePlacement("auto"), std::nullopt);
}

TEST(Placement, NamesTheCauseOfAnError) {
  const auto error = [](const char* text) { return std::string(ParsePlacement(text).status().message()); };
  EXPECT_THAT(error("local=75"), HasSubstr("add up to 75"));
  EXPECT_THAT(error("local=-5,host=105"), HasSubstr("local needs a whole percentage"));
  EXPECT_THAT(error("disk=100\n"), HasSubstr("\"disk=100\\n\": expected auto"));
  EXPECT_THAT(error(""), HasSubstr("expected auto"));
}

TEST(GpuList, HasNumbersAndUuids) {
  EXPECT_EQ(*ParseGpus("all"), std::vector<GpuId>());
  EXPECT_EQ(*ParseGpus("1,GPU-8f6c21d0-aB,1"), (std::vector<GpuId>{1, "GPU-8f6c21d0-aB", 1}));
  for (const char* text : {"", "0,,1", "-1", "99999999999", "GPU-", "GPU-xyz", "8f6c", "all,0"}) {
    EXPECT_THAT(std::string(ParseGpus(text).status().message()), HasSubstr("UUIDs such as")) << text;
  }
}

TEST(MemoryPlan, StaysWithinEveryBudget) {
  for (int quarters = 2; quarters < 600; ++quarters) {
    const PlanInput input = Hopper(quarters / 4.0);
    const MemoryPlan plan = *PlanMemory(input, {});
    EXPECT_GT(plan.scratchpad_count, 0);
    EXPECT_LE(plan.scratchpad_count * input.bytes_per_hash + plan.key_bytes, input.budget_bytes);
    EXPECT_GE(plan.key_bytes, DeviceBytes(plan.fast.value_or(Split{})));
  }
}

TEST(MemoryPlan, GivesUpScratchpadsThenTheDatasetThenTheGpu) {
  EXPECT_EQ(PlanMemory(Hopper(139), {})->scratchpad_count, 2 * 12672);
  EXPECT_EQ(PlanMemory(Hopper(8), {})->fast, (Split{kSegmentCount, kSegmentCount, 0}));
  EXPECT_LT(PlanMemory(Hopper(8), {})->scratchpad_count, 12672);
  EXPECT_EQ(PlanMemory(Hopper(2.5), {})->fast, std::nullopt);
  EXPECT_THAT(PlanMemory(Hopper(2.5), {})->reason, HasSubstr("light mode is faster"));
  EXPECT_TRUE(absl::IsResourceExhausted(PlanMemory(Hopper(0.25), {}).status()));
}

TEST(MemoryPlan, LeavesRoomForABatchOfHistoryAndTheCachesThatFollow) {
  for (const auto& [gibibytes, key_count] : {std::pair{7, 1U}, {15, 2U}, {23, 3U}, {39, 5U}, {77, 11U}}) {
    const MemoryPlan plan = PlanMemory(Hopper(gibibytes), {}).value();
    EXPECT_GE(plan.scratchpad_count, key_count * 2048) << gibibytes;
    EXPECT_GE(plan.key_bytes, key_count * (DeviceBytes(*plan.fast) + DeviceBytes({}))) << gibibytes;
  }
}

TEST(MemoryPlan, RefusesWhatWasAskedForAndCannotFit) {
  EXPECT_THAT(std::string(PlanMemory(Hopper(2), Asking("local=100")).status().message()), HasSubstr("2048 MiB"));
  EXPECT_FALSE(PlanMemory(Hopper(8), {.scratchpad_count = 5000}).ok());
  EXPECT_EQ(PlanMemory(Hopper(8), {.scratchpad_count = 3500})->fast, std::nullopt);
}

TEST(MemoryPlan, LowersAPoolThatJustMissesAndKeepsItsDataset) {
  const Split whole = *PlanMemory(Hopper(8), {})->fast;
  const size_t room = (8 * kGiB - DeviceBytes(whole)) / Hopper(8).bytes_per_hash;
  const MemoryPlan plan = PlanMemory(Hopper(8), {.scratchpad_count = room + room / 25}).value();
  EXPECT_EQ(plan.fast, whole);
  EXPECT_EQ(plan.scratchpad_count, room);
  EXPECT_THAT(plan.shortfalls, testing::ElementsAre(HasSubstr("scratchpads fit")));
}

TEST(MemoryPlan, PartitionsUnaskedOnlyOverFastLinksAndWhenMemoryIsShort) {
  EXPECT_TRUE(PlanMemory(Hopper(8, 2, Link::kFast), {})->fast->shared());
  EXPECT_FALSE(PlanMemory(Hopper(8, 2, Link::kPcie), {})->fast->shared());
  EXPECT_FALSE(PlanMemory(Hopper(77, 2, Link::kFast), {})->fast->shared());
  EXPECT_TRUE(PlanMemory(Hopper(77, 2, Link::kPcie), Asking("partitioned"))->fast->shared());
}

TEST(MemoryPlan, FallsBackWithoutPeerAccessAndSaysSo) {
  const MemoryPlan plan = *PlanMemory(Hopper(8, 2, Link::kNone), Asking("partitioned"));
  EXPECT_FALSE(plan.fast->shared());
  EXPECT_THAT(plan.reason, HasSubstr("no peer access"));
}

TEST(MemoryPlan, EveryGpuFindsEverySegmentAndPrefersItsOwn) {
  for (uint32_t count = 2; count <= 8; ++count) {
    for (const char* text : {"partitioned", "local=75,peer=25", "local=1,peer=49,host=25,computed=25"}) {
      const Split split = *PlanMemory(Hopper(8, count, Link::kFast), Asking(text))->fast;
      for (uint32_t reader = 0; reader < count; ++reader) {
        uint32_t own = 0;
        for (uint32_t segment = 0; segment < split.on_gpus; ++segment) {
          const SegmentHome home = FindSegment(split, segment, reader, count);
          ASSERT_LT(home.position, split.local);
          ASSERT_EQ((FirstLocalSegment(split, home.member, count) + home.position) % split.on_gpus, segment);
          own += home.member == reader ? 1 : 0;
        }
        EXPECT_EQ(own, split.local) << text << " on " << count;
      }
    }
  }
}

TEST(Tuning, ShapesFitTheGpuAndHoldAnyImage) {
  for (const Hardware& hardware :
       {Hardware{75, 30, 64 << 10}, Hardware{86, 82, 99 << 10}, Hardware{90, 132, 227 << 10}}) {
    for (const randomx::Algorithm& algorithm : randomx::Algorithms()) {
      const ExecuteShape full = FullShape(hardware, TuningFor(hardware), algorithm.vm);
      EXPECT_LE(SharedBytes(algorithm.vm, full), hardware.shared_bytes);
      EXPECT_GE(full.region_bytes, vm::MaxImageSize(algorithm.vm.program_size));
      for (const uint32_t count : {1U, 31U, 1024U, 4100U, 40000U}) {
        const ExecuteShape shape = ShapeFor(full, count, false);
        EXPECT_GE(shape.resident_hashes(), std::min(count, full.resident_hashes()));
      }
    }
  }
}

TEST(Tuning, SmallBatchesRunOnChipWhereAllTheirScratchpadsFit) {
  for (const Hardware& hardware :
       {Hardware{75, 30, 64 << 10}, Hardware{86, 82, 99 << 10}, Hardware{90, 132, 227 << 10}}) {
    for (const char* name : {"rx/0", "rx/2"}) {
      const randomx::VmParams& params = randomx::FindAlgorithm(name)->vm;
      const ExecuteShape full = FullShape(hardware, TuningFor(hardware), params);
      EXPECT_TRUE(OnChipShape(hardware, full, params, hardware.architecture == 90 ? 1024 : 1));
      for (uint32_t count = 1; count < 3000; count += 7) {
        const std::optional<ExecuteShape> shape = OnChipShape(hardware, full, params, count);
        if (!shape) continue;
        EXPECT_LE(SharedBytes(params, *shape), hardware.shared_bytes);
        EXPECT_GE(shape->resident_hashes(), count);
        EXPECT_GE(shape->region_bytes, shape->group_size * vm::kSpreadSize);
        EXPECT_GE(shape->region_bytes, vm::kSpreadSize + vm::MaxImageSize(params.program_size));
      }
    }
  }
}

TEST(Tuning, SeveralPartsOfALightBatchFitAMultiprocessor) {
  for (const Hardware& hardware :
       {Hardware{75, 30, 64 << 10}, Hardware{86, 82, 99 << 10}, Hardware{90, 132, 227 << 10}}) {
    for (const randomx::Algorithm& algorithm : randomx::Algorithms()) {
      const ExecuteShape full = FullShape(hardware, TuningFor(hardware), algorithm.vm);
      const ExecuteShape part = PartShape(hardware, full, algorithm.vm);
      const uint32_t blocks = (hardware.shared_bytes + 1024) / (SharedBytes(algorithm.vm, part) + 1024);
      EXPECT_GE(blocks, 2);
      EXPECT_GE(blocks * part.warp_count + 2, std::min(full.warp_count, 12U));
      EXPECT_GE(part.region_bytes, vm::MaxImageSize(algorithm.vm.program_size));
    }
  }
}

TEST(Tuning, LaunchesAreShortOnGpusOfAnySpeed) {
  EXPECT_LE(TurnsInLaunch(2049, 0, 0), 16);
  EXPECT_EQ(TurnsInLaunch(2049, 1.0, 0), 1);
  EXPECT_EQ(TurnsInLaunch(2049, 1e-9, 7), 7);
  for (const double seconds_per_turn : {1e-6, 6e-5, 1e-4, 3e-3, 0.1}) {
    for (uint32_t left = 2049; left > 0;) {
      const uint32_t turns = TurnsInLaunch(left, seconds_per_turn, 0);
      ASSERT_TRUE(turns >= 1 && turns <= left) << turns;
      EXPECT_LE(turns * seconds_per_turn, 0.125);
      left -= turns;
    }
  }
}

TEST(Tuning, TwelveWarpsOfEitherVersionFitHopper) {
  const Hardware hopper{90, 132, 227 << 10};
  for (const char* name : {"rx/0", "rx/2"}) {
    const ExecuteShape shape = FullShape(hopper, TuningFor(hopper, 12), randomx::FindAlgorithm(name)->vm);
    EXPECT_EQ(shape.warp_count, 12) << name;
    EXPECT_GE(shape.hashes_in_eight_groups(), 60) << name;
  }
}

}  // namespace
}  // namespace rxhash::cuda
