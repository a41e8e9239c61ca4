#include "engine/service/event_log.h"

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace rxhash::service {
namespace {

std::string KeyText(const keys::KeyId& key) {
  constexpr size_t kShownBytes = 32;
  return absl::StrCat(std::string(key.algorithm().name), ":", absl::BytesToHexString(key.bytes.substr(0, kShownBytes)),
                      key.bytes.size() > kShownBytes ? "..." : "");
}

}  // namespace

void EventLog::DescribeDevices(const scheduler::EngineSnapshot& snapshot) const {
  for (const scheduler::DeviceSnapshot& device : snapshot.devices) {
    const DeviceInfo& info = *device.info;
    write_(LogLevel::kInfo, "device",
           {{"device", info.name},
            {"model", info.model},
            {"uuid", info.uuid},
            {"pci_address", info.pci_address},
            {"code_path", info.code_path},
            {"workers", absl::StrCat(info.worker_count)},
            {"key_memory_mib", absl::StrCat(device.memory.budget_bytes >> 20)},
            {"best_mode", keys::Name(device.best_mode)},
            {"reason", device.best_mode_reason},
            {"placement", info.in(device.best_mode).placement}});
  }
}

void EventLog::WriteKeyEvent(LogLevel level, std::string_view message, const keys::KeyId& key, const DeviceInfo* device,
                             Mode mode, LogField detail) const {
  write_(level, message,
         {{"key", KeyText(key)},
          {"device", device != nullptr ? std::string_view(device->name) : "host"},
          {"mode", keys::Name(mode)},
          detail});
}

void EventLog::OnBuild(const keys::BuildEvent& event) {
  counter_.OnBuild(event);
  if (event.status.ok()) {
    // Loading a cache that has just been built is no news.
    const LogLevel level = event.device != nullptr && event.mode == Mode::kLight ? LogLevel::kDebug : LogLevel::kInfo;
    WriteKeyEvent(level, "key built", event.key, event.device, event.mode,
                  {"seconds", absl::StrFormat("%.3f", event.seconds)});
  } else if (!absl::IsCancelled(event.status)) {
    WriteKeyEvent(LogLevel::kWarning, "key build failed", event.key, event.device, event.mode,
                  {"cause", std::string(event.status.message())});
  }
}

void EventLog::OnEviction(const keys::EvictionEvent& event) {
  counter_.OnEviction(event);
  const bool dataset = event.mode == Mode::kFast;
  WriteKeyEvent(dataset ? LogLevel::kInfo : LogLevel::kDebug, "key evicted", event.key, event.device, event.mode,
                {"freed", dataset ? "dataset" : "cache"});
}

void EventLog::OnCheck(const DeviceInfo& device, scheduler::Purpose purpose, bool agreed) {
  counter_.OnCheck(device, purpose, agreed);
  if (!agreed)
    write_(LogLevel::kError, "wrong hash", {{"device", device.name}, {"found_by", scheduler::Name(purpose)}});
}

void EventLog::OnLightMode(const keys::KeyId& key, const DeviceInfo& device, scheduler::ModeReason reason) {
  // Under ModePolicy::kLight the start has said it once for all keys.
  WriteKeyEvent(reason == scheduler::ModeReason::kConfigured ? LogLevel::kDebug : LogLevel::kInfo,
                "serving in light mode", key, &device, Mode::kLight, {"reason", scheduler::Describe(reason)});
}

void EventLog::OnDeviceHealthy(const DeviceInfo& device) {
  write_(LogLevel::kInfo, "device in service", {{"device", device.name}});
}

void EventLog::OnDeviceFailed(const DeviceInfo& device, scheduler::Fault fault, const absl::Status& cause) {
  counter_.OnDeviceFailed(device, fault, cause);
  write_(LogLevel::kError, "device taken out",
         {{"device", device.name}, {"fault", scheduler::Name(fault)}, {"cause", std::string(cause.message())}});
}

void EventLog::OnDeviceLost(const DeviceInfo& device, const absl::Status& cause) {
  write_(LogLevel::kError, "device lost until a restart",
         {{"device", device.name}, {"cause", std::string(cause.message())}});
}

std::function<void(const cuda::Warning&)> LogGpuWarnings(EventLog::Sink sink) {
  return [write = std::move(sink)](const cuda::Warning& warning) {
    using Kind = cuda::Warning::Kind;
    const char* message = warning.kind == Kind::kSkipped   ? "GPU skipped"
                          : warning.kind == Kind::kLimited ? "GPU limited"
                                                           : "key kernel failed";
    write(LogLevel::kWarning, message, {{"device", warning.device}, {"cause", warning.cause}});
  };
}

}  // namespace rxhash::service
