// rxhash keys follow: keeps a node's keys pinned on every server, with pins that lapse unless they are renewed.
#include <google/protobuf/util/time_util.h>

#include <future>
#include <map>

#include "absl/strings/str_cat.h"
#include "client/audit/node/keys.h"
#include "client/cli/chain.h"
#include "client/cli/commands.h"
#include "client/cli/interruption.h"
#include "client/cli/progress.h"
#include "client/sdk/connection.h"
#include "client/sdk/each_server.h"

namespace rxhash::cli {
namespace {

using audit::ChainKey;

constexpr double kDefaultNodeTimeoutSeconds = 20;
constexpr std::array kRoleNames = {"current", "next", "previous"};

struct FollowOptions {
  audit::NodeOptions node;
  monero::SeedSchedule schedule;
  double poll_seconds = 5;
  double pin_seconds = 120;
};

// What a round has found. Only what the round before did not find is told, so that an outage takes two lines.
struct Findings {
  std::vector<Record> pins;
  std::map<std::string, std::string> faults;  // By what has the fault.

  void TellNews(const Findings& earlier, const Common& common) const {
    for (const auto& [subject, fault] : faults) {
      if (!earlier.faults.contains(subject) || earlier.faults.at(subject) != fault) Warn(fault);
    }
    for (const auto& [subject, fault] : earlier.faults) {
      if (!faults.contains(subject)) Warn(subject + " no longer fails");
    }
    for (const Record& pin : pins) {
      if (std::ranges::count(earlier.pins, pin.Values(), &Record::Values) == 0) common.Print(pin);
    }
  }
};

// Whether waiting cannot mend it. That ends the command, unless it has worked before.
bool IsWrongSetting(const absl::Status& status) {
  return absl::IsUnauthenticated(status) || absl::IsInvalidArgument(status) || absl::IsNotFound(status) ||
         absl::IsFailedPrecondition(status);
}

bool DoesNotFit(const absl::Status& status) {
  const v1::ErrorReason reason = client::ReasonOf(status);
  return reason == v1::ERROR_REASON_KEY_DOES_NOT_FIT || reason == v1::ERROR_REASON_MODE_UNAVAILABLE;
}

struct ServerPins {
  std::vector<Record> pins;
  absl::Status fault;  // The first.
};

// The node, the servers' names and each server have a thread of their own, so that a server's pins are renewed in time
// however slow the others are.
class KeyFollower {
 public:
  KeyFollower(const client::Client& client, const Common& common, const FollowOptions& options)
      : client_options_(client::Connection::Of(client)->options()), common_(common), options_(options) {}

  // Ends every thread's work, and the command with this cause.
  void Stop(const absl::Status& cause) {
    calls_.Stop(cause);
    const MutexLock lock(mutex_);
    changed_.notify_all();
  }

  absl::Status Run() {
    audit::NodeOptions settings = options_.node;
    settings.timeout = Milliseconds(common_.servers.timeout > 0 ? common_.servers.timeout : kDefaultNodeTimeoutSeconds);
    RXHASH_ASSIGN_OR_RETURN(const auto node, audit::NodeConnection::Open(settings, calls_, [](const std::string&) {}));
    const std::jthread watcher([&] { WatchNode(*node); });
    WatchNames();
    return calls_.status();
  }

 private:
  using ByAddress = std::map<std::string, client::Client>;

  Time NextRound() const { return std::chrono::steady_clock::now() + Milliseconds(options_.poll_seconds); }

  // While the node is away its last keys stay, since shares under them may still come.
  void WatchNode(audit::NodeConnection& node) {
    const std::string subject = "node " + node.url();
    audit::ChainKeys known;
    for (Findings earlier; calls_.status().ok(); calls_.SleepUntil(NextRound())) {
      const auto read = audit::ReadChainKeys(node, options_.schedule, known);
      if (!calls_.status().ok()) return;
      if (known.keys.empty() && IsWrongSetting(read.status())) return Stop(read.status());
      Findings found;
      if (read.ok()) {
        known = *read;
      } else {
        found.faults[subject] = MessageOf(read.status()) + "; trying again";
      }
      if (!known.fits_schedule) {
        found.faults["the schedule"] =
            subject +
            " changes its key at other heights, so only its current key is kept; give --epoch-blocks and --epoch-lag";
      }
      found.TellNews(std::exchange(earlier, found), common_);

      const MutexLock lock(mutex_);
      if (std::exchange(keys_, known.keys) != known.keys) changed_.notify_all();
    }
  }

