#include "engine/library/cache_room.h"

#include <memory>
#include <vector>

#include "engine/cpu/backend.h"
#include "engine/system/mutex.h"
#include "engine/system/status.h"

namespace rxhash::library {
namespace {

// Thread-safe. The builder and the caches that lie in it share it.
class CacheRoom : public std::enable_shared_from_this<CacheRoom> {
 public:
  explicit CacheRoom(std::vector<cpu::Mapping> places) : free_places_(std::move(places)) {}

  absl::StatusOr<std::shared_ptr<const randomx::Cache>> Build(const randomx::CacheParams& params, ByteSpan key) {
    const auto place = std::make_shared<Loan>(shared_from_this());
    if (place->pages == nullptr) return cpu::BuildCache(params, key);
    return cpu::BuildCacheIn({place, reinterpret_cast<crypto::Argon2Block*>(place->pages.get())}, params, key);
  }

 private:
  // Holds a place for as long as it lives, if one was free.
  struct Loan {
    explicit Loan(std::shared_ptr<CacheRoom> lender) : room(std::move(lender)), pages(room->Take()) {}
    Loan(const Loan&) = delete;
    Loan& operator=(const Loan&) = delete;
    ~Loan() {
      if (pages != nullptr) room->GiveBack(std::move(pages));
    }

    const std::shared_ptr<CacheRoom> room;
    cpu::Mapping pages;
  };

  cpu::Mapping Take() {
    const MutexLock lock(mutex_);
    if (free_places_.empty()) return nullptr;
    cpu::Mapping pages = std::move(free_places_.back());
    free_places_.pop_back();
    return pages;
  }

  // Allocates nothing, since the vector has held every place before.
  void GiveBack(cpu::Mapping pages) {
    cpu::ReleasePages(pages, 0);
    const MutexLock lock(mutex_);
    free_places_.push_back(std::move(pages));
  }

  Mutex mutex_;
  std::vector<cpu::Mapping> free_places_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

absl::StatusOr<keys::CacheBuilder> ReserveCacheRoom(size_t budget_bytes) {
  const size_t count = budget_bytes > randomx::kDatasetSize ? 2 : budget_bytes / randomx::kCacheSize;
  std::vector<cpu::Mapping> places;
  RXHASH_ASSIGN_OR_RETURN(places.emplace_back(), cpu::AllocateCache());
  while (places.size() < count) {
    absl::StatusOr<cpu::Mapping> place = cpu::AllocateCache();
    if (!place.ok()) break;  // The program has used more than its half of the limit.
    places.push_back(*std::move(place));
  }
  return [room = std::make_shared<CacheRoom>(std::move(places))](const randomx::CacheParams& params, ByteSpan key) {
    return room->Build(params, key);
  };
}

}  // namespace rxhash::library
