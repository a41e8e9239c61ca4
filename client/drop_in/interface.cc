// The C interface of RandomX 1.1 to 2.0, on our CPU engine or a server. Programs compile against RandomX's own header.
#include <pthread.h>

#include "client/drop_in/lock.h"
#include "client/drop_in/machine.h"
#include "client/drop_in/notice.h"
#include "engine/cpu/code_path.h"
#include "engine/system/status.h"

namespace rxhash::compat {
namespace {

// Of the flags that a caller gives, only kFullMemory and kVersion2 are heeded. The others choose among ways to reach
// the same result, and the engine takes the fastest that works.
enum Flag : int {
  kHardAes = 2,
  kFullMemory = 4,
  kJit = 8,
  kArgon2Ssse3 = 32,
  kArgon2Avx2 = 64,
  kVersion2 = 128,
  kKnownFlags = 255,
};

// A machine shares it, so that the caller may release the two in either order.
using DatasetHandle = std::shared_ptr<DatasetObject>;

ByteSpan BytesAt(const void* data, size_t size) { return {static_cast<const uint8_t*>(data), size}; }

std::shared_ptr<Key> KeyOf(const CacheObject* cache) {
  std::shared_ptr<Key> key = cache->key();
  if (key == nullptr) EndProcess("the program uses a cache that it has not initialized");
  return key;
}

// Holds off pthread_cancel. The reference library has no cancellation point, so its callers expect none, and we make
// system calls that are such points.
class CancelDelay {
 public:
  CancelDelay() { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &earlier_); }
  CancelDelay(const CancelDelay&) = delete;
  CancelDelay& operator=(const CancelDelay&) = delete;
  // A thread that allows asynchronous cancellation unwinds from here.
  ~CancelDelay() noexcept(false) { pthread_setcancelstate(earlier_, nullptr); }

 private:
  int earlier_ = PTHREAD_CANCEL_ENABLE;
};

// Runs `work` to its end, or ends the process: neither a cancellation nor an exception leaves it half done. Every
// function that may make a system call does its work in this.
template <typename Work>
auto Whole(Work work) {
  const CancelDelay delay;
  return [&]() noexcept { return work(); }();
}

// The caller learns only of null, so the user is told the cause.
template <typename Create>
auto NullOnFailure(Create create) -> decltype(create()->release()) {
  try {
    auto object = create();
    if (object.ok()) return object->release();
    Notice(std::string(object.status().message()));
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
  return nullptr;
}

absl::StatusOr<std::unique_ptr<DatasetHandle>> NewDataset() {
  RXHASH_ASSIGN_OR_RETURN(DatasetHandle dataset, DatasetObject::Create());
  return std::make_unique<DatasetHandle>(std::move(dataset));
}

const randomx::Algorithm& AlgorithmOf(int flags) {
  const ForkDelay delay;  // The first look-up builds the list of algorithms, under a lock.
  return *randomx::FindAlgorithm((flags & kVersion2) != 0 ? "rx/2" : "rx/0");
}

MachineObject* NewMachine(int flags, CacheObject* cache, DatasetHandle* dataset) {
  // A later RandomX may give such a flag to a new algorithm, as 2.0 did with kVersion2.
  if ((flags & ~kKnownFlags) != 0) {
    Notice("the program asks for a VM with the unknown flags " + std::to_string(flags & ~kKnownFlags));
    return nullptr;
  }
  const Mode mode = (flags & kFullMemory) != 0 ? Mode::kFast : Mode::kLight;
  if (mode == Mode::kFast ? dataset == nullptr : cache == nullptr) return nullptr;
  MachineObject* const machine = NullOnFailure([&] { return MachineObject::Create(AlgorithmOf(flags), mode); });
  if (machine == nullptr) return nullptr;
  // In fast mode `cache` is not read: some programs pass one that they have released.
  if (mode == Mode::kFast) {
    machine->SetDataset(*dataset);
  } else if (const std::shared_ptr<Key> key = cache->key()) {
    machine->SetKey(key);
  }
  return machine;
}

}  // namespace

extern "C" {

int randomx_get_flags() noexcept {
  return (cpu::ProcessorHas(cpu::CodePath::kJit) ? kJit : 0) | (cpu::ProcessorHasAes() ? kHardAes : 0) |
         (cpu::ProcessorHas(cpu::CodePath::kAvx2) ? kArgon2Ssse3 | kArgon2Avx2 : 0);
}

CacheObject* randomx_alloc_cache(int /*flags*/) {
  return Whole([] { return NullOnFailure(CacheObject::Create); });
}

void randomx_init_cache(CacheObject* cache, const void* key, size_t size) {
  Whole([&] { cache->SetKey(BytesAt(key, size)); });
}

void* randomx_get_cache_memory(CacheObject* cache) {
  return Whole([&] { return cache->ShowMemory(); });
}

void randomx_release_cache(CacheObject* cache) {
  Whole([&] { delete cache; });
}

DatasetHandle* randomx_alloc_dataset(int /*flags*/) {
  return Whole([] { return NullOnFailure(NewDataset); });
}

unsigned long randomx_dataset_item_count() noexcept { return randomx::kDatasetItemCount; }

void randomx_init_dataset(DatasetHandle* dataset, CacheObject* cache, unsigned long first, unsigned long count) {
  Whole([&] {
    if (first > randomx::kDatasetItemCount || count > randomx::kDatasetItemCount - first) {
      EndProcess("the program initializes items past the end of a dataset");
    }
    (*dataset)->Fill(KeyOf(cache), first, count);
  });
}

void* randomx_get_dataset_memory(DatasetHandle* dataset) {
  return Whole([&] { return (*dataset)->ShowMemory(); });
}

void randomx_release_dataset(DatasetHandle* dataset) {
  Whole([&] { delete dataset; });
}

MachineObject* randomx_create_vm(int flags, CacheObject* cache, DatasetHandle* dataset) {
  return Whole([&] { return NewMachine(flags, cache, dataset); });
}

void randomx_vm_set_cache(MachineObject* machine, CacheObject* cache) {
  Whole([&] { machine->SetKey(KeyOf(cache)); });
}

void randomx_vm_set_dataset(MachineObject* machine, DatasetHandle* dataset) {
  Whole([&] { machine->SetDataset(*dataset); });
}

void randomx_destroy_vm(MachineObject* machine) {
  Whole([&] { delete machine; });
}

void randomx_calculate_hash(MachineObject* machine, const void* input, size_t size, void* output) {
  Whole([&] { StoreBytes(output, machine->Hash(BytesAt(input, size))); });
}

void randomx_calculate_hash_first(MachineObject* machine, const void* input, size_t size) {
  const ByteSpan bytes = BytesAt(input, size);
  Whole([&] { machine->waiting_input().assign(bytes.begin(), bytes.end()); });
}

void randomx_calculate_hash_next(MachineObject* machine, const void* input, size_t size, void* output) {
  Whole([&] {
    const Hash256 hash = machine->Hash(machine->waiting_input(), BytesAt(input, size));
    randomx_calculate_hash_first(machine, input, size);  // Before `output` is written, which may be the same memory.
    StoreBytes(output, hash);
  });
}

void randomx_calculate_hash_last(MachineObject* machine, void* output) {
  Whole([&] { StoreBytes(output, machine->Hash(machine->waiting_input())); });
}

void randomx_calculate_commitment(const void* input, size_t size, const void* hash, void* output) noexcept {
  StoreBytes(output, randomx::Commitment(BytesAt(input, size), LoadBytes<Hash256>(hash)));
}

}  // extern "C"

}  // namespace rxhash::compat
