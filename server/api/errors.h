// The API's error reasons, carried inside absl::Status.
#pragma once

#include <string>

#include "absl/status/status.h"
#include "rxhash/v1/rxhash.pb.h"

namespace rxhash::server {

// A status with `reason` and the code that the API gives it.
absl::Status Refuse(v1::ErrorReason reason, absl::string_view message);

// Of a failure from Refuse or from the engine.
v1::ErrorReason ErrorReasonOf(const absl::Status& status);

absl::StatusCode CodeOf(v1::ErrorReason reason);

// Whether the server ended the call, and not the caller or its deadline.
bool IsRejection(v1::ErrorReason reason);

// Without the prefix: "QUEUE_FULL".
std::string ReasonName(v1::ErrorReason reason);

void FillError(const absl::Status& status, v1::Error& error);

}  // namespace rxhash::server
