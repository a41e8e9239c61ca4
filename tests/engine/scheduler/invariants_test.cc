// Every simulation and engine test checks the invariants after each step. These show that the check can fail.
#include "tests/engine/scheduler/simulation.h"

namespace rxhash::scheduler {
namespace {

class InvariantsTest : public Simulation {
 protected:
  keys::Copy& ServeOneKey() {
    Start({&cpu});
    EXPECT_TRUE(Await(Submit(Many("key", 1)))->ok());
    EXPECT_EQ(scheduler->CheckInvariants(), absl::OkStatus());
    return *scheduler->keys().Find(Id("key"))->cpu_cache;
  }
  std::string Broken() const { return scheduler->CheckInvariants().ToString(); }
};

TEST_F(InvariantsTest, FindAUserThatNoBatchAccountsFor) {
  ++ServeOneKey().user_count;
  EXPECT_THAT(Broken(), ::testing::HasSubstr("copy.user_count =="));
}

TEST_F(InvariantsTest, FindAReadyCopyWithoutItsMemory) {
  ServeOneKey().device_key.reset();
  EXPECT_THAT(Broken(), ::testing::HasSubstr("copy.device_key != nullptr"));
}

TEST_F(InvariantsTest, FindAnItemThatIsNeitherQueuedNorRunning) {
  ServeOneKey();
  const std::vector<Work> work = Many("key", 1);
  const std::vector<Item> items = {work.front().item()};
  const auto job = std::make_shared<Job>(Job::Kind::kRequest, JobOptions(), items);
  job->CopyItems(items);
  ASSERT_EQ(scheduler->Submit(job, clock.Now()), absl::OkStatus());
  ++job->open_count;
  EXPECT_THAT(Broken(), ::testing::HasSubstr("placed_count == job->open_count"));
}

}  // namespace
}  // namespace rxhash::scheduler
