// Room in a queue, shared fairly between clients.
#pragma once

#include <algorithm>
#include <string>
#include <unordered_map>

namespace rxhash::scheduler {

// Free room is anyone's, so a client alone may fill the limit. A client's part is the limit divided by the number of
// clients. It gets that part even when others have filled the limit, and they then get no more until they are back
// within theirs. So the total can pass the limit for a while, by at most the limit again and one request.
// Not thread-safe.
class Room {
 public:
  explicit Room(size_t limit) : limit_(limit) {}

  bool Admits(const std::string& client, size_t amount) const {
    if (amount == 0 || total_ + amount <= limit_) return true;
    const auto found = held_.find(client);
    const size_t own = found == held_.end() ? 0 : found->second;
    const size_t part = limit_ / (held_.size() + (own == 0 ? 1 : 0));
    if (own + amount <= part) return crowd_ + amount <= limit_ + limit_ / 2;
    // A request that is larger than a part could otherwise never run. It must be its client's only one.
    return own == 0 && crowd_ < limit_;
  }

  void Take(const std::string& client, size_t amount) { Set(client, held_[client] + amount); }
  void Return(const std::string& client, size_t amount) { Set(client, held_[client] - amount); }

  size_t limit() const { return limit_; }
  size_t total() const { return total_; }

 private:
  void Set(const std::string& client, size_t amount) {
    size_t& own = held_[client];
    total_ += amount - own;
    crowd_ += std::min(amount, limit_ / 2) - std::min(own, limit_ / 2);
    own = amount;
    if (own == 0) held_.erase(client);
  }

  const size_t limit_;
  std::unordered_map<std::string, size_t> held_;
  size_t total_ = 0;
  size_t crowd_ = 0;  // The total, but with no client counted for more than half the limit.
};

}  // namespace rxhash::scheduler
