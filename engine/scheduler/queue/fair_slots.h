// A limited number of places for things that may stay open for ever, such as streams, shared fairly between clients.
#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"

namespace rxhash::scheduler {

// A client alone may take every slot. When none is free, a client that holds fewer than another takes over that one's
// newest. Not thread-safe.
class FairSlots {
 public:
  using Close = std::function<void(const absl::Status& why)>;  // Ends what holds a slot.

  // Absent if there is no slot for `holder`. Otherwise the Close of the one that it displaced, which the caller must
  // call, or an empty one if a slot was free.
  std::optional<Close> Take(const void* holder, const std::string& client, size_t limit, Close close) {
    Close displaced;
    if (slots_.size() >= limit) {
      std::map<std::string_view, size_t> counts;
      for (const Slot& slot : slots_) ++counts[slot.client];
      const auto newest = std::max_element(slots_.rbegin(), slots_.rend(), [&](const Slot& a, const Slot& b) {
        return counts[a.client] < counts[b.client];
      });
      if (newest == slots_.rend() || counts[newest->client] <= counts[client] + 1) return std::nullopt;
      displaced = std::move(newest->close);
      Return(newest->holder);
    }
    slots_.push_back({holder, client, std::move(close)});
    return displaced;
  }

  // Does nothing if `holder` has been displaced.
  void Return(const void* holder) {
    std::erase_if(slots_, [holder](const Slot& slot) { return slot.holder == holder; });
  }

  std::vector<Close> TakeBackAll() {
    std::vector<Close> closes;
    for (Slot& slot : std::exchange(slots_, {})) closes.push_back(std::move(slot.close));
    return closes;
  }

 private:
  struct Slot {
    const void* holder;
    std::string client;
    Close close;
  };

  std::vector<Slot> slots_;  // Oldest first.
};

}  // namespace rxhash::scheduler
