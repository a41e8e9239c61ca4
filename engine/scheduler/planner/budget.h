// The memory that keys may have, and what a key can never have.
#pragma once

#include "engine/scheduler/devices/device.h"

namespace rxhash::scheduler {

// As of one moment, since pins change it.
class KeyBudget {
 public:
  KeyBudget(const keys::KeyTable& table, const Devices& devices, Time now);

  const keys::Memory& capacity() const { return capacity_; }
  size_t Unpinned(const Device& device) const {
    return std::max<int64_t>(capacity_[device.index] - pinned_[device.index], 0);
  }

  // Fails with kKeyDoesNotFit unless these copies fit beside all else that is pinned.
  absl::Status CheckFit(std::span<const keys::Copy* const> copies) const;

  // Why a copy cannot be had, whatever is evicted. OK if it can.
  absl::Status Obstacle(const keys::Copy& copy) const;

  // A route with only the devices that have the key for it or can get it. Fails if there are none.
  absl::StatusOr<Route> Narrow(const keys::Key& key, const Route& route) const;

 private:
  const keys::KeyTable& table_;
  const Devices& devices_;
  const Time now_;
  keys::Memory capacity_;
  keys::Memory pinned_;
};

}  // namespace rxhash::scheduler
