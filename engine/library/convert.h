// Between the structures of rxhash.h and the request core's.
#pragma once

#include "engine/library/boundary.h"
#include "engine/service/service.h"

namespace rxhash::library {

// Without its log and its GPUs' warnings.
absl::StatusOr<service::EngineSettings> SettingsOf(const rxhash_options& given);

// These point into the caller's memory. For hashes alone, the targets and the claim are not even read.
absl::StatusOr<service::GivenItem> ItemOf(const rxhash_item& given, service::Asked asked);
absl::StatusOr<service::GivenItem> KeyOf(const char* algorithm, const void* key, size_t key_size);

// For a result that is no failure. `devices` gives each device its index.
rxhash_result ResultOf(const service::Result& result, std::span<const scheduler::DeviceSnapshot> devices);

rxhash_device_info InfoOf(const scheduler::DeviceSnapshot& device);

}  // namespace rxhash::library
