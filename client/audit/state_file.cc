#include "client/audit/state_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <fstream>

#include "client/audit/replace_file.h"
#include "client/audit/sources/json_fields.h"
#include "engine/crypto/blake2b.h"

namespace rxhash::audit {
namespace {

constexpr char kStateFormat[] = "rxhash audit state";
constexpr uint64_t kStateVersion = 2;               // Version 1 has no digest and no profile, and is read too.
constexpr size_t kMaxStateBytes = size_t{8} << 20;  // A state takes about 400 KiB.

std::string Dump(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace); }

// Against damage, and no defence against someone who can write the file.
std::string ChecksumOf(const Json& audit) { return monero::FormatId(crypto::Blake2b256(AsBytes(Dump(audit)))); }

Json JsonOf(const Profile& profile) {
  Json bins = Json::array();
  for (const Profile::Bin& bin : profile.bins) {
    bins.push_back({bin.block_count, bin.difficulty_sum, bin.hash_count, bin.margin_sum});
  }
  return {{"bin_width", profile.bin_width}, {"bins", bins}};
}

Json JsonOf(const std::map<uint64_t, Hash256>& by_height) {
  Json pairs = Json::array();
  for (const auto& [height, value] : by_height) pairs.push_back({height, monero::FormatId(value)});
  return pairs;
}

Json JsonOf(const Ledger& ledger) {
  const monero::Rules& rules = ledger.rules;
  Json json = {{"network", rules.network == nullptr ? "" : rules.network->name},
               {"epoch_blocks", rules.schedule.epoch_blocks},
               {"epoch_lag", rules.schedule.lag},
               {"from", ledger.from},
               {"next_height", ledger.tail.next_height()},
               {"proof_count", ledger.randomx_count},
               {"proven_work", monero::FormatDifficulty(ledger.randomx_work)},
               {"misreport_count", ledger.misreport_count},
               {"first_misreport", ledger.first_misreport},
               {"devices", ledger.devices},
               {"seconds", ledger.seconds},
               {"headers", Json::array()},
               {"seeds", JsonOf(ledger.tail.seeds)},
               {"digest_from", ledger.digest.from},
               {"digests", JsonOf(ledger.digest.values)},
               {"profile", JsonOf(ledger.profile)}};
  if (rules.fixed_difficulty) json["fixed_difficulty"] = monero::FormatDifficulty(*rules.fixed_difficulty);
  if (ledger.reported_from) json["reported_from"] = *ledger.reported_from;
  for (const monero::Header& header : ledger.tail.headers) {
    json["headers"].push_back({monero::FormatId(header.id), header.major_version, header.timestamp,
                               monero::FormatDifficulty(header.cumulative_difficulty)});
  }
  // A file needs no entry for each run, only for each change of source.
  const Stretch* previous = nullptr;
  for (const Stretch& stretch : ledger.stretches) {
    if (previous == nullptr || previous->source != stretch.source)
      json["sources"].push_back({stretch.from, stretch.source});
    previous = &stretch;
  }
  return json;
}

Profile ProfileIn(const Json& json) {
  Profile profile{.bin_width = WholeNumberIn(json.at("bin_width"))};
  for (const Json& bin : json.at("bins")) profile.bins.push_back({bin.at(0), bin.at(1), bin.at(2), bin.at(3)});
  if (!std::has_single_bit(profile.bin_width) || profile.bins.size() > Profile::kMostBins) {
    throw std::range_error("its profile is impossible");
  }
  return profile;
}

std::map<uint64_t, Hash256> ByHeightIn(const Json& pairs) {
  std::map<uint64_t, Hash256> by_height;
  for (const Json& pair : pairs) by_height[WholeNumberIn(pair.at(0))] = IdIn(pair.at(1));
  return by_height;
}

monero::ChainTail TailIn(const Json& json) {
  monero::ChainTail tail;
  const uint64_t next_height = WholeNumberIn(json.at("next_height"));
  const Json& headers = json.at("headers");
  if (headers.size() > next_height || next_height >> 62 != 0) throw std::range_error("its height is impossible");
  for (const Json& header : headers) {
    tail.headers.push_back({next_height - headers.size() + tail.headers.size(), IdIn(header.at(0)),
                            WholeNumberIn(header.at(1)), WholeNumberIn(header.at(2)), DifficultyIn(header.at(3))});
  }
  tail.seeds = ByHeightIn(json.at("seeds"));
  return tail;
}

Ledger LedgerIn(const Json& json, uint64_t version) {
  Ledger ledger{.rules = {.network = monero::FindNetwork(json.at("network").get<std::string>()),
                          .schedule = {WholeNumberIn(json.at("epoch_blocks")), WholeNumberIn(json.at("epoch_lag"))}},
                .from = WholeNumberIn(json.at("from")),
                .tail = TailIn(json),
                .randomx_count = WholeNumberIn(json.at("proof_count")),
                .misreport_count = WholeNumberIn(json.at("misreport_count")),
                .first_misreport = json.at("first_misreport"),
                .devices = json.at("devices"),
                .seconds = json.at("seconds")};
  if (ledger.randomx_count > 0) ledger.randomx_work = DifficultyIn(json.at("proven_work"));
  if (json.contains("fixed_difficulty")) ledger.rules.fixed_difficulty = DifficultyIn(json.at("fixed_difficulty"));
  if (json.contains("reported_from")) ledger.reported_from = WholeNumberIn(json.at("reported_from"));
  if (version >= 2) {
    ledger.digest = {WholeNumberIn(json.at("digest_from")), ByHeightIn(json.at("digests"))};
    ledger.profile = ProfileIn(json.at("profile"));
  }
  // Release 0.2.0 took a source's difficulties for regtest too. Such a state vouches for no network's rule.
  if (ledger.reported_from) ledger.rules.network = nullptr;
  // Nor did it record its sources.
  for (const Json& stretch : json.value("sources", Json::array({Json::array({ledger.from, ""})}))) {
    ledger.stretches.push_back({stretch.at(1), WholeNumberIn(stretch.at(0))});
  }
  const uint64_t next_height = ledger.tail.next_height();
  if (ledger.rules.schedule.epoch_blocks == 0 || ledger.from > next_height ||
      ledger.randomx_count > next_height - ledger.from || !ledger.tail.Supports(next_height, ledger.rules.schedule)) {
    throw std::range_error("it lacks blocks that the rules need");
  }
  return ledger;
}

absl::Status StateError(const std::filesystem::path& file, absl::string_view cause) {
  return absl::DataLossError(absl::StrCat("state file ", file.string(), ": ", cause));
}

std::string LockPath(const std::filesystem::path& file) { return file.string() + ".lock"; }

}  // namespace

