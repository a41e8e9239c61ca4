// How a long job is cut up, so that it fills every device and overfills no queue.
#pragma once

#include "rxhash/client.h"

namespace rxhash::client {

struct Plan {
  size_t call_count = 1;      // Calls at once.
  size_t batch_size = 1;      // Items in a call.
  size_t batch_bytes = 0;     // A batch grows past this only if it has a single item.
  size_t max_item_bytes = 0;  // No request can hold a larger item.
};

// Whether work with this routing may run on the device.
bool Serves(const v1::Device& device, const v1::Routing& routing);

// Asks the servers, those behind a proxy too, and plans for all that answer. Fails if none does.
absl::StatusOr<Plan> SurveyAndPlan(const Client& client, const v1::Routing& routing, const Pacing& pacing);

}  // namespace rxhash::client
