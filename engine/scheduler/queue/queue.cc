#include "engine/scheduler/queue/queue.h"

namespace rxhash::scheduler {
namespace {

std::pair<Age, Purpose> PlaceOf(const KeyQueue& key_queue) {
  return {key_queue.waiting_items.begin()->first, key_queue.route.purpose};
}

}  // namespace

void Queue::Push(Job& job, uint32_t key_index, const Route& route, std::span<const uint32_t> items, Time now) {
  const auto [named, is_new] = by_name_.try_emplace(job.queue_name);
  if (is_new) named->second = clients_.insert(clients_.end(), {job.queue_name, job.priority});
  ClientQueue& client = *named->second;
  const keys::KeyId& key = job.keys_used[key_index].key;
  KeyQueue& key_queue = client.key_queues.try_emplace({key, route}, &client, key, route, now).first->second;
  if (!key_queue.waiting_items.empty()) client.by_age.erase(PlaceOf(key_queue));
  const Age age = {job.id, key_index};
  WaitingItems& waiting = key_queue.waiting_items.try_emplace(age, &job, &key_queue, age).first->second;
  waiting.items.insert(waiting.items.end(), items.begin(), items.end());
  job.waiting_items.insert(&waiting);
  client.by_age.emplace(PlaceOf(key_queue), &key_queue);
  for (size_t* size : {&key_queue.size, &client.size, &sizes_[Index(client.priority)]}) *size += items.size();
}

std::vector<uint32_t> Queue::Take(WaitingItems& waiting, size_t count) {
  KeyQueue& key_queue = *waiting.key_queue;
  ClientQueue& client = *key_queue.owner;
  const std::span<const uint32_t> next = std::span(waiting.items).subspan(waiting.next, count);
  std::vector<uint32_t> items(next.begin(), next.end());
  waiting.next += count;
  for (size_t* size : {&key_queue.size, &client.size, &sizes_[Index(client.priority)]}) *size -= count;
  if (waiting.size() > 0) return items;

  client.by_age.erase(PlaceOf(key_queue));
  waiting.job->waiting_items.erase(&waiting);
  key_queue.waiting_items.erase(Age(waiting.age));
  if (key_queue.waiting_items.empty()) {
    client.key_queues.erase({key_queue.key, key_queue.route});
  } else {
    client.by_age.emplace(PlaceOf(key_queue), &key_queue);
  }
  if (client.key_queues.empty()) clients_.erase(by_name_.extract(client.name).mapped());
  return items;
}

absl::Status Queue::CheckInvariants() const {
  std::array<size_t, kPriorities.size()> sizes{};
  RXHASH_INVARIANT(clients_.size() == by_name_.size());
  for (const ClientQueue& client : clients_) {
    RXHASH_INVARIANT(client.size > 0 && client.by_age.size() == client.key_queues.size());
    size_t client_size = 0;
    for (const KeyQueue& key_queue : std::views::values(client.key_queues)) {
      size_t key_size = 0;
      for (const WaitingItems& waiting : std::views::values(key_queue.waiting_items)) {
        RXHASH_INVARIANT(waiting.size() > 0 && !waiting.job->ended);
        key_size += waiting.size();
      }
      RXHASH_INVARIANT(key_size > 0 && key_queue.size == key_size && client.by_age.contains(PlaceOf(key_queue)));
      client_size += key_size;
    }
    RXHASH_INVARIANT(client.size == client_size);
    sizes[Index(client.priority)] += client_size;
  }
  RXHASH_INVARIANT(sizes == sizes_);
  return absl::OkStatus();
}

}  // namespace rxhash::scheduler
