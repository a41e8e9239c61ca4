// Which devices should hold each key, and what keeps a device from holding one.
#pragma once

#include "engine/scheduler/key_ranking.h"

namespace rxhash::scheduler {

struct PlanInput {
  const keys::KeyTable& table;
  const Devices& devices;
  const Options& options;
  std::span<const Demand> demands;
  Time now;
  std::optional<size_t> short_device;  // One on which an allocation has just failed within the budget.
};

// An amount of each device's memory, which may fall below zero.
class Ledger {
 public:
  explicit Ledger(const Devices& devices) : host_(devices.host().index), bytes_(devices.size()) {}

  int64_t& operator[](size_t device) { return bytes_[device]; }
  int64_t operator[](size_t device) const { return bytes_[device]; }

  // `size` is that of a copy on `device`.
  void Add(size_t device, keys::Size size, int64_t sign) {
    bytes_[host_] += sign * static_cast<int64_t>(size.host);
    bytes_[device] += sign * static_cast<int64_t>(size.card);
  }
  bool Covers(size_t device, keys::Size size) const {
    return (size.host == 0 || std::cmp_less_equal(size.host, bytes_[host_])) &&
           (size.card == 0 || std::cmp_less_equal(size.card, bytes_[device]));
  }

 private:
  size_t host_;
  std::vector<int64_t> bytes_;
};

// The memory that keys may have, and what they can never have.
class KeyLimits {
 public:
  explicit KeyLimits(const PlanInput& input);

  const Ledger& capacity() const { return capacity_; }
  const Ledger& unpinned() const { return unpinned_; }

  // Why a copy cannot be had, whatever is evicted. OK if it can.
  absl::Status Obstacle(const keys::Key& key, keys::Form form) const;

 private:
  const PlanInput& input_;
  Ledger capacity_;
  Ledger unpinned_;
};

// One key's work on one device.
struct DeviceWork {
  bool any() const { return light || fast || either; }

  bool light = false;  // Whether some of it must run in light mode, in fast mode, or may run in either.
  bool fast = false;
  bool either = false;
  size_t hash_count = 0;
  bool only_helps = true;  // For the host: all of it has been given to cards as well.
  const randomx::Algorithm* algorithm = nullptr;
};

// A want that no device can meet.
struct FailedWant {
  std::string line;
  keys::KeyId key;
  Route route;
  absl::Status error;
};

struct Needs {
  std::vector<std::vector<DeviceWork>> work;  // By rank, and then by device.
  std::vector<FailedWant> failures;
};

// The host is given all the work that it may take. A key gets a part of the cards as large as its part of the work, so
// one busy key is on all of them and each key of a chain on one. Cards get nothing that the host would finish before
// they finish one batch.
Needs FindNeeds(const PlanInput& input, const KeyLimits& limits, std::span<const RankedKey> ranked);

// An obstacle as a caller should see it.
absl::Status KeyError(const absl::Status& status);

}  // namespace rxhash::scheduler