  // The names are resolved anew each time, since servers come and go. That also gives each round a new connection,
  // which reaches a restarted server at once.
  void WatchNames() {
    std::map<std::string, std::vector<client::Client>> by_name;
    std::map<std::string, std::future<void>> keepers;  // By address.
    for (Findings earlier; calls_.status().ok(); calls_.SleepUntil(NextRound())) {
      Findings found;
      if (const absl::Status read = RereadCredentials(); !read.ok()) {
        found.faults["reading the token and TLS files"] = MessageOf(read) + "; keeping what was read before";
      }
      ByAddress servers;
      for (const std::string& name : client_options_.servers) {
        // A name that does not resolve keeps its last addresses, since the servers there may well be running.
        if (auto resolved = ServersNamed(name); resolved.ok()) {
          by_name[name] = *std::move(resolved);
        } else {
          found.faults["the name " + name] = MessageOf(resolved.status());
        }
        for (const client::Client& server : by_name[name]) servers.emplace(server.address(), server);
      }
      found.TellNews(std::exchange(earlier, found), common_);

      const MutexLock lock(mutex_);
      servers_.swap(servers);
      std::erase_if(keepers, [](const auto& keeper) {
        return keeper.second.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
      });
      for (const auto& [address, server] : servers_) {
        if (keepers.contains(address)) continue;
        keepers[address] = std::async(std::launch::async, &KeyFollower::KeepPins, this, address);
      }
    }
  }

