#include "server/events.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "server/log.h"
#include "server/text.h"

namespace rxhash::server {
namespace {

std::string KeyText(const keys::KeyId& key) {
  constexpr size_t kShownBytes = 32;
  return absl::StrCat(ToAbsl(key.algorithm().name), ":", ToHex(std::string_view(key.bytes).substr(0, kShownBytes)),
                      key.bytes.size() > kShownBytes ? "..." : "");
}

void LogKeyEvent(LogLevel level, std::string_view message, const keys::KeyId& key, const DeviceInfo* device, Mode mode,
                 LogField detail) {
  Log(level, message,
      {{"key", KeyText(key)},
       {"device", device != nullptr ? std::string_view(device->name) : "host"},
       {"mode", keys::Name(mode)},
       detail});
}

}  // namespace

void EngineEvents::OnBuild(const keys::BuildEvent& event) {
  metrics_.OnBuild(event);
  if (event.status.ok()) {
    // Loading a cache that has just been built is no news.
    const LogLevel level = event.device != nullptr && event.mode == Mode::kLight ? LogLevel::kDebug : LogLevel::kInfo;
    LogKeyEvent(level, "key built", event.key, event.device, event.mode,
                {"seconds", absl::StrFormat("%.3f", event.seconds)});
  } else if (!absl::IsCancelled(event.status)) {
    LogKeyEvent(LogLevel::kWarning, "key build failed", event.key, event.device, event.mode,
                {"cause", ToStd(event.status.message())});
  }
}

void EngineEvents::OnEviction(const keys::EvictionEvent& event) {
  metrics_.OnEviction(event);
  const bool dataset = event.mode == Mode::kFast;
  LogKeyEvent(dataset ? LogLevel::kInfo : LogLevel::kDebug, "key evicted", event.key, event.device, event.mode,
              {"freed", dataset ? "dataset" : "cache"});
}

void EngineEvents::OnCheck(const DeviceInfo& device, scheduler::Purpose purpose, bool agreed) {
  metrics_.OnCheck(device, purpose, agreed);
  if (!agreed) Log(LogLevel::kError, "wrong hash", {{"device", device.name}, {"found_by", scheduler::Name(purpose)}});
}

void EngineEvents::OnLightMode(const keys::KeyId& key, const DeviceInfo& device, scheduler::ModeReason reason) {
  // Under --mode light the start has said it once for all keys.
  LogKeyEvent(reason == scheduler::ModeReason::kConfigured ? LogLevel::kDebug : LogLevel::kInfo,
              "serving in light mode", key, &device, Mode::kLight, {"reason", scheduler::Describe(reason)});
}

void EngineEvents::OnDeviceHealthy(const DeviceInfo& device) {
  Log(LogLevel::kInfo, "device in service", {{"device", device.name}});
}

void EngineEvents::OnDeviceFailed(const DeviceInfo& device, scheduler::Fault fault, const absl::Status& cause) {
  metrics_.OnDeviceFailed(device, fault, cause);
  Log(LogLevel::kError, "device taken out",
      {{"device", device.name}, {"fault", scheduler::Name(fault)}, {"cause", ToStd(cause.message())}});
}

void EngineEvents::OnDeviceLost(const DeviceInfo& device, const absl::Status& cause) {
  Log(LogLevel::kError, "device lost until a restart", {{"device", device.name}, {"cause", ToStd(cause.message())}});
}

}  // namespace rxhash::server
