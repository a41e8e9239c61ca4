// RandomX's virtual machine objects.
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
