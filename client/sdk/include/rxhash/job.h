// Any number of items, streamed through the servers in bounded memory.
#pragma once

#include "rxhash/client.h"

namespace rxhash::client {

// Gathers items into requests, keeps enough of them outstanding to fill every device, and repeats what a server refused
// or lost. Callbacks run in the order in which they were added, one at a time, on the job's threads. Each runs exactly
// once, unless the job fails or is cancelled first; then none after that point runs.
//
// One thread adds and finishes. Any thread, and a callback, may cancel.
template <typename Request, typename Item, typename Result>
class Job {
 public:
  // `defaults` has no items; its algorithm, key, routing and the rest apply to all. Fails if no server answers.
  static absl::StatusOr<std::unique_ptr<Job>> Start(const Client& client, Request defaults, const Pacing& pacing = {});

  // Cancels what is unfinished, and waits for a running callback.
  virtual ~Job() = default;

  // Blocks while the servers have enough to do. False once the job has failed or was cancelled; Finish says why.
  virtual bool Add(Item item, std::function<void(const Result&)> on_result) = 0;

  // Adds a callback that has no item, such as the report of a row that could not be read.
  virtual bool Then(std::function<void()> callback) = 0;

  // Waits for every callback. Fails if a call failed for good, and with Cancelled after Cancel. An error of a single
  // item is in its result, and does not fail the job.
  virtual absl::Status Finish() = 0;

  virtual void Cancel() = 0;
};

using HashJob = Job<v1::HashRequest, v1::HashItem, v1::HashResult>;
using VerifyJob = Job<v1::VerifyRequest, v1::VerifyItem, v1::VerifyResult>;

}  // namespace rxhash::client