  // Tokens and certificates are replaced while this runs. A file that is missing or malformed replaces nothing.
  absl::Status RereadCredentials() {
    RXHASH_ASSIGN_OR_RETURN(client::Options options, common_.servers.ReadOptions());
    RXHASH_RETURN_IF_ERROR(client::CheckCredentials(options));
    client_options_.token = std::move(options.token);
    if (options.tls && client_options_.tls) {
      options.tls->server_name = client_options_.tls->server_name;
      client_options_.tls = std::move(options.tls);
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<client::Client>> ServersNamed(const std::string& name) const {
    client::Options options = client_options_;
    options.servers = {name};
    RXHASH_ASSIGN_OR_RETURN(const client::Client named, client::Client::Connect(options));
    return DistinctServers(named);
  }

  // Runs while a name stands for `address`. It never releases a key, since pins are not counted and the key may be
  // another caller's too.
  void KeepPins(const std::string& address) {
    const std::string subject = "server " + address;
    std::vector<ChainKey> keys;
    Findings earlier;
    for (Time due = NextRound(); const std::optional<client::Client> server = AwaitRound(address, due, keys);) {
      due = NextRound();
      if (keys.empty()) continue;
      auto [pins, fault] = PinOn(*server, keys);
      Findings found{.pins = std::move(pins)};
      if (!fault.ok()) {
        fault = {fault.code(), absl::StrCat(subject, ": ", fault.message())};
        found.faults[subject] = MessageOf(fault);
      }
      if (const absl::Status wrong = NoteAnswer(address, !found.pins.empty(), fault); !wrong.ok()) Stop(wrong);
      if (!calls_.status().ok()) return;
      found.TellNews(std::exchange(earlier, found), common_);
      if (!OutputStatus().ok()) Stop(OutputStatus());
    }
    if (calls_.status().ok()) Findings().TellNews(earlier, common_);
  }

  // Waits until `due` or until the node's keys differ from `keys`, which it updates. Gives the server to pin them on,
  // unless that has gone or the command has stopped.
  std::optional<client::Client> AwaitRound(const std::string& address, Time due, std::vector<ChainKey>& keys) {
    MutexLock lock(mutex_);
    while (calls_.status().ok() && keys_ == keys && std::chrono::steady_clock::now() < due) lock.Wait(changed_, due);
    keys = keys_;
    return calls_.status().ok() && servers_.contains(address) ? std::optional(servers_.at(address)) : std::nullopt;
  }

  // Gives the wrong setting that ends the command: one that a server has refused, once all have been tried in vain.
  absl::Status NoteAnswer(const std::string& address, bool pinned, const absl::Status& fault) {
    const MutexLock lock(mutex_);
    has_pinned_ |= pinned;
    if (has_pinned_) return absl::OkStatus();
    early_faults_[address] = fault;
    absl::Status wrong;
    for (const auto& [other, server] : servers_) {
      if (!early_faults_.contains(other)) return absl::OkStatus();
      if (IsWrongSetting(early_faults_[other])) wrong.Update(early_faults_[other]);
    }
    return wrong;
  }

  // The previous key gets only late shares, so its dataset is not worth pinning. A key whose dataset does not fit is
  // still pinned without it.
  ServerPins PinOn(const client::Client& server, const std::vector<ChainKey>& keys) {
    ServerPins result;
    for (const ChainKey& key : keys) {
      const v1::Mode mode = key.role == ChainKey::Role::kPrevious ? v1::MODE_LIGHT : common_.routing.mode();
      const std::string role = kRoleNames[static_cast<size_t>(key.role)];
      auto pinned = Pin(server, key.id, mode);
      const auto note_misfit = [&](const char* how) {
        const std::string cause = absl::StrCat("the ", role, " key ", how, ": ", pinned.status().message());
        result.fault.Update(absl::ResourceExhaustedError(cause));
      };
      if (mode == v1::MODE_FAST && DoesNotFit(pinned.status())) {
        note_misfit("cannot be kept in fast mode");
        pinned = Pin(server, key.id, v1::MODE_LIGHT);
      }
      if (DoesNotFit(pinned.status())) {
        note_misfit("is not pinned");
        continue;
      }
      result.fault.Update(pinned.status());
      if (!pinned.ok()) break;
      if (!pinned->key().failure().empty()) result.fault.Update(absl::UnknownError(pinned->key().failure()));
      result.pins.push_back(PinRecord(role, pinned->key()).Text("server", server.address()));
    }
    return result;
  }

  absl::StatusOr<v1::PrepareKeyResponse> Pin(const client::Client& server, const Hash256& key, v1::Mode mode) {
    v1::PrepareKeyRequest request = client::PrepareRequest(common_.algorithm, AsText(key), common_.routing);
    request.set_mode(mode);
    request.set_pin(true);
    *request.mutable_pin_duration() = google::protobuf::util::TimeUtil::MillisecondsToDuration(pin_time_.count());
    return client::Connection::Of(server)->Call(request, calls_);
  }

  static Record PinRecord(const std::string& role, const v1::Key& key) {
    v1::Mode best = v1::MODE_UNSPECIFIED;
    for (const v1::KeyCopy& copy : key.copies()) {
      if (copy.state() == v1::KEY_STATE_ACTIVE) best = std::max(best, copy.mode());
    }
    return Record()
        .Text("role", role)
        .Text("key", ToHex(key.key()))
        .Text("state", Word(key.state()))
        .Text("mode", Word(best));
  }

  client::Options client_options_;  // Only WatchNames uses it.
  const Common& common_;
  const FollowOptions& options_;
  const std::chrono::milliseconds pin_time_ = Milliseconds(options_.pin_seconds);
  client::CallGroup calls_{std::chrono::milliseconds(0)};  // No call is repeated before the next round.

  Mutex mutex_;
  std::condition_variable changed_;
  std::vector<ChainKey> keys_ ABSL_GUARDED_BY(mutex_);
  ByAddress servers_ ABSL_GUARDED_BY(mutex_);
  bool has_pinned_ ABSL_GUARDED_BY(mutex_) = false;
  std::map<std::string, absl::Status> early_faults_ ABSL_GUARDED_BY(mutex_);  // Until any server has pinned a key.
};

Outcome RunFollow(Common& common, const FollowOptions& options) {
  if (options.poll_seconds <= 0 || options.pin_seconds < 2 * options.poll_seconds) {
    return absl::InvalidArgumentError("--poll must be above 0 and at most half of --pin-for, or pins would lapse");
  }
  RXHASH_ASSIGN_OR_RETURN(const client::Client client, common.servers.Connect());
  KeyFollower follower(client, common, options);
  const Interruption interruption([&follower](const std::string& name) { follower.Stop(absl::CancelledError(name)); });
  const absl::Status cause = follower.Run();
  return absl::IsCancelled(cause) ? Outcome(Exit::kOk) : cause;
}

}  // namespace

void AddFollowCommand(CLI::App& keys, Commands& commands) {
  FollowOptions& follow = commands.Add("follow", RunFollow);
  CLI::App& command =
      *keys.add_subcommand("follow", "Keep a node's current, next and previous key warm, until stopped");
  command.footer("Example: rxhash keys follow --node http://127.0.0.1:18081 --mode fast");
  AddNodeFlags(command, follow.node)->required();
  BeginRareOptions(command);
  AddSeconds(command, "--poll", follow.poll_seconds, "How often to ask the node and renew the pins [5]");
  AddSeconds(command, "--pin-for", follow.pin_seconds, "How long a pin lasts unless it is renewed [120]");
  AddScheduleFlags(command, follow.schedule);
}

}  // namespace rxhash::cli
