// Opens the back ends that the options ask for.
#pragma once

#include "server/config/options.h"

namespace rxhash::server {

using service::Devices;

// The CPU is always among them. Fails with the cause if it cannot be opened, or if `--backend` needs a GPU and there is
// none.
absl::StatusOr<Devices> OpenDevices(const Options& options);

}  // namespace rxhash::server
