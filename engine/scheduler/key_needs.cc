#include "engine/scheduler/key_needs.h"

#include <cmath>

#include "absl/strings/str_cat.h"

namespace rxhash::scheduler {
namespace {

using keys::Form;

// A card's driver may come on top of the host's budget by this part of it. Beyond that it takes the place of caches,
// but never of pinned keys or of the two that are live at a key change.
constexpr int64_t kDriverAllowanceDivisor = 10;
constexpr int64_t kKeyChangeBytes = 2 * randomx::kCacheSize;

class Assigner {
 public:
  Assigner(const PlanInput& input, const KeyLimits& limits)
      : input_(input), limits_(limits), host_(input.devices.host()), card_seconds_(input.devices.size()) {
    for (const Demand& demand : input.demands) {
      queued_counts_[demand.is_bulk] += demand.queued_count;
      for (const Want& want : demand.wants) total_count_ += want.hash_count;
    }
  }

  void Assign(const RankedKey& entry, Needs& needs) {
    std::vector<DeviceWork>& work = needs.work.emplace_back(input_.devices.size());
    size_t key_count = 0;
    for (const auto& [demand, want] : entry.wants) key_count += want->hash_count;
    for (const auto& [demand, want] : entry.wants) {
      const absl::StatusOr<uint64_t> able = AbleDevices(*want);
      if (!able.ok()) {
        needs.failures.push_back({demand->line, want->key->id, want->route, able.status()});
        continue;
      }
      const std::vector<const Device*> cards = ChooseCards(*demand, *want, *able, key_count, work);
      for (const Device* card : cards) Add(*want, want->hash_count / cards.size(), *card, work);
      if ((*able & host_.bit()) == 0) continue;
      Add(*want, want->hash_count, host_, work);
      work[host_.index].only_helps &= !cards.empty();
    }
  }

 private:
  // A bit for each device that has the key for this want or can get it.
  absl::StatusOr<uint64_t> AbleDevices(const Want& want) const {
    uint64_t able = 0;
    absl::Status error;
    for (const Form form : input_.table.forms()) {
      const Device& device = input_.devices[form.device];
      if (!device.Takes(want.route) || !want.route.Allows(form.mode) || !device.Offers(form.mode)) continue;
      // The host builds no dataset just because it cannot have the cache alone.
      if (device.is_host && form.mode == Mode::kFast && !want.route.mode && !(*want.key)[form].ready()) continue;
      const absl::Status obstacle = limits_.Obstacle(*want.key, form);
      able |= obstacle.ok() ? device.bit() : 0;
      error.Update(obstacle);
    }
    if (able != 0) return able;
    return error.ok() ? input_.devices.CheckInService(want.route) : KeyError(error);
  }

  double HostRate(const Want& want) const {
    const bool has_dataset = (*want.key)[host_.form(Mode::kFast)].ready();
    return host_.Rate(*want.route.algorithm, want.route.mode.value_or(has_dataset ? Mode::kFast : Mode::kLight));
  }

  // Those that hold the key, and then those with the least work so far.
  std::vector<const Device*> ChooseCards(const Demand& demand, const Want& want, uint64_t able, size_t key_count,
                                         std::span<const DeviceWork> work) const {
    const auto holds = [&](const Device* card) {
      return work[card->index].any() || (*want.key)[card->form(Mode::kLight)].held() ||
             (*want.key)[card->form(Mode::kFast)].held();
    };
    const double host_seconds = (able & host_.bit()) != 0 ? queued_counts_[demand.is_bulk] / HostRate(want) : INFINITY;
    std::vector<const Device*> cards;
    for (const Device& card : input_.devices) {
      if (card.is_host || (able & card.bit()) == 0) continue;
      const double batch_seconds = card.speed(*want.route.algorithm, card.best_mode()).Seconds(1);
      if (host_seconds > batch_seconds || (demand.is_bulk && holds(&card))) cards.push_back(&card);
    }
    std::ranges::sort(cards, {}, [&](const Device* card) {
      return std::tuple(!holds(card), card_seconds_[card->index], card->index);
    });
    const size_t part = total_count_ == 0 ? 0 : (cards.size() * key_count + total_count_ - 1) / total_count_;
    cards.resize(std::min(cards.size(), std::max<size_t>({1, part, size_t(std::ranges::count_if(cards, holds))})));
    return cards;
  }

