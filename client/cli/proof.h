// What a row asks to have hashed or verified, in the ways that pools and nodes write it.
#pragma once

#include <map>

#include "client/cli/columns.h"
#include "rxhash/client.h"

namespace rxhash::cli {

// What the client must know of an algorithm to read a row. A server may have more than are built in.
class AlgorithmBook {
 public:
  explicit AlgorithmBook(std::function<absl::StatusOr<v1::GetServerInfoResponse>()> ask_server)
      : ask_server_(std::move(ask_server)) {}

  // The empty name is rx/0. An unknown one is left for the server to refuse.
  v1::Algorithm Find(const std::string& name);

 private:
  const std::function<absl::StatusOr<v1::GetServerInfoResponse>()> ask_server_;
  std::optional<std::map<std::string, v1::Algorithm>> servers_own_;
};

// Our own name for an algorithm that has several.
std::string AlgorithmName(std::string_view name);

// A difficulty in decimal, or the 32 bytes of the API's target.
struct Goal {
  std::string difficulty;
  std::string target;
};

// Stratum's target of 4 or 8 bytes, or a whole one of 32.
absl::StatusOr<Goal> ReadTarget(std::string_view text, const std::string& algorithm);

// One way to understand a row's input and nonce.
struct Reading {
  std::string bytes;
  std::string description;  // Such as "with the nonce as a number".
};

struct Proof {
  std::string algorithm;  // Empty leaves it to the request.
  std::optional<std::string> key;
  bool is_block = false;          // Whether the readings are whole blocks.
  std::vector<Reading> readings;  // The likeliest first. Nearly always just one.
  Goal goal;
  std::string block_difficulty;
  std::vector<std::string> claimed_hashes;
  std::vector<std::string> claimed_proofs;  // Each is the hash or its commitment; stratum has them trade places.
  bool block_differs = false;               // The row has an input, and also a block that does not give it.
  std::vector<std::string> notices;         // For the user, whatever the verdict.

  bool has_claim() const { return !claimed_hashes.empty() || !claimed_proofs.empty(); }
};

// What applies to rows that do not say.
struct ProofDefaults {
  bool verifies = false;
  std::string algorithm;
  bool has_difficulty = false;
  std::optional<std::string> target;  // As typed, since its meaning depends on each row's algorithm.
};

absl::StatusOr<Proof> ReadProof(const Row& row, const ProofDefaults& defaults, AlgorithmBook& algorithms);

}  // namespace rxhash::cli
