#include "server/api/open_calls.h"

#include "absl/strings/str_cat.h"
#include "engine/errors/errors.h"

namespace rxhash::server {
namespace {

absl::Status ShuttingDown() { return Error(Reason::kShuttingDown, "the server is shutting down"); }

}  // namespace

absl::Status OpenCalls::AddStream(const void* id, const std::string& client, size_t limit,
                                  scheduler::FairSlots::Close close) {
  std::optional<scheduler::FairSlots::Close> displaced;
  {
    const MutexLock lock(mutex_);
    if (closing_) return ShuttingDown();
    displaced = streams_.Take(id, client, limit, std::move(close));
  }
  const absl::Status full =
      Error(Reason::kQueueFull, absl::StrCat("the server has its limit of ", limit, " streams open"));
  if (displaced && *displaced) (*displaced)(full);
  return displaced ? absl::OkStatus() : full;
}

void OpenCalls::RemoveStream(const void* id) {
  const MutexLock lock(mutex_);
  streams_.Return(id);
}

void OpenCalls::CloseStreams() {
  std::vector<scheduler::FairSlots::Close> closes;
  {
    const MutexLock lock(mutex_);
    closing_ = true;
    closes = streams_.TakeBackAll();
  }
  for (const auto& close : closes) close(ShuttingDown());
}

}  // namespace rxhash::server