  void Add(const Want& want, size_t hash_count, const Device& device, std::vector<DeviceWork>& work) {
    DeviceWork& own = work[device.index];
    (!want.route.mode ? own.either : want.route.mode == Mode::kFast ? own.fast : own.light) = true;
    own.hash_count += hash_count;
    own.algorithm = want.route.algorithm;
    card_seconds_[device.index] += hash_count / device.Rate(*own.algorithm, device.best_mode());
  }

  const PlanInput& input_;
  const KeyLimits& limits_;
  const Device& host_;
  std::array<size_t, 2> queued_counts_{};  // Of lines that are not bulk, and of those that are.
  size_t total_count_ = 0;                 // In sight.
  std::vector<double> card_seconds_;       // Of the work that each has been given.
};

}  // namespace

KeyLimits::KeyLimits(const PlanInput& input) : input_(input), capacity_(input.devices), unpinned_(input.devices) {
  for (const auto& [id, key] : input.table.keys()) {
    for (const Form form : input.table.forms()) {
      if (key[form].pinned(input.now)) unpinned_.Add(form.device, input.table.RestingSize(form), -1);
    }
  }
  int64_t driver_bytes = 0;
  for (const Device& device : input.devices) {
    capacity_[device.index] = static_cast<int64_t>(input.table.budget(device.index));
    driver_bytes = std::max<int64_t>(driver_bytes, device.info.driver_bytes);
  }
  // A budget with room for a dataset is so large that the driver is all but within its allowance.
  const Device& host = input.devices.host();
  if (int64_t& budget = capacity_[host.index]; !host.Offers(Mode::kFast)) {
    const int64_t excess = std::max<int64_t>(0, driver_bytes - budget / kDriverAllowanceDivisor);
    budget = std::max(budget - excess, std::min(budget, kKeyChangeBytes - unpinned_[host.index]));
  }
  for (const Device& device : input.devices) unpinned_[device.index] += capacity_[device.index];
}

absl::Status KeyLimits::Obstacle(const keys::Key& key, Form form) const {
  const keys::KeyTable& table = input_.table;
  const Device& device = input_.devices[form.device];
  if (key[form].held()) return absl::OkStatus();
  if (key[form].phase == keys::Copy::Phase::kFailed) return key[form].error;

  const keys::Copy& light = key[device.form(Mode::kLight)];
  const bool needs_cache =
      form != table.host_cache() && (!device.builds_caches() || light.phase == keys::Copy::Phase::kFailed);
  keys::Size size = key[form].pinned(input_.now) ? keys::Size{} : table.LoadingSize(form);
  if (needs_cache && !key[table.host_cache()].pinned(input_.now)) size.host += randomx::kCacheSize;
  if (!unpinned_.Covers(form.device, size)) {
    absl::Status misfit = table.CheckFit(key.id, std::array{form}, input_.now);
    return misfit.ok() ? absl::ResourceExhaustedError("the GPU's driver leaves too little host memory") : misfit;
  }
  return needs_cache ? Obstacle(key, table.host_cache()) : absl::OkStatus();
}

Needs FindNeeds(const PlanInput& input, const KeyLimits& limits, std::span<const RankedKey> ranked) {
  Assigner assigner(input, limits);
  Needs needs;
  for (const RankedKey& entry : ranked) assigner.Assign(entry, needs);
  return needs;
}

absl::Status KeyError(const absl::Status& status) {
  return Error(absl::IsResourceExhausted(status) ? Reason::kKeyDoesNotFit : Reason::kOutOfMemory,
               absl::StrCat("could not prepare the key: ", status.message()));
}

}  // namespace rxhash::scheduler
