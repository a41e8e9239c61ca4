#include "client/cli/proof.h"

#include "client/cli/cells.h"
#include "engine/monero/block.h"
#include "engine/monero/difficulty.h"

namespace rxhash::cli {
namespace {

constexpr size_t kNonceBytes = 4;

// The 4 bytes that a nonce's text may stand for: stratum writes them in hex, and monerod as a decimal number.
std::vector<Reading> NonceReadings(std::string_view text, bool number_first) {
  std::vector<Reading> readings;
  if (const auto bytes = ReadHex("", text); bytes.ok() && bytes->size() == kNonceBytes) {
    readings.push_back({*bytes, "with the nonce as bytes in hex"});
  }
  if (const auto number = ReadWholeNumber(text); number && *number <= UINT32_MAX) {
    readings.push_back({std::string(AsText(BytesOf(*number).first(kNonceBytes))), "with the nonce as a number"});
  }
  if (number_first) std::ranges::reverse(readings);
  return readings;
}

// Reads the cells of a row, and keeps the first fault.
class ProofReader {
 public:
  ProofReader(const Row& row, const ProofDefaults& defaults) : row_(row), defaults_(defaults) {}

  absl::StatusOr<Proof> Read(AlgorithmBook& algorithms) && {
    if (HasValue(kAlgorithm)) proof_.algorithm = AlgorithmName(Text(kAlgorithm));
    Require(std::ranges::all_of(proof_.algorithm, absl::ascii_isprint), "the algorithm's name is not ASCII");
    algorithm_ = algorithms.Find(proof_.algorithm.empty() ? defaults_.algorithm : proof_.algorithm);
    if (Has(kKey)) proof_.key = Bytes(kKey, "key");
    proof_.readings = {{ReadInput(), "with the input as it is"}};
    if (HasValue(kNonce)) ApplyNonce();
    if (defaults_.verifies) {
      ReadGoal();
      ReadClaims();
    }
    CheckForEmptyInput();
    if (!status_.ok()) return status_;
    return std::move(proof_);
  }

 private:
  void Require(bool holds, const char* fault) {
    if (!holds) status_.Update(absl::InvalidArgumentError(fault));
  }

  template <typename T>
  T Keep(absl::StatusOr<T> value) {
    status_.Update(value.status());
    return std::move(value).value_or(T());
  }

  bool Has(Column column) const { return row_.cells[column].has_value(); }
  bool HasValue(Column column) const { return Has(column) && !Text(column).empty() && Text(column) != "-"; }
  const std::string& Text(Column column) const { return *row_.cells[column]; }
  std::string Bytes(Column column, std::string_view name) { return Keep(ReadHex(name, Text(column))); }
  std::string Difficulty(Column column) { return HasValue(column) ? Keep(ReadDifficulty(Text(column))) : ""; }

  std::string ReadInput() {
    if (Has(kBlob)) {
      std::string blob = Bytes(kBlob, "blob");
      const auto block = monero::ParseBlock(AsBytes(blob));
      // No hashing blob is that long, so it is a block that the server will say more about.
      constexpr size_t kLongestStratumBlob = 408;
      proof_.is_block = defaults_.verifies &&
                        (block.ok() || (blob.size() > kLongestStratumBlob && algorithm_.default_nonce_offset() >= 0));
      return block.ok() && !proof_.is_block ? std::string(AsText(block->hashing_blob)) : blob;
    }
    const bool has_input = HasValue(kInput) || (Has(kInput) && !Has(kBlock));
    Require(has_input || HasValue(kBlock), "the row has neither an input nor a block");
    std::string blob = HasValue(kBlock) ? Bytes(kBlock, "block") : "";
    std::string input = has_input ? Bytes(kInput, "input") : "";
    if (has_input && HasValue(kBlock)) {
      const auto block = monero::ParseBlock(AsBytes(blob));
      proof_.block_differs = !block.ok() || AsText(block->hashing_blob) != input;
    }
    proof_.is_block = HasValue(kBlock) && !proof_.block_differs;
    return proof_.is_block ? blob : input;
  }