std::string FormatState(const Ledger& ledger) {
  const Json audit = JsonOf(ledger);
  return Dump({{"format", kStateFormat},
               {"version", kStateVersion},
               {"checksum", ChecksumOf(audit)},
               {"audit", audit}}) +
         "\n";
}

absl::StatusOr<Ledger> ParseState(std::string_view text) {
  try {
    const Json json = JsonIn(text);
    if (json.at("format") != kStateFormat) throw std::range_error("it has another format");
    const uint64_t version = WholeNumberIn(json.at("version"));
    if (version < 1 || version > kStateVersion) {
      return absl::UnimplementedError(
          absl::StrCat("it has version ", version, ", and this release reads versions 1 to ", kStateVersion));
    }
    if (json.at("checksum") != ChecksumOf(json.at("audit"))) throw std::range_error("its checksum is wrong");
    return LedgerIn(json.at("audit"), version);
  } catch (const std::exception& error) {
    return absl::DataLossError("it is damaged or is not an audit's state: " + std::string(error.what()).substr(0, 200));
  }
}

absl::StatusOr<std::unique_ptr<StateFile>> StateFile::Open(const std::filesystem::path& file) {
  std::error_code error;
  const std::filesystem::path real = std::filesystem::weakly_canonical(file, error);  // One lock for all its names.
  if (error) return StateError(file, error.message());
  while (true) {
    const int lock = open(LockPath(real).c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (lock < 0) return StateError(file, absl::StrCat("cannot write it: ", std::strerror(errno)));
    struct stat facts = {};
    const int failure = flock(lock, LOCK_EX | LOCK_NB) == 0 && fstat(lock, &facts) == 0 ? 0 : errno;
    // An audit that has just ended may have removed the file that was opened here.
    if (failure == 0 && facts.st_nlink > 0) return std::unique_ptr<StateFile>(new StateFile(real, lock));
    close(lock);
    if (failure == EWOULDBLOCK) {
      return absl::FailedPreconditionError(absl::StrCat("state file ", file.string(), " is in use by another audit"));
    }
    if (failure != 0) return StateError(file, absl::StrCat("cannot lock it: ", std::strerror(failure)));
  }
}

StateFile::~StateFile() {
  unlink(LockPath(file_).c_str());
  close(lock_);
}

absl::StatusOr<std::optional<Ledger>> StateFile::Load() const {
  std::error_code error;
  const uintmax_t size = std::filesystem::file_size(file_, error);
  if (error == std::errc::no_such_file_or_directory || size == 0) return std::nullopt;
  if (error) return StateError(file_, error.message());
  if (size > kMaxStateBytes) return StateError(file_, "it is too large to be an audit's state");
  std::string text(size, '\0');
  if (!std::ifstream(file_, std::ios::binary).read(text.data(), static_cast<std::streamsize>(size))) {
    return StateError(file_, std::strerror(errno));
  }
  auto ledger = ParseState(text);
  if (!ledger.ok()) return StateError(file_, ledger.status().message());
  return *std::move(ledger);
}

absl::Status StateFile::Save(const Ledger& ledger) const {
  const absl::Status status = ReplaceFile(file_, FormatState(ledger));
  return status.ok() ? status : StateError(file_, status.message());
}

}  // namespace rxhash::audit
