// A request, repeated until it has its answer.
#pragma once

#include <utility>

#include "client/sdk/connection.h"

namespace rxhash::client {

template <typename Request>
auto Exchange(Connection& connection, const Request& request, CallGroup& group) {
  CallGroup::Backoff backoff(group);
  while (true) {
    auto response = connection.Call(request, group);
    if (response.ok() || !connection.WorthRetrying(response.status()) || !backoff.Pause()) return response;
  }
}

// For Hash and Verify: also sends again the items whose errors are retryable, and only those. The response has one
// result for each item.
template <typename Request>
auto ExchangeItems(Connection& connection, const Request& request, CallGroup& group) {
  auto response = Exchange(connection, request, group);
  if (!response.ok()) return response;
  CallGroup::Backoff backoff(group);
  for (size_t open_count = request.items_size();;) {
    std::vector<int> failed;
    for (int i = 0; i < request.items_size(); ++i) {
      if (response->results(i).error().retryable()) failed.push_back(i);
    }
    if (std::exchange(open_count, failed.size()) > failed.size()) group.NoteProgress();
    if (failed.empty() || !backoff.Pause()) return response;

    Request rest = request;
    rest.clear_items();
    for (const int i : failed) *rest.add_items() = request.items(i);
    auto again = Exchange(connection, rest, group);
    if (!again.ok()) return response;
    for (size_t i = 0; i < failed.size(); ++i) response->mutable_results(failed[i])->Swap(again->mutable_results(i));
  }
}

}  // namespace rxhash::client