  // Stratum's blob is a job's, and the miner's nonce goes into it. An input or a block usually holds its nonce already,
  // unless it is a template, which has zeros there.
  void ApplyNonce() {
    const std::string input = proof_.readings.front().bytes;
    int64_t offset = algorithm_.default_nonce_offset();
    if (proof_.is_block) {
      const auto block = monero::ParseBlock(AsBytes(input));
      if (!block.ok()) return;
      offset = static_cast<int64_t>(block->nonce_offset);
    }
    const bool is_job = Has(kBlob) && !proof_.is_block;
    const std::vector<Reading> nonces = NonceReadings(Text(kNonce), proof_.is_block);
    const bool has_place = offset >= 0 && offset + kNonceBytes <= input.size();
    const std::string held = has_place ? input.substr(offset, kNonceBytes) : "";
    for (const Reading& nonce : nonces) {
      if (nonce.bytes == held ||
          (!is_job && nonce.bytes != std::string(kNonceBytes, '\0') && input.find(nonce.bytes) != std::string::npos))
        return;
    }
    if (nonces.empty() || !has_place) {
      const char* fault = nonces.empty() ? "the nonce is neither 8 hex digits nor a number below 2^32"
                                         : "the input has no known place for the nonce";
      Require(!is_job, fault);
      proof_.notices.push_back(absl::StrCat(fault, ", so the input is taken as it is"));
      return;
    }

    std::vector<Reading> readings;
    for (const Reading& nonce : nonces) {
      std::string bytes = std::string(input).replace(offset, kNonceBytes, nonce.bytes);
      if (readings.empty() || readings.front().bytes != bytes)
        readings.push_back({std::move(bytes), nonce.description});
    }
    const bool is_template = held == std::string(kNonceBytes, '\0');
    if (!is_job && !is_template) proof_.notices.emplace_back("the input holds another nonce than the row's");
    if (!is_job) readings.insert(is_template ? readings.end() : readings.begin(), proof_.readings.front());
    proof_.readings = std::move(readings);
  }

  void ReadGoal() {
    proof_.block_difficulty = Difficulty(kBlockDifficulty);
    if (HasValue(kDifficultyTop) && ReadWholeNumber(Text(kDifficultyTop)) != 0) {
      const auto low = HasValue(kDifficulty) ? ReadWholeNumber(Text(kDifficulty)) : std::nullopt;
      const auto top = ReadWholeNumber(Text(kDifficultyTop));
      Require(low && top, "difficulty and difficulty_top64 must both be whole numbers below 2^64");
      proof_.goal.difficulty = monero::FormatDifficulty({{low.value_or(0), top.value_or(0)}});
    } else if (HasValue(kDifficulty)) {
      proof_.goal.difficulty = Difficulty(kDifficulty);
    } else if (HasValue(kTarget) || defaults_.target) {
      proof_.goal = Keep(ReadTarget(HasValue(kTarget) ? Text(kTarget) : *defaults_.target, algorithm_.name()));
    } else {
      Require(defaults_.has_difficulty,
              Has(kTarget) && !Has(kDifficulty) ? "target is missing" : "difficulty is missing");
    }
    if (const std::string& target = proof_.goal.target; !target.empty() && target.front() != 0 && target.back() == 0) {
      proof_.notices.emplace_back(
          "the target is read with its most significant byte first, and so asks for almost no work");
    }
  }

