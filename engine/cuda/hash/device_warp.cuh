// The Warp of vm/machine.h on a GPU.
#pragma once

#include "engine/cuda/vm/machine.h"

namespace rxhash::cuda {

// The conditional accesses are written in PTX so that they become predicated instructions and never branches.
class DeviceWarp {
 public:
  static constexpr uint32_t kAllLanes = ~0U;

  // Both tables are in shared memory. The decryption table follows the encryption table.
  __device__ DeviceWarp(uint32_t signal_table, const uint32_t* aes_tables)
      : signal_table_(signal_table), aes_tables_(aes_tables) {}

  template <typename Action>
  __device__ __forceinline__ void Each(Action action) {
    action(lane);
    __syncwarp();
  }

  template <typename Action>
  __device__ __forceinline__ void EachUnordered(Action action) {
    action(lane);
  }

  template <typename Predicate>
  __device__ __forceinline__ bool Any(Predicate predicate) const {
    return __any_sync(kAllLanes, predicate(lane));
  }

  template <typename T>
  __device__ static T Load(uint32_t address) {
    return *static_cast<const T*>(__cvta_shared_to_generic(address));
  }

  template <typename T>
  __device__ static void Store(uint32_t address, const T& value) {
    *static_cast<T*>(__cvta_shared_to_generic(address)) = value;
  }

  __device__ static void LoadOrZero(bool wanted, uint32_t address, uint32_t& value) {
    asm volatile("{ .reg .pred p; setp.ne.u32 p,%1,0; mov.b32 %0,0; @p ld.shared.b32 %0,[%2]; }"
                 : "=r"(value)
                 : "r"(uint32_t{wanted}), "r"(address)
                 : "memory");
  }

  // Unless it is wanted, `value` is junk. It counts as an input, or each unrolled step would hold registers of its own.
  __device__ static void LoadIf(bool wanted, uint32_t address, uint64_t& value) {
    asm volatile("{ .reg .pred p; setp.ne.u32 p,%1,0; @p ld.shared.b64 %0,[%2]; }"
                 : "+l"(value)
                 : "r"(uint32_t{wanted}), "r"(address)
                 : "memory");
  }

  __device__ static void LoadIf(bool wanted, uint32_t address, uint32_t& value) {
    asm volatile("{ .reg .pred p; setp.ne.u32 p,%1,0; @p ld.shared.b32 %0,[%2]; }"
                 : "+r"(value)
                 : "r"(uint32_t{wanted}), "r"(address)
                 : "memory");
  }

  __device__ static void StoreIf(uint32_t wanted, uint32_t address, uint64_t value) {
    asm volatile("{ .reg .pred p; setp.ne.u32 p,%0,0; @p st.shared.v2.b32 [%1],{%2,%3}; }"
                 :
                 : "r"(wanted), "r"(address), "r"(static_cast<uint32_t>(value)), "r"(vm::HighHalf(value))
                 : "memory");
  }

  __device__ static void StoreIfBelow(uint32_t wanted, uint32_t number, uint32_t bound, uint32_t address,
                                      uint32_t value) {
    asm volatile("{ .reg .pred p; setp.ne.u32 p,%0,0; setp.lt.and.u32 p,%1,%2,p; @p st.shared.b32 [%3],%4; }"
                 :
                 : "r"(wanted), "r"(number), "r"(bound), "r"(address), "r"(value)
                 : "memory");
  }

  // Past the first-level cache, since no line is read twice.
  __device__ static uint64_t LoadGlobal(const uint64_t* from) { return __ldcg(from); }
  __device__ static vm::Quarter LoadGlobal(const vm::Quarter* from) {
    const ulonglong2 words = __ldcg(reinterpret_cast<const ulonglong2*>(from));
    return {words.x, words.y};
  }

  __device__ static void StoreGlobal(vm::Quarter* to, const vm::Quarter& value) {
    asm volatile("st.global.v2.b64 [%0],{%1,%2};" : : "l"(to), "l"(value.low), "l"(value.high) : "memory");
  }

  __device__ static void StoreWordIf(uint32_t wanted, uint32_t offset, uint8_t* to, uint64_t value) {
    asm volatile(
        "{ .reg .pred p, w, s; .reg .b64 junk; setp.ne.u32 p,%0,0; setp.lt.and.u32 s|w,%1,%4,p; @w st.global.b64 "
        "[%2],%3; "
        "@s st.global.v2.b64 [%2],{%3,junk}; @s st.global.v2.b64 [%2+16],{%3,junk}; }"
        :
        : "r"(wanted), "r"(offset), "l"(to), "l"(value), "n"(vm::kSpreadSize)
        : "memory");
  }

#if __CUDA_ARCH__ >= 800
  // PTX does not promise that this copy reads its source before a later store overwrites it. The hardware sends both
  // down one queue, and TestVm confirms that on each GPU before it serves.
  //
  // Ordinary loads cannot replace it: the compiler gives those of all steps one scoreboard, so each step would wait for
  // the newest. Copying 16 bytes past the first-level cache needs larger slots, and gains 1% at most. Eviction hints
  // and prefetches gain nothing.
  __device__ static void StartLoadIf(uint32_t wanted, uint32_t to, const uint8_t* from) {
    asm volatile(
        "{ .reg .pred p; setp.ne.u32 p,%0,0; @p cp.async.ca.shared.global [%1],[%2],8; cp.async.commit_group; }"
        :
        : "r"(wanted), "r"(to), "l"(from)
        : "memory");
  }

  template <uint32_t kStepsLeft>
  __device__ static void AwaitLoads() {
    asm volatile("cp.async.wait_group %0;" : : "n"(kStepsLeft) : "memory");
  }

  __device__ static void StartCopy(uint32_t to, const vm::Quarter* from) {
    asm volatile("cp.async.cg.shared.global [%0],[%1],16;" : : "r"(to), "l"(from) : "memory");
  }
  __device__ static void AwaitCopies() { asm volatile("cp.async.wait_all;" : : : "memory"); }
#else
  // Turing has no asynchronous copy. With an `if` in place of the predicate, nvcc 13.0 never finishes this kernel.
  __device__ static void StartLoadIf(uint32_t wanted, uint32_t to, const uint8_t* from) {
    asm volatile(
        "{ .reg .pred p; .reg .b64 v; setp.ne.u32 p,%0,0; mov.b64 v,0; @p ld.global.cg.b64 v,[%2]; "
        "@p st.shared.b64 [%1],v; }"
        :
        : "r"(wanted), "r"(to), "l"(from)
        : "memory");
  }

  template <uint32_t kStepsLeft>
  __device__ static void AwaitLoads() {}

  __device__ static void StartCopy(uint32_t to, const vm::Quarter* from) { Store(to, LoadGlobal(from)); }
  __device__ static void AwaitCopies() {}
#endif

  __device__ uint32_t signal_table() const { return signal_table_; }
  __device__ const uint32_t* aes_table(bool decrypt) const { return aes_tables_ + (decrypt ? 256 : 0); }

  vm::Lane lane;

 private:
  uint32_t signal_table_;
  const uint32_t* aes_tables_;
};

}  // namespace rxhash::cuda
