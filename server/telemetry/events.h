// Hands the engine's events to the metrics, and writes those that an operator should see to the log.
#pragma once

#include "server/base/log.h"

namespace rxhash::server {

class EngineEvents final : public service::EventLog {
 public:
  // `metrics` must outlive this.
  explicit EngineEvents(scheduler::EngineObserver& metrics) : EventLog(Log), metrics_(metrics) {}

  void OnBatch(const scheduler::BatchEvent& event) override { metrics_.OnBatch(event); }
  void OnJob(const scheduler::JobEvent& event) override { metrics_.OnJob(event); }

  void OnBuild(const keys::BuildEvent& event) override;
  void OnEviction(const keys::EvictionEvent& event) override;
  void OnCheck(const DeviceInfo& device, scheduler::Purpose purpose, bool agreed) override;
  void OnDeviceFailed(const DeviceInfo& device, scheduler::Fault fault, const absl::Status& cause) override;

 private:
  scheduler::EngineObserver& metrics_;
};

}  // namespace rxhash::server
