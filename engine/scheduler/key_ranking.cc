#include "engine/scheduler/key_ranking.h"

#include <unordered_map>

namespace rxhash::scheduler {

std::vector<RankedKey> RankKeys(const keys::KeyTable& table, std::span<const Demand> demands, Time now) {
  std::unordered_map<std::string_view, Time> last_builds;  // By line.
  std::vector<const keys::Key*> idle;
  for (const auto& [id, key] : table.keys()) {
    last_builds[key.line] = std::max(last_builds[key.line], key.last_build);
    if (key.IsLive(now) && !key.has_work && std::ranges::any_of(key.copies, &keys::Copy::held)) idle.push_back(&key);
  }

  std::vector<RankedKey> ranked;
  std::unordered_map<const keys::Key*, size_t> indices;
  std::unordered_map<std::string_view, size_t> key_counts;  // By line.
  for (const Demand& demand : demands) {
    std::unordered_map<const keys::Key*, size_t> places;
    for (const Want& want : demand.wants) places.emplace(want.key, places.size());
    key_counts[demand.line] = places.size();
    for (const Want& want : demand.wants) {
      const auto [index, is_new] = indices.try_emplace(want.key, ranked.size());
      RankedKey& entry =
          is_new ? ranked.emplace_back(RankedKey{.key = want.key, .is_one_of_many = true}) : ranked[index->second];
      entry.wants.emplace_back(&demand, &want);
      entry.is_one_of_many &= demand.is_bulk && places.size() > 1;
      // A line's wait starts again with each build that it gets, but the key that is built keeps its claim for a turn.
      const Time since =
          now < want.key->turn_end ? want.key->waiting_since : std::max(want.waiting_since, last_builds[demand.line]);
      if (std::pair(places[want.key], since) >= std::pair(entry.place, entry.waiting_since)) continue;
      entry.demand = &demand;
      entry.place = places[want.key];
      entry.waiting_since = since;
    }
  }
  // Idle live keys stand behind the keys with work in the line that used them last.
  std::ranges::stable_sort(idle, std::greater(), &keys::Key::last_used);
  for (const keys::Key* key : idle) {
    ranked.push_back({.key = key,
                      .place = key_counts[key->line]++,
                      .waiting_since = now < key->turn_end ? key->waiting_since : kNever});
  }

  std::ranges::stable_sort(ranked, {}, [now](const RankedKey& entry) {
    return std::tuple(entry.place, !entry.key->IsLive(now), entry.waiting_since);
  });
  const auto first = std::ranges::min_element(
      ranked, {}, [](const RankedKey& entry) { return std::pair(entry.place, entry.waiting_since); });
  if (first != ranked.end()) std::rotate(ranked.begin(), first, first + 1);
  return ranked;
}

}  // namespace rxhash::scheduler
