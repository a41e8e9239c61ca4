// rxhash keys follow: keeps a node's keys pinned on every server, with pins that lapse unless they are renewed.
#include <google/protobuf/util/time_util.h>

#include <condition_variable>
#include <future>
#include <map>

#include "absl/strings/str_cat.h"
#include "client/audit/node/keys.h"
#include "client/cli/commands.h"
#include "client/cli/each_server.h"
#include "client/cli/interruption.h"
#include "client/cli/output.h"
#include "client/cli/progress.h"
#include "client/sdk/connection.h"
#include "engine/system/status.h"

namespace rxhash::cli {
namespace {

using audit::ChainKey;

constexpr auto kDefaultNodeTimeout = std::chrono::seconds(20);
constexpr std::array kRoleNames = {"current", "next", "previous"};

// What a round has found. Only what the round before did not find is told, so that an outage takes two lines.
struct Findings {
  std::vector<Record> pins;
  std::map<std::string, std::string> faults;  // By what has the fault.

  void TellNews(const Findings& earlier, bool json) const {
    for (const auto& [subject, fault] : faults) {
      if (!earlier.faults.contains(subject) || earlier.faults.at(subject) != fault) Warn(fault);
    }
    for (const auto& [subject, fault] : earlier.faults) {
      if (!faults.contains(subject)) Warn(subject + " no longer fails");
    }
    for (const Record& pin : pins) {
      if (std::ranges::count(earlier.pins, pin.Values(), &Record::Values) == 0) {
        PrintLine(json ? pin.Json() : pin.TabSeparated());
      }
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
  KeyFollower(const client::Client& client, const ServerFlags& flags, const Common& common,
              const FollowOptions& options)
      : client_options_(client::Connection::Of(client)->options()), flags_(flags), common_(common), options_(options) {}

  // Ends every thread's work. An OK `outcome` is the user's wish.
  void Stop(const absl::Status& outcome) {
    calls_.Stop(absl::CancelledError("stopping"));
    const std::lock_guard lock(mutex_);
    if (!outcome_) outcome_ = outcome;
    changed_.notify_all();
  }

  absl::Status Run() {
    audit::NodeOptions settings = options_.node;
    if (settings.timeout.count() == 0) settings.timeout = kDefaultNodeTimeout;
    const auto node = audit::NodeConnection::Open(settings, calls_, [](const std::string&) {});
    if (!node.ok()) return node.status();
    const std::jthread watcher([&] { WatchNode(**node); });
    WatchNames();
    const std::lock_guard lock(mutex_);
    return *outcome_;
  }

 private:
  using Servers = std::map<std::string, client::Client>;  // By address.

  // While the node is away its last keys stay, since shares under them may still come.
  void WatchNode(audit::NodeConnection& node) {
    const std::string subject = "node " + node.url();
    audit::ChainKeys known;
    for (Findings earlier;;) {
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
      found.TellNews(std::exchange(earlier, found), common_.json);

      std::unique_lock lock(mutex_);
      if (std::exchange(keys_, known.keys) != known.keys) changed_.notify_all();
      if (changed_.wait_for(lock, poll_time_, [this] { return outcome_.has_value(); })) return;
    }
  }

  // The names are resolved anew each time, since servers come and go. That also gives each round a new connection,
  // which reaches a restarted server at once.
  void WatchNames() {
    std::map<std::string, std::vector<client::Client>> by_name;
    std::map<std::string, std::future<void>> keepers;  // By address.
    for (Findings earlier;;) {
      Findings found;
      if (const absl::Status read = RereadCredentials(); !read.ok()) {
        found.faults["reading the token and TLS files"] = MessageOf(read) + "; keeping what was read before";
      }
      Servers servers;
      for (const std::string& name : client_options_.servers) {
        // A name that does not resolve keeps its last addresses, since the servers there may well be running.
        if (auto resolved = ServersNamed(name); resolved.ok()) {
          by_name[name] = *std::move(resolved);
        } else {
          found.faults["the name " + name] = MessageOf(resolved.status());
        }
        for (const client::Client& server : by_name[name]) servers.emplace(server.address(), server);
      }
      found.TellNews(std::exchange(earlier, found), common_.json);

      std::unique_lock lock(mutex_);
      servers_.swap(servers);
      std::erase_if(keepers, [](const auto& keeper) {
        return keeper.second.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
      });
      for (const auto& [address, server] : servers_) {
        if (keepers.contains(address)) continue;
        keepers[address] = std::async(std::launch::async, &KeyFollower::KeepPins, this, address);
      }
      if (changed_.wait_for(lock, poll_time_, [this] { return outcome_.has_value(); })) return;
    }
  }

  // Tokens and certificates are replaced while this runs. A file that is missing or malformed replaces nothing.
  absl::Status RereadCredentials() {
    if (flags_.servers == kLocalServer) return absl::OkStatus();
    RXHASH_ASSIGN_OR_RETURN(client::Options options, ReadClientOptions(flags_));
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
    const auto named = client::Client::Connect(options);
    if (!named.ok()) return named.status();
    return DistinctServers(*named);
  }

  // Runs while a name stands for `address`. It never releases a key, since pins are not counted and the key may be
  // another caller's too.
  void KeepPins(const std::string& address) {
    const std::string subject = "server " + address;
    std::vector<ChainKey> keys;
    auto round_start = std::chrono::steady_clock::now();
    for (Findings earlier;;) {
      std::unique_lock lock(mutex_);
      changed_.wait_until(lock, round_start + poll_time_, [&] { return outcome_ || keys_ != keys; });
      if (outcome_) return;
      if (!servers_.contains(address)) {
        lock.unlock();
        return Findings().TellNews(earlier, common_.json);
      }
      const client::Client server = servers_.at(address);
      keys = keys_;
      lock.unlock();
      round_start = std::chrono::steady_clock::now();
      if (keys.empty()) continue;

      auto [pins, fault] = PinOn(server, keys);
      Findings found{.pins = std::move(pins)};
      if (!fault.ok()) {
        fault = {fault.code(), absl::StrCat(subject, ": ", fault.message())};
        found.faults[subject] = MessageOf(fault);
      }
      if (const absl::Status wrong = NoteAnswer(address, !found.pins.empty(), fault); !wrong.ok()) Stop(wrong);
      if (!calls_.status().ok()) return;
      found.TellNews(std::exchange(earlier, found), common_.json);
      if (!OutputStatus().ok()) Stop(OutputStatus());
    }
  }

  // Gives the wrong setting that ends the command: one that a server has refused, once all have been tried in vain.
  absl::Status NoteAnswer(const std::string& address, bool pinned, const absl::Status& fault) {
    const std::lock_guard lock(mutex_);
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
    v1::PrepareKeyRequest request;
    request.set_algorithm(common_.algorithm);
    request.set_key(std::string(AsText(key)));
    request.set_mode(mode);
    request.set_device_kind(common_.routing.device_kind());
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
        .Text("key", Hex(key.key()))
        .Text("state", Word(key.state()))
        .Text("mode", Word(best));
  }

  client::Options client_options_;  // Only WatchNames uses it.
  const ServerFlags& flags_;
  const Common& common_;
  const FollowOptions& options_;
  const std::chrono::milliseconds poll_time_ = Milliseconds(options_.poll_seconds);
  const std::chrono::milliseconds pin_time_ = Milliseconds(options_.pin_seconds);
  client::CallGroup calls_{std::chrono::milliseconds(0)};  // No call is repeated before the next round.

  std::mutex mutex_;  // Guards the rest.
  std::condition_variable changed_;
  std::vector<ChainKey> keys_;
  Servers servers_;
  bool has_pinned_ = false;
  std::map<std::string, absl::Status> early_faults_;  // By address, until any server has pinned a key.
  std::optional<absl::Status> outcome_;
};

}  // namespace

Outcome RunFollow(const client::Client& client, const ServerFlags& server, const Common& common,
                  const FollowOptions& options) {
  if (options.poll_seconds <= 0 || options.pin_seconds < 2 * options.poll_seconds) {
    return absl::InvalidArgumentError("--poll must be above 0 and at most half of --pin-for, or pins would lapse");
  }
  KeyFollower follower(client, server, common, options);
  const Interruption interruption([&follower](const std::string&) { follower.Stop(absl::OkStatus()); });
  if (absl::Status status = follower.Run(); !status.ok()) return status;
  return Exit::kOk;
}

}  // namespace rxhash::cli
