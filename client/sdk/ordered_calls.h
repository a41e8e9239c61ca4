// Blocking work on several threads, with results in order.
#pragma once

#include <cstddef>
#include <functional>

namespace rxhash::client {

using Delivery = std::function<void()>;
using Task = std::function<Delivery()>;

// Runs the tasks that `next_task` gives, `lane_count` at a time, until it gives an empty one. Their deliveries run one
// at a time in the order of the tasks; an empty one is passed over. `next_task` is called by one thread at a time and
// may block. A slow task or delivery holds up the others once they are a few rounds ahead, which bounds memory.
void RunInLanes(size_t lane_count, const std::function<Task()>& next_task);

}  // namespace rxhash::client
