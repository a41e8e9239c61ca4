#include "client/drop_in/machine.h"

#include <unistd.h>

#include "client/drop_in/notice.h"
#include "client/drop_in/processor.h"
#include "client/drop_in/remote.h"
#include "engine/system/status.h"

namespace rxhash::compat {

absl::StatusOr<std::unique_ptr<MachineObject>> MachineObject::Create(const randomx::Algorithm& algorithm, Mode mode) {
  std::unique_ptr<MachineObject> machine(new MachineObject(algorithm, mode));
  if (Remote::Get() != nullptr) return machine;
  RXHASH_RETURN_IF_ERROR(machine->ReadyWorker());
  return machine;
}

void MachineObject::SetKey(const std::shared_ptr<Key>& key) {
  key_bytes_.emplace(key->bytes().begin(), key->bytes().end());
  key_ = key;
  own_key_.reset();
}

std::shared_ptr<Key> MachineObject::LightKey() {
  if (std::shared_ptr<Key> key = key_.lock()) return key;
  if (key_bytes_) key_ = own_key_ = Key::Find(*key_bytes_);
  return own_key_;
}

Hash256 MachineObject::Hash(ByteSpan input, std::optional<ByteSpan> next_input) {
  const auto [items, key] = mode_ == Mode::kFast ? dataset_->content() : DatasetObject::Content{.key = LightKey()};
  if (items != nullptr) return HashLocally(*items, input, next_input);
  if (key == nullptr) EndProcess("the program hashes with a cache or dataset that it has not initialized");
  if (Remote* const remote = Remote::Get()) {
    if (const std::optional<Hash256> hash = remote->Hash(algorithm_, key->bytes(), input)) return *hash;
  }
  return HashLocally(key->Light(), input, next_input);
}

absl::Status MachineObject::ReadyWorker() {
  // After a fork both processes would write their programs to the same memory.
  if (worker_process_ == getpid()) return absl::OkStatus();
  RXHASH_ASSIGN_OR_RETURN(const Processor* processor, Processor::Get());
  RXHASH_ASSIGN_OR_RETURN(worker_, processor->NewWorker());
  worker_process_ = getpid();
  return absl::OkStatus();
}

Hash256 MachineObject::HashLocally(const cpu::CpuKey& key, ByteSpan input, std::optional<ByteSpan> next_input) {
  const BatchItem item{&key, input};
  const Batch batch{.algorithm = &algorithm_, .items = {&item, 1}, .next_input = next_input};
  BatchResult result;
  absl::Status status = ReadyWorker();
  if (status.ok()) status = worker_->Run(batch, {&result, 1});
  if (!status.ok()) EndProcess(std::string(status.message()));
  return result.hash;
}

}  // namespace rxhash::compat
