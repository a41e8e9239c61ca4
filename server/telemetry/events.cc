#include "server/telemetry/events.h"

namespace rxhash::server {

void EngineEvents::OnBuild(const keys::BuildEvent& event) {
  metrics_.OnBuild(event);
  EventLog::OnBuild(event);
}

void EngineEvents::OnEviction(const keys::EvictionEvent& event) {
  metrics_.OnEviction(event);
  EventLog::OnEviction(event);
}

void EngineEvents::OnCheck(const DeviceInfo& device, scheduler::Purpose purpose, bool agreed) {
  metrics_.OnCheck(device, purpose, agreed);
  EventLog::OnCheck(device, purpose, agreed);
}

void EngineEvents::OnDeviceFailed(const DeviceInfo& device, scheduler::Fault fault, const absl::Status& cause) {
  metrics_.OnDeviceFailed(device, fault, cause);
  EventLog::OnDeviceFailed(device, fault, cause);
}

}  // namespace rxhash::server
