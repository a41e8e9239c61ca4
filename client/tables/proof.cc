#include "client/tables/proof.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "client/tables/cells.h"
#include "engine/monero/block.h"
#include "engine/system/status.h"

namespace rxhash::tables {
namespace {

absl::Status Require(bool holds, const char* fault) {
  return holds ? absl::OkStatus() : absl::InvalidArgumentError(fault);
}

// Pools use `result` and `nonce` for words too, such as "accepted" or "n/a". A damaged value is not such a word.
bool IsWord(const std::string& text) {
  return std::ranges::none_of(text, absl::ascii_isdigit) && !std::ranges::all_of(text, absl::ascii_isxdigit) &&
         absl::ascii_isalpha(text.front());
}

// Whether a `result` that is no hash may be what is left of one. A status, such as "1" or "error 23", is not.
bool LooksLikeAHash(const std::string& text) {
  const auto digit_count = std::ranges::count_if(text, absl::ascii_isxdigit);
  const bool is_mostly_hex = digit_count >= 8 && digit_count + 3 >= std::ssize(text);
  return is_mostly_hex || digit_count >= 32 || absl::StrContains(text, "E+") || text == "[...]";
}

// Reads the cells of one row.
class ProofReader {
 public:
  ProofReader(const Row& row, const ProofDefaults& defaults) : row_(row), defaults_(defaults), forms_(defaults.forms) {
    if (!row.is_submit) return;
    forms_.stated.try_emplace(kNonce, Form::kHex);
    if (row.Has(kTarget) && row.Text(kTarget).size() <= 2 * sizeof(uint64_t))
      forms_.stated.try_emplace(kTarget, Form::kStratum);
  }

  absl::StatusOr<Proof> Read(AlgorithmBook& algorithms) && {
    RXHASH_RETURN_IF_ERROR(ReadAlgorithm(algorithms));
    if (row_.Has(kKey)) {
      RXHASH_ASSIGN_OR_RETURN(proof_.key, Bytes(kKey, "key"));
    }
    RXHASH_ASSIGN_OR_RETURN(std::string input, row_.Has(kBlob) ? ReadBlob() : ReadInputOrBlock());
    RXHASH_ASSIGN_OR_RETURN(const NonceSite site, SiteIn(std::move(input)));
    RXHASH_RETURN_IF_ERROR(ReadClaims());
    RXHASH_RETURN_IF_ERROR(ReadNonce(site));
    RXHASH_RETURN_IF_ERROR(CheckLookalikes(site));
    if (defaults_.verifies) RXHASH_RETURN_IF_ERROR(ReadWork(site));
    RXHASH_RETURN_IF_ERROR(CheckForEmptyValues());
    if (!proof_.doubt.empty() && !proof_.has_claim()) return absl::InvalidArgumentError(proof_.doubt);
    return std::move(proof_);
  }

 private:
  absl::StatusOr<std::string> Bytes(Column column, const char* name) const {
    const std::optional<Cell::Type> type = row_.cells[column]->type;
    if (type != Cell::Type::kNull && type != Cell::Type::kNumber) return ReadHex(name, row_.Text(column));
    return absl::InvalidArgumentError(
        absl::StrCat(name, " is ", type == Cell::Type::kNull ? "null" : "a number", ", not a string of hex"));
  }

  absl::Status ReadAlgorithm(AlgorithmBook& algorithms) {
    for (const Column column : {kAlgorithm, kAlgo}) {
      if (!row_.HasValue(column)) continue;
      const std::string name = AlgorithmName(row_.Text(column));
      RXHASH_RETURN_IF_ERROR(Require(proof_.algorithm.empty() || proof_.algorithm == name,
                                     "algorithm and algo name different algorithms; remove or rename one"));
      proof_.algorithm = name;
    }
    RXHASH_RETURN_IF_ERROR(
        Require(std::ranges::all_of(proof_.algorithm, absl::ascii_isprint), "the algorithm's name is not ASCII"));
    RXHASH_ASSIGN_OR_RETURN(algorithm_,
                            algorithms.Find(proof_.algorithm.empty() ? defaults_.algorithm : proof_.algorithm));
    return absl::OkStatus();
  }

  absl::StatusOr<std::string> ReadBlob() {
    RXHASH_ASSIGN_OR_RETURN(const std::string blob, Bytes(kBlob, "blob"));
    const auto block = monero::ParseBlock(AsBytes(blob));
    // No hashing blob is that long, so it is a block that the server will say more about.
    constexpr size_t kLongestStratumBlob = 408;
    proof_.is_block = defaults_.verifies &&
                      (block.ok() || (blob.size() > kLongestStratumBlob && algorithm_.default_nonce_offset() >= 0));
    is_job_ = !block.ok();
    return block.ok() && !proof_.is_block ? std::string(AsText(block->hashing_blob)) : blob;
  }

