// Hands the engine's events to the metrics, and writes those that an operator should see to the log.
#pragma once

#include "engine/scheduler/observer.h"

namespace rxhash::server {

class EngineEvents final : public scheduler::Observer {
 public:
  // `metrics` must outlive this.
  explicit EngineEvents(scheduler::Observer& metrics) : metrics_(metrics) {}

  void OnBatch(const scheduler::BatchEvent& event) override { metrics_.OnBatch(event); }
  void OnJob(const scheduler::JobEvent& event) override { metrics_.OnJob(event); }

  void OnBuild(const keys::BuildEvent& event) override;
  void OnEviction(const keys::EvictionEvent& event) override;
  void OnCheck(const DeviceInfo& device, scheduler::Purpose purpose, bool agreed) override;
  void OnLightMode(const keys::KeyId& key, const DeviceInfo& device, scheduler::ModeReason reason) override;
  void OnDeviceHealthy(const DeviceInfo& device) override;
  void OnDeviceFailed(const DeviceInfo& device, scheduler::Fault fault, const absl::Status& cause) override;
  void OnDeviceLost(const DeviceInfo& device, const absl::Status& cause) override;

 private:
  scheduler::Observer& metrics_;
};

}  // namespace rxhash::server
