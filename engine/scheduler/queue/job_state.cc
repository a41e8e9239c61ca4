#include "engine/scheduler/queue/job_state.h"

namespace rxhash::scheduler {
namespace {

// Estimates of what the queue keeps beside the bytes themselves.
constexpr size_t kBytesPerJob = 1024;
constexpr size_t kBytesPerKey = 768;
constexpr size_t kBytesPerItem = sizeof(Item) + sizeof(ItemResult) + 2 * sizeof(uint32_t);

// Whether the item claims a hash whose commitment misses the difficulty. Such a proof is invalid whether or not the
// claim is true, so RandomX need not run.
bool FailsOnCommitment(const Item& item) {
  return item.algorithm->proves_by_commitment && item.claimed_hash &&
         !item.target.IsMetBy(randomx::ProofValue(*item.algorithm, item.input, *item.claimed_hash));
}

}  // namespace

Job::Job(Kind job_kind, JobOptions job_options, std::span<const Item> from)
    : kind(job_kind),
      options(std::move(job_options)),
      priority(PriorityOf(from.size(), options.priority)),
      item_count(from.size()),
      bytes(kBytesPerJob),
      queue_name(std::string(Name(priority)) + " " + options.client) {
  for (const Item* last = nullptr; const Item& item : from) {
    const bool is_new_key =
        last == nullptr || item.algorithm != last->algorithm || AsText(item.key) != AsText(last->key);
    bytes += kBytesPerItem + item.input.size() + (is_new_key ? kBytesPerKey + 3 * item.key.size() : 0);
    last = &item;
  }
}

void Job::CopyItems(std::span<const Item> from) {
  items.assign(from.begin(), from.end());
  key_of.resize(item_count);
  results.resize(item_count);
  is_open.resize(item_count);
  size_t input_bytes = 0;
  for (const Item& item : from) input_bytes += item.input.size();
  inputs.reserve(input_bytes);
  std::map<std::pair<const randomx::Algorithm*, std::string_view>, uint32_t> key_indices;
  for (size_t i = 0; i < items.size(); ++i) {
    Item& item = items[i];
    key_of[i] = key_indices.try_emplace({item.algorithm, AsText(item.key)}, keys_used.size()).first->second;
    if (key_of[i] == keys_used.size()) keys_used.push_back({{*item.algorithm, item.key}, item.algorithm});
    inputs.insert(inputs.end(), item.input.begin(), item.input.end());
    item.input = std::span(inputs).last(item.input.size());
    item.key = {};
    is_open[i] = !FailsOnCommitment(item);
    if (!is_open[i]) results[i].verdict = Verdict::kLowDifficulty;
  }
  open_count = std::count(is_open.begin(), is_open.end(), true);
}

}  // namespace rxhash::scheduler