  absl::StatusOr<std::string> ReadInputOrBlock() {
    proof_.is_block = row_.HasValue(kBlock);
    if (!proof_.is_block) {
      RXHASH_RETURN_IF_ERROR(
          Require(row_.HasValue(kInput) || !row_.Has(kBlock), "the row has neither an input nor a block"));
      return Bytes(kInput, "input");
    }
    RXHASH_ASSIGN_OR_RETURN(std::string blob, Bytes(kBlock, "block"));
    if (!row_.HasValue(kInput)) return blob;
    RXHASH_ASSIGN_OR_RETURN(const std::string input, Bytes(kInput, "input"));
    const auto block = monero::ParseBlock(AsBytes(blob));
    proof_.block_differs = !block.ok() || AsText(block->hashing_blob) != input;
    proof_.is_block = !proof_.block_differs;
    return proof_.is_block ? blob : input;
  }

  absl::StatusOr<NonceSite> SiteIn(std::string input) {
    NonceSite site{.input = std::move(input), .is_job = is_job_};
    if (!proof_.is_block) {
      site.offset = monero::NonceOffsetIn(AsBytes(site.input));
    } else if (const auto block = monero::ParseBlock(AsBytes(site.input)); block.ok()) {
      site.offset = block->nonce_offset;
    }
    is_moneros_ = site.offset.has_value();
    const auto has_room_at = [&](size_t offset) { return offset + sizeof(uint32_t) <= site.input.size(); };
    if (defaults_.nonce_offset) {
      RXHASH_RETURN_IF_ERROR(Require(!proof_.is_block || site.offset == defaults_.nonce_offset,
                                     "a whole block has its own place for the nonce, which is not at --nonce-offset"));
      RXHASH_RETURN_IF_ERROR(Require(has_room_at(*defaults_.nonce_offset), "the input ends before --nonce-offset"));
      site.offset = defaults_.nonce_offset;
      site.source = NonceSite::Source::kOption;
    } else if (is_moneros_) {
      site.source = NonceSite::Source::kFormat;
    } else if (const int32_t usual = algorithm_.default_nonce_offset(); usual >= 0 && has_room_at(usual)) {
      site.offset = usual;
    }
    return site;
  }

  absl::Status ReadNonce(const NonceSite& site) {
    const bool is_unreadable_block = proof_.is_block && !is_moneros_;  // The server will say why.
    if (row_.is_submit) {
      RXHASH_ASSIGN_OR_RETURN(const std::string nonce, Bytes(kNonce, "nonce"));
      RXHASH_RETURN_IF_ERROR(
          Require(nonce.size() == sizeof(uint32_t) || defaults_.nonce_offset, "the nonce is not 8 hex digits"));
    }
    if (row_.HasValue(kNonce) && !IsWord(row_.Text(kNonce)) && !is_unreadable_block) {
      RXHASH_ASSIGN_OR_RETURN(InputReadings found, ApplyNonce(site, *row_.cells[kNonce], forms_, proof_.has_claim()));
      proof_.inputs = std::move(found.readings);
      proof_.doubt = std::move(found.doubt);
      return absl::OkStatus();
    }
    proof_.inputs = {{site.input}};
    if (row_.HasValue(kNonce) && !is_unreadable_block) {
      RXHASH_RETURN_IF_ERROR(Require(!site.offset && !is_job_, "the nonce is neither 8 hex digits nor a whole number"));
    }
    if ((row_.Has(kNonce) || defaults_.nonce_offset) && site.IsBlank()) {
      proof_.doubt = "the input is a template, and the row's nonce is missing";
    }
    if (defaults_.verifies && is_job_ && (row_.announces_job || (row_.has_job_id && site.IsBlank()))) {
      proof_.doubt = "this is a stratum job, and no share: it has no nonce";
    }
    return absl::OkStatus();
  }

  absl::Status ReadWork(const NonceSite& site) {
    const KnownForms& forms = forms_;
    if (row_.HasValue(kBlockDifficulty)) {
      RXHASH_ASSIGN_OR_RETURN(
          const Goal goal,
          OnlyReading("block_difficulty", ReadDifficulty(kBlockDifficulty, *row_.cells[kBlockDifficulty], forms)));
      proof_.block_difficulty = goal.difficulty;
    }
    const TargetContext context{algorithm_.name(), site.input,
                                is_moneros_ || (is_job_ && (row_.has_job_id || site.IsBlank()))};
    const bool has_target = row_.HasValue(kTarget) || row_.HasValue(kBits);
    if (row_.HasValue(kDifficulty) || (has_target && !defaults_.has_difficulty)) {
      RXHASH_ASSIGN_OR_RETURN(proof_.goals, ReadGoals(row_, context, forms));
      return absl::OkStatus();
    }
    RXHASH_RETURN_IF_ERROR(Require(!row_.HasValue(kDifficultyTop) || ReadWholeNumber(row_.Text(kDifficultyTop)) == 0,
                                   "the row has difficulty_top64, but no difficulty"));
    if (defaults_.target) {
      RXHASH_ASSIGN_OR_RETURN(proof_.goals, ReadTarget({*defaults_.target}, context, {.stated = forms.stated}));
      return absl::OkStatus();
    }
    return Require(defaults_.has_difficulty,
                   row_.Has(kTarget) && !row_.Has(kDifficulty) ? "target is missing" : "difficulty is missing");
  }

