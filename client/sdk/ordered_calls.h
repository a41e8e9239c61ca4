// Blocking calls on several threads, with their results in order.
#pragma once

#include <cstddef>
#include <functional>

namespace rxhash::client {

// A call does its slow work, and returns the function that hands over its result.
using Delivery = std::function<void()>;
using OrderedCall = std::function<Delivery()>;

// Runs the calls that `next_call` gives, `call_count` at a time, until it gives an empty one. `next_call` runs on the
// caller's thread and may block. The deliveries run one at a time in the order of the calls; an empty one is passed
// over. One slow call holds up the others only when 3 * `call_count` are undelivered, which bounds memory.
void RunOrderedCalls(size_t call_count, const std::function<OrderedCall()>& next_call);

}  // namespace rxhash::client
