// Keeps addresses for caches in a process whose address space is limited, as by `ulimit -v`.
//
// glibc's malloc takes 64 MiB of addresses for each thread that calls it, if they are free at that moment, and never
// gives them back. So the engine's threads would take the room of any cache that is not there yet, or has just been
// freed. rxhashd tells malloc not to, but a library may not change its program's malloc.
#pragma once

#include "engine/keys/key.h"

namespace rxhash::library {

// A builder that owns the addresses of the caches that fit in `budget_bytes`, and uses them again for later keys. They
// take no memory between keys. If a dataset fits, it owns two caches' addresses and leaves the rest to datasets. Fails
// with ResourceExhausted if not even one cache has room.
absl::StatusOr<keys::CacheBuilder> ReserveCacheRoom(size_t budget_bytes);

}  // namespace rxhash::library