  absl::Status ReadClaims() {
    if (row_.HasValue(kClaimedHash)) {
      RXHASH_ASSIGN_OR_RETURN(const std::string claim, Bytes(kClaimedHash, "claimed_hash"));
      proof_.claimed_hashes.push_back(claim);
    }
    for (const auto& [column, text] : row_.possible_claims) {
      if (text.empty() || text == "-") continue;
      const char* name = column == kPowHash ? "pow_hash" : column == kResult ? "result" : "commitment";
      const std::string claim = ReadHex(name, text).value_or("");
      if (claim.size() == sizeof(Hash256)) {
        auto& plain_claims = column == kCommitment ? proof_.claimed_commitments : proof_.claimed_hashes;
        (algorithm_.proves_by_commitment() ? proof_.claimed_proofs : plain_claims).push_back(claim);
      } else if (column == kResult ? LooksLikeAHash(text) : !IsWord(text)) {
        return absl::InvalidArgumentError(absl::StrCat(name, " looks like a hash, but is not 64 hex digits"));
      } else {
        proof_.notices.push_back(absl::StrCat(name, " is not a hash, so it claims nothing"));  // Such as "accepted".
      }
    }
    return absl::OkStatus();
  }

  // Those of a claim must wait for the hash.
  absl::Status CheckLookalikes(const NonceSite& site) {
    for (Lookalike value : row_.lookalikes) {
      if (value.column >= kClaimedHash) {
        value.text = ReadHex("", value.text).value_or("");
        proof_.lookalike_claims.push_back(std::move(value));
      } else if (value.column == kNonce ? !IsTheNonce(value.text, site)
                                        : AlgorithmName(value.text) != algorithm_.name()) {
        return absl::InvalidArgumentError(value.fault);
      }
    }
    return absl::OkStatus();
  }

  // Whether the row has this nonce anyway, which the text may give as bytes or as a number in hex or decimal.
  bool IsTheNonce(const std::string& text, const NonceSite& site) const {
    if (row_.HasValue(kNonce) && row_.Text(kNonce) == text) return true;
    const std::string bytes = ReadHex("", text).value_or("");
    return site.offset && std::ranges::any_of(proof_.inputs, [&](const InputReading& input) {
             const std::string held = input.bytes.substr(*site.offset, std::max(bytes.size(), sizeof(uint32_t)));
             return held == bytes || std::string(held.rbegin(), held.rend()) == bytes ||
                    ReadWholeNumber(text) == LoadBytes<uint32_t>(held.data());
           });
  }

  // A total or a subheading has an empty input, and so does a test vector.
  absl::Status CheckForEmptyValues() {
    // Monero's keys are never empty, so there an empty field is a missing value.
    if (defaults_.verifies && is_moneros_ && proof_.key == "") {
      proof_.doubt = "the key is empty, which a Monero seed hash never is; for the empty key, give --key ''";
    }
    if (row_.line_number == 0 || !proof_.inputs.front().bytes.empty()) return absl::OkStatus();
    const bool has_key = proof_.key && !proof_.key->empty();
    proof_.notices.emplace_back(proof_.key == "" ? "the row is read as the empty key and input"
                                                 : "the row is read as the empty input");
    return Require(!defaults_.verifies || has_key || proof_.has_claim(),
                   "the row has no input; it may be a total or a heading");
  }

  const Row& row_;
  const ProofDefaults& defaults_;
  KnownForms forms_;
  v1::Algorithm algorithm_;
  bool is_job_ = false;      // The input is stratum's blob.
  bool is_moneros_ = false;  // The input is a block or a hashing blob in Monero's format.
  Proof proof_;
};

}  // namespace

absl::StatusOr<v1::Algorithm> AlgorithmBook::Find(const std::string& name) {
  const randomx::Algorithm* built_in = randomx::FindAlgorithm(name);
  if (built_in == nullptr && !name.empty()) {
    if (!servers_own_) {
      RXHASH_ASSIGN_OR_RETURN(const v1::GetServerInfoResponse info, ask_server_());
      servers_own_.emplace();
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

absl::StatusOr<Proof> ReadProof(const Row& row, const ProofDefaults& defaults, AlgorithmBook& algorithms) {
  if (!row.fault.ok()) return row.fault;
  return ProofReader(row, defaults).Read(algorithms);
}

}  // namespace rxhash::tables
