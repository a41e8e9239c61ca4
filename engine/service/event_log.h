// The engine's events that an operator should see, as lines of a log.
#pragma once

#include <initializer_list>

#include "engine/cuda/backend.h"
#include "engine/scheduler/types/observer.h"

namespace rxhash::service {

enum class LogLevel { kDebug, kInfo, kWarning, kError };

struct LogField {
  std::string_view name;
  std::string_view value;  // Any bytes. Whoever writes the line must quote and escape them.
};

class EventLog final : public scheduler::EngineObserver {
 public:
  // `message` is a fixed phrase, and whatever varies is in `fields`. Called from any thread.
  using Sink = std::function<void(LogLevel, std::string_view message, std::initializer_list<LogField> fields)>;

  // `counter` may be null. It hears of the events that metrics count.
  EventLog(Sink sink, scheduler::EngineObserver* counter)
      : write_(std::move(sink)), counter_(counter != nullptr ? *counter : nobody_) {}

  // One line for each device of an engine that has just started.
  void DescribeDevices(const scheduler::EngineSnapshot& snapshot) const;

  void OnBatch(const scheduler::BatchEvent& event) override { counter_.OnBatch(event); }
  void OnJob(const scheduler::JobEvent& event) override { counter_.OnJob(event); }
  void OnBuild(const keys::BuildEvent& event) override;
  void OnEviction(const keys::EvictionEvent& event) override;
  void OnCheck(const DeviceInfo& device, scheduler::Purpose purpose, bool agreed) override;
  void OnLightMode(const keys::KeyId& key, const DeviceInfo& device, scheduler::ModeReason reason) override;
  void OnDeviceHealthy(const DeviceInfo& device) override;
  void OnDeviceFailed(const DeviceInfo& device, scheduler::Fault fault, const absl::Status& cause) override;
  void OnDeviceLost(const DeviceInfo& device, const absl::Status& cause) override;

 private:
  void WriteKeyEvent(LogLevel level, std::string_view message, const keys::KeyId& key, const DeviceInfo* device,
                     Mode mode, LogField detail) const;

  const Sink write_;
  scheduler::EngineObserver nobody_;
  scheduler::EngineObserver& counter_;
};

// For cuda::Options::on_warning.
std::function<void(const cuda::Warning&)> LogGpuWarnings(EventLog::Sink sink);

}  // namespace rxhash::service
