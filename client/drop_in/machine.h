// This folder is our librandomx.so.0, which programs such as monerod load in place of RandomX's own library.
//
// interface.cc has RandomX's C functions, and gives each of its three handles an object: a cache (key.h), a dataset
// (dataset.h) and a virtual machine (this file). A machine computes each hash on the caller's thread, with the CPU
// engine's fastest code (processor.h); there is no scheduler and no GPU. If the environment names a server
// (settings.h), the machine asks that first (remote.h), through a separate process that holds gRPC (relay_process.h,
// relay_socket.h). RandomX's interface cannot report a failure, so the library computes locally when the server fails,
// and writes what happened to standard error (notice.h).
#pragma once

#include <sys/types.h>

#include "client/drop_in/dataset.h"
#include "client/drop_in/key.h"

namespace rxhash::compat {

// A randomx_vm. One thread at a time may use it, and any thread may be that one.
class MachineObject {
 public:
  // Fails if hashes are to be computed in this process and there is no memory for a scratchpad.
  static absl::StatusOr<std::unique_ptr<MachineObject>> Create(const randomx::Algorithm& algorithm, Mode mode);

  // Light mode hashes under the last key, and fast mode with the last dataset.
  void SetKey(const std::shared_ptr<Key>& key);
  void SetDataset(std::shared_ptr<const DatasetObject> dataset) { dataset_ = std::move(dataset); }

  // From the server if there is one and it answers. `next_input` is as in a Batch.
  Hash256 Hash(ByteSpan input, std::optional<ByteSpan> next_input = {});

  // The input whose hash the next call of randomx_calculate_hash_next or _last gives.
  std::vector<uint8_t>& waiting_input() { return waiting_input_; }

 private:
  MachineObject(const randomx::Algorithm& algorithm, Mode mode) : algorithm_(algorithm), mode_(mode) {}

  std::shared_ptr<Key> LightKey();
  absl::Status ReadyWorker();
  Hash256 HashLocally(const cpu::CpuKey& key, ByteSpan input, std::optional<ByteSpan> next_input);

  const randomx::Algorithm& algorithm_;
  const Mode mode_;
  // Programs keep idle machines for every thread, so a machine does not keep its key's cache alive. It holds one only
  // if it is used when no cache object has its key any more.
  std::optional<std::vector<uint8_t>> key_bytes_;
  std::weak_ptr<Key> key_;
  std::shared_ptr<Key> own_key_;
  std::shared_ptr<const DatasetObject> dataset_;
  std::unique_ptr<Worker> worker_;
  pid_t worker_process_ = 0;
  std::vector<uint8_t> waiting_input_;
};

}  // namespace rxhash::compat