  void ReadClaims() {
    if (HasValue(kClaimedHash)) proof_.claimed_hashes.push_back(Bytes(kClaimedHash, "claimed_hash"));
    const bool by_commitment = algorithm_.proves_by_commitment();
    for (const auto& [column, text] : row_.possible_claims) {
      if (text.empty() || text == "-") continue;
      const char* name = column == kPowHash ? "pow_hash" : column == kResult ? "result" : "commitment";
      const auto claim = ReadHex(name, text);
      if (column == kCommitment && !by_commitment) {
        proof_.notices.emplace_back("commitment is not checked, since the algorithm does not prove by it");
      } else if (claim.ok() && claim->size() == sizeof(Hash256)) {
        (by_commitment ? proof_.claimed_proofs : proof_.claimed_hashes).push_back(*claim);
      } else if (std::ranges::count_if(text, absl::ascii_isxdigit) >= std::ssize(Hash256())) {
        status_.Update(absl::InvalidArgumentError(absl::StrCat(name, " looks like a hash, but is not 64 hex digits")));
      } else {
        proof_.notices.push_back(absl::StrCat(name, " is not a hash, so it is not checked"));  // Such as "accepted".
      }
    }
  }

  // A total or a subheading has an empty input, and so does a test vector.
  void CheckForEmptyInput() {
    if (row_.line_number == 0 || !proof_.readings.front().bytes.empty()) return;
    const bool has_key = proof_.key && !proof_.key->empty();
    Require(!defaults_.verifies || has_key || proof_.has_claim(),
            "the row has no input; it may be a total or a heading");
    proof_.notices.emplace_back(proof_.key == "" ? "the row is read as the empty key and input"
                                                 : "the row is read as the empty input");
  }

  const Row& row_;
  const ProofDefaults& defaults_;
  v1::Algorithm algorithm_;
  Proof proof_;
  absl::Status status_;
};

}  // namespace

v1::Algorithm AlgorithmBook::Find(const std::string& name) {
  const randomx::Algorithm* built_in = randomx::FindAlgorithm(name);
  if (built_in == nullptr && !name.empty()) {
    if (!servers_own_) {
      servers_own_.emplace();
      const v1::GetServerInfoResponse info = ask_server_().value_or(v1::GetServerInfoResponse());
      for (const v1::Algorithm& algorithm : info.algorithms()) (*servers_own_)[algorithm.name()] = algorithm;
    }
    if (const auto found = servers_own_->find(name); found != servers_own_->end()) return found->second;
  }
  const randomx::Algorithm& known = built_in != nullptr ? *built_in : randomx::Algorithms().front();
  v1::Algorithm algorithm;
  algorithm.set_name(std::string(known.name));
  algorithm.set_proves_by_commitment(known.proves_by_commitment);
  algorithm.set_default_nonce_offset(known.nonce_offset ? static_cast<int32_t>(*known.nonce_offset) : -1);
  return algorithm;
}

std::string AlgorithmName(std::string_view name) {
  const randomx::Algorithm* known = randomx::FindAlgorithm(name);
  return known != nullptr ? std::string(known->name) : absl::AsciiStrToLower({name.data(), name.size()});
}

absl::StatusOr<Goal> ReadTarget(std::string_view text, const std::string& algorithm) {
  auto bytes = ReadHex("target", text);
  if (!bytes.ok()) return bytes.status();
  if (bytes->size() == sizeof(Hash256)) return Goal{.target = *bytes};
  if (bytes->size() != sizeof(uint32_t) && bytes->size() != sizeof(uint64_t)) {
    return absl::InvalidArgumentError(absl::StrCat("target has ", 2 * bytes->size(), " hex digits, not 8, 16 or 64"));
  }
  // YadaCoin's pools write a 64-bit number, where the others write its bytes from the least significant.
  const bool is_number = algorithm == "rx/yada";
  if (is_number) std::ranges::reverse(*bytes);
  const uint64_t largest = is_number || bytes->size() == sizeof(uint64_t) ? UINT64_MAX : UINT32_MAX;
  bytes->resize(sizeof(uint64_t));
  const auto target = LoadBytes<uint64_t>(bytes->data());
  if (target == 0) return absl::InvalidArgumentError("target is zero");
  return Goal{.difficulty = std::to_string(largest / target)};
}

absl::StatusOr<Proof> ReadProof(const Row& row, const ProofDefaults& defaults, AlgorithmBook& algorithms) {
  if (!row.fault.ok()) return row.fault;
  return ProofReader(row, defaults).Read(algorithms);
}

}  // namespace rxhash::cli
