// The package's items as the C library's, and its results as JavaScript objects. native.js has their shapes.
#pragma once

#include <rxhash.h>

#include <deque>
#include <vector>

#include "client/node/addon/values.h"

namespace rxhash::node {

// A copy of an array of items, which another thread may read.
class Items {
 public:
  explicit Items(const Value& array) {
    for (uint32_t i = 0, count = array.Length(); i < count; ++i) items_.push_back(Read(array.At(i)));
  }
  Items(const Items&) = delete;
  Items& operator=(const Items&) = delete;

  const std::vector<rxhash_item>& items() const { return items_; }

 private:
  rxhash_item Read(const Value& given) {
    const std::string& algorithm = Keep(given["algorithm"].AsText());
    const std::string& key = Keep(given["key"].AsBytes());
    const std::string& data = Keep(given["data"].AsBytes());
    rxhash_item item = {.size = sizeof item,
                        .algorithm = algorithm.empty() ? nullptr : algorithm.c_str(),
                        .key = key.data(),
                        .key_size = key.size()};
    const bool is_block = given["isBlock"].AsBoolean();
    (is_block ? item.block : item.input) = data.data();
    (is_block ? item.block_size : item.input_size) = data.size();
    ReadBound(given["bound"], item.difficulty, item.target);
    ReadBound(given["blockBound"], item.block_difficulty, item.block_target);
    item.claimed_hash = KeepHash(given["claimedHash"]);
    return item;
  }

  void ReadBound(const Value& bound, rxhash_difficulty& difficulty, const uint8_t*& target) {
    if (bound.Type() == napi_bigint) {
      std::tie(difficulty.low, difficulty.high) = bound.AsWords();
    } else {
      target = KeepHash(bound);
    }
  }

  const uint8_t* KeepHash(const Value& given) {
    if (!given.IsGiven()) return nullptr;
    const std::string& bytes = Keep(given.AsBytes());
    if (bytes.size() != 32) throw std::runtime_error("a hash or a target is not 32 bytes long");
    return reinterpret_cast<const uint8_t*>(bytes.data());
  }

  const std::string& Keep(std::string bytes) { return storage_.emplace_back(std::move(bytes)); }

  std::deque<std::string> storage_;  // What the items point to. A deque never moves its elements.
  std::vector<rxhash_item> items_;
};

inline Value HashOf(napi_env env, const rxhash_result& result) {
  return result.has_hash != 0 ? Value::Buffer(env, result.hash) : Value::Null(env);
}

inline Value ReachedDifficultyOf(napi_env env, const rxhash_result& result) {
  const rxhash_difficulty& reached = result.reached_difficulty;
  return result.has_hash != 0 ? Value::BigInt(env, reached.low, reached.high) : Value::Null(env);
}

inline Value VerdictOf(napi_env env, const rxhash_item& item, const rxhash_result& result) {
  const Value null = Value::Null(env);
  if (result.verdict == RXHASH_VERDICT_NONE) return null;
  const bool is_valid = result.verdict == RXHASH_VERDICT_VALID;
  const char* otherwise = result.verdict == RXHASH_VERDICT_LOW_DIFFICULTY ? "low_difficulty" : "hash_mismatch";
  const bool is_block = item.block != nullptr;
  return Value::Object(env, {{"valid", Value::Boolean(env, is_valid)},
                             {"verdict", Value::Text(env, is_valid ? "valid" : otherwise)},
                             {"hash", HashOf(env, result)},
                             {"commitment", result.has_hash != 0 ? Value::Buffer(env, result.commitment) : null},
                             {"reachedDifficulty", ReachedDifficultyOf(env, result)},
                             {"meetsBlockDifficulty", Value::Boolean(env, result.meets_block_difficulty != 0)},
                             {"blockId", is_block ? Value::Buffer(env, result.block_id) : null},
                             {"height", is_block ? Value::Number(env, result.block_height) : null}});
}

inline Value MatchOf(napi_env env, const rxhash_result& result) {
  return Value::Object(env, {{"nonce", Value::Number(env, result.nonce)},
                             {"hash", HashOf(env, result)},
                             {"reachedDifficulty", ReachedDifficultyOf(env, result)}});
}

}  // namespace rxhash::node
