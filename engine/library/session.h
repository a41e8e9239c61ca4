// An open engine, and the calls in progress on it.
#pragma once

#include <sys/types.h>

#include <stop_token>

#include "engine/library/boundary.h"
#include "engine/scheduler/engine.h"
#include "engine/service/devices.h"
#include "engine/service/event_log.h"
#include "engine/service/requests.h"
#include "engine/system/mutex.h"

struct rxhash_canceller {
  std::stop_source source;
};

// Thread-safe. The pointers and the plain values are fixed once it is open.
struct rxhash_engine {
  pid_t process = 0;
  rxhash::service::ItemLimits limits;
  std::string device_reason;
  std::unique_ptr<rxhash::service::EventLog> log;
  std::unique_ptr<rxhash::scheduler::Engine> scheduler;
  rxhash::scheduler::EngineSnapshot at_start;  // For the order of the devices and the limits of the queues.

  rxhash::Mutex mutex;
  std::condition_variable idle;
  size_t call_count ABSL_GUARDED_BY(mutex) = 0;
  std::stop_source closing;
};

namespace rxhash::library {

// Tests give their own, to open fake devices.
using DeviceOpener =
    std::function<absl::StatusOr<service::Devices>(const service::EngineSettings&, absl::string_view choice)>;

// As service::OpenDevices. Where the process's addresses are limited, it also keeps room for the keys' caches.
absl::StatusOr<service::Devices> OpenRealDevices(const service::EngineSettings& settings, absl::string_view choice);

absl::Status Open(const rxhash_options* options, rxhash_engine** engine,
                  const DeviceOpener& open_devices = OpenRealDevices);
absl::Status Close(rxhash_engine* engine);

// Where the engine's threads leave their answers for the thread that waits in a call. It is shared with them, since a
// call may end before they answer.
class Mailbox : public std::enable_shared_from_this<Mailbox> {
 public:
  template <typename T>
  struct Slot {
    std::optional<T> answer;
    bool filled = false;
  };

  // A callback that fills `slot`. It allocates nothing, and so cannot throw on the engine's thread.
  template <typename T>
  auto Filler(const std::shared_ptr<Slot<T>>& slot) {
    return [self = shared_from_this(), slot](T answer) {
      self->Change([&] {
        slot->answer.emplace(std::move(answer));
        slot->filled = true;
      });
    };
  }

  void Change(absl::FunctionRef<void()> change);

  // Waits until `done`, which runs under the lock, is true, or until `time`.
  void Await(absl::FunctionRef<bool()> done, Time time);

 private:
  Mutex mutex_;  // Guards every slot that has a Filler.
  std::condition_variable changed_;
};

// One call of the C interface, from its start to its return. The engine cannot be freed meanwhile.
class Call {
 public:
  // Gives `work` the call, unless the engine cannot be used here or `options` are wrong.
  static absl::Status Run(rxhash_engine* engine, const rxhash_call* options,
                          absl::FunctionRef<absl::Status(Call&)> work);

  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call();

  const rxhash_engine& engine() const { return engine_; }
  scheduler::Engine& scheduler() const { return *engine_.scheduler; }
  const scheduler::JobOptions& options() const { return options_; }
  Mailbox& mailbox() const { return *mailbox_; }

  // Why the call should end: it was cancelled, or the engine is closing. Deadlines are the scheduler's to watch.
  absl::Status Interruption() const;

  bool HasArrived(const bool& filled) const;

  // Each fails only with an Interruption.
  absl::Status Await(const bool& filled) const { return AwaitUntil(filled, kNever); }
  absl::Status Sleep(Duration time) const { return AwaitUntil(false, Clock::Steady().Now() + time); }

 private:
  explicit Call(rxhash_engine& engine);
  absl::Status Configure(const rxhash_call& given);
  absl::Status AwaitUntil(const bool& filled, Time time) const;

  rxhash_engine& engine_;
  const std::shared_ptr<Mailbox> mailbox_ = std::make_shared<Mailbox>();
  scheduler::JobOptions options_;
  std::stop_token cancelled_;
};

}  // namespace rxhash::library
