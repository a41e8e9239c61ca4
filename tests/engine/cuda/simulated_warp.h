// A warp simulated on the CPU, for running the GPU's images without a GPU.
#pragma once

#include <algorithm>
#include <deque>
#include <random>
#include <stdexcept>
#include <vector>

#include "engine/cuda/vm/machine.h"

namespace rxhash::cuda::vm {

// It takes every liberty that a GPU may: lanes run in a changing order, and a load lands at once or at the last moment.
class SimulatedWarp {
 public:
  static constexpr uint32_t kTeamBytes = kMaxImageSize + kSpreadSize;

  SimulatedWarp(const randomx::VmParams& params, uint32_t team_count)
      : lanes(team_count * kTeamSize),
        shared((team_count * kTeamBytes / kSignalTableAlignment + 1) * kSignalTableAlignment + sizeof(SignalTable)) {
    Store(signal_table(), MakeSignalTable(params));
  }

  template <typename Action>
  void Each(Action action) {
    const bool backwards = (random_() & 256) != 0;
    for (size_t i = 0; i < lanes.size(); ++i) {
      current_ = backwards ? lanes.size() - 1 - i : i;
      action(lanes[current_]);
    }
  }

  template <typename Action>
  void EachUnordered(Action action) {
    Each(action);
  }

  template <typename Predicate>
  bool Any(Predicate predicate) const {
    return std::ranges::any_of(lanes, predicate);
  }

  template <typename T>
  T Load(uint32_t address) const {
    Check<T>(address);
    return LoadBytes<T>(&shared[address]);
  }

  template <typename T>
  void Store(uint32_t address, const T& value) {
    Check<T>(address);
    StoreBytes(&shared[address], value);
  }

  template <typename T>
  void LoadIf(bool wanted, uint32_t address, T& value) const {
    value = wanted ? Load<T>(address) : LoadBytes<T>(std::array{kJunk, kJunk}.data());
  }
  void LoadOrZero(bool wanted, uint32_t address, uint32_t& value) const {
    value = wanted ? Load<uint32_t>(address) : 0;
  }

  void StoreIf(bool wanted, uint32_t address, uint64_t value) {
    if (wanted) Store(address, value);
  }

  void StoreIfBelow(bool wanted, uint32_t number, uint32_t bound, uint32_t address, uint32_t value) {
    if (wanted && number < bound) Store(address, value);
  }

  template <typename T>
  static T LoadGlobal(const T* from) {
    return LoadBytes<T>(from);
  }
  static void StoreGlobal(Quarter* to, const Quarter& value) { StoreBytes(to, value); }
  static void StoreWordIf(bool wanted, uint32_t offset, uint8_t* to, uint64_t value) {
    if (wanted && IsSpread(offset)) std::fill_n(to, kSectorSize, 0xba);
    if (wanted) StoreBytes(to, value);
  }

  void StartLoadIf(bool wanted, uint32_t to, const uint8_t* from) {
    Queue& queue = queues_[current_];
    ++queue.step;
    if (!wanted) return;
    const auto value = LoadBytes<uint64_t>(from);
    const bool late = (random_() & 256) != 0;
    Store(to, late ? kJunk : value);
    if (late) queue.loads.push_back({queue.step, to, value});
  }

  template <uint32_t kStepsLeft>
  void AwaitLoads() {
    Queue& queue = queues_[current_];
    for (; !queue.loads.empty() && queue.loads.front().step + kStepsLeft <= queue.step; queue.loads.pop_front()) {
      Store(queue.loads.front().to, queue.loads.front().value);
    }
  }

  uint32_t signal_table() const { return shared.size() - sizeof(SignalTable); }

  static const uint32_t* aes_table(bool decrypt) {
    return decrypt ? crypto::kAesTables.decrypt.data() : crypto::kAesTables.encrypt.data();
  }

  std::vector<Lane> lanes;
  std::vector<uint8_t> shared;

 private:
  static constexpr uint64_t kJunk = 0xbadc0ffee0ddf00d;

  struct Queue {
    struct Pending {
      uint64_t step;
      uint32_t to;
      uint64_t value;
    };
    std::deque<Pending> loads;
    uint64_t step = 0;
  };

  template <typename T>
  void Check(uint32_t address) const {
    if (address % alignof(T) != 0 || address + sizeof(T) > shared.size()) throw std::out_of_range("shared memory");
  }

  std::vector<Queue> queues_{lanes.size()};
  size_t current_ = 0;
  std::minstd_rand random_{1};
};

}  // namespace rxhash::cuda::vm
