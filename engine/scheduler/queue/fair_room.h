// Room in a queue, shared fairly between clients.
#pragma once

#include <algorithm>
#include <string>
#include <unordered_map>

namespace rxhash::scheduler {

// Free room is anyone's, so a client alone may fill the limit. A client's part is the limit divided by the number of
// clients. It gets that part even when others have filled the limit, and they then get no more until they are back
// within theirs. So the total can pass the limit for a while, but at one and a half times the limit everyone is
// refused. Not thread-safe.
class FairRoom {
 public:
  // Up to `most_large` clients may each hold more than the limit, in one request. If that is two, the total stays
  // within twice the limit and those two requests.
  explicit FairRoom(size_t limit, size_t most_large = 2)
      : limit_(limit), most_counted_((limit + most_large - 1) / most_large) {}

  bool Admits(const std::string& client, size_t amount) const {
    if (amount == 0 || total_ + amount <= limit_) return true;
    const size_t own = HeldBy(client);
    if (own + amount <= PartOf(client)) return crowd_ + amount <= limit_ + limit_ / 2;
    // A request that is larger than a part could otherwise never run. It must be its client's only one.
    return own == 0 && crowd_ < limit_;
  }

  // Takes room, or gives it back if `amount` is negative.
  void Add(const std::string& client, ptrdiff_t amount) {
    size_t& own = held_[client];
    crowd_ += std::min(own + amount, most_counted_) - std::min(own, most_counted_);
    total_ += amount;
    own += amount;
    if (own == 0) held_.erase(client);
  }

  size_t HeldBy(const std::string& client) const { return held_.contains(client) ? held_.at(client) : 0; }
  size_t PartOf(const std::string& client) const { return limit_ / (held_.size() + (held_.contains(client) ? 0 : 1)); }
  size_t total() const { return total_; }

 private:
  const size_t limit_;
  const size_t most_counted_;
  std::unordered_map<std::string, size_t> held_;
  size_t total_ = 0;
  size_t crowd_ = 0;  // The total, but with no client counted for more than most_counted_.
};

}  // namespace rxhash::scheduler
