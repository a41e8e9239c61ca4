// What a row asks to have hashed or verified, in the ways that pools and nodes write it.
#pragma once

#include <functional>
#include <map>

#include "client/tables/goal.h"
#include "client/tables/nonce.h"
#include "rxhash/v1/rxhash.pb.h"

namespace rxhash::tables {

// What the client must know of an algorithm to read a row. A server may have more than are built in.
class AlgorithmBook {
 public:
  explicit AlgorithmBook(std::function<absl::StatusOr<v1::GetServerInfoResponse>()> ask_server)
      : ask_server_(std::move(ask_server)) {}

  // The empty name is rx/0. An unknown one is left for the server to refuse. Fails if the server cannot be asked.
  absl::StatusOr<v1::Algorithm> Find(const std::string& name);

 private:
  const std::function<absl::StatusOr<v1::GetServerInfoResponse>()> ask_server_;
  std::optional<std::map<std::string, v1::Algorithm>> servers_own_;
};

// Our own name for an algorithm that has several.
std::string AlgorithmName(std::string_view name);

// Every input with every goal is a reading of the row. Nearly always there is just one.
struct Proof {
  std::string algorithm;  // Empty leaves it to the request.
  std::optional<std::string> key;
  bool is_block = false;  // Whether the inputs are whole blocks.
  std::vector<InputReading> inputs;
  bool block_differs = false;      // The row has an input, and also a block that does not give it.
  std::string doubt;               // If not empty, why no input counts unless a claim is true of it.
  std::vector<Goal> goals = {{}};  // An empty one leaves it to the request.
  std::string block_difficulty;
  std::vector<std::string> claimed_hashes;
  std::vector<std::string> claimed_proofs;       // Each is the hash or its commitment; stratum has them trade places.
  std::vector<std::string> claimed_commitments;  // Under an algorithm that does not prove by commitment.
  std::vector<Lookalike> lookalike_claims;       // Each text is 32 bytes, not hex.
  std::vector<std::string> notices;              // For the user, whatever the verdict.

  bool has_claim() const { return !claimed_hashes.empty() || !claimed_proofs.empty(); }
};

// What applies to rows that do not say.
struct ProofDefaults {
  bool verifies = false;
  std::string algorithm;
  bool has_difficulty = false;
  std::optional<std::string> target;  // As typed, since its meaning depends on each row's algorithm and input.
  std::optional<size_t> nonce_offset;
  KnownForms forms;
};

absl::StatusOr<Proof> ReadProof(const Row& row, const ProofDefaults& defaults, AlgorithmBook& algorithms);

}  // namespace rxhash::tables
