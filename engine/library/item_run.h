// rxhash_hash and rxhash_verify, which take any number of items.
#pragma once

#include "engine/library/call.h"

namespace rxhash::library {

rxhash_code AnswerItems(service::Asked asked, rxhash_engine* engine, const rxhash_call* options,
                        const rxhash_item* items, size_t count, rxhash_result* results, rxhash_error* error);

}  // namespace rxhash::library
