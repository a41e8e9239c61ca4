// rxhash keys: list, prepare and release, on every server.
#include <google/protobuf/util/time_util.h>

#include <cmath>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "client/cli/commands.h"
#include "client/cli/progress.h"
#include "client/sdk/each_server.h"

namespace rxhash::cli {
namespace {

struct KeyOptions {
  std::optional<std::string> key;
  bool pin = false;
  std::optional<double> pin_seconds;
  bool background = false;

  absl::StatusOr<std::string> KeyBytes() const {
    return key ? tables::ReadHex("key", *key) : absl::InvalidArgumentError("the key is required");
  }
};

// The empty key is a key, and must not look like a missing value.
std::string KeyText(const std::string& key) { return key.empty() ? "0x" : ToHex(key); }

Record HeldKey(const v1::Key& key, const client::Client& server) {
  const double left = static_cast<double>(key.pin_time_left().seconds()) + 1e-9 * key.pin_time_left().nanos();
  return KeyRecord(key)
      .Text("server", server.address())
      .Number("pin_seconds_left", key.has_pin_time_left() ? std::ceil(left) : std::nan(""), 0);
}

using Records = absl::StatusOr<std::vector<Record>>;

Outcome PrintForEachServer(Common& common, const std::function<Records(const client::Client&)>& ask) {
  RXHASH_ASSIGN_OR_RETURN(const client::Client client, common.servers.Connect());
  RXHASH_ASSIGN_OR_RETURN(const std::vector<client::Client> servers, DistinctServers(client));
  const std::vector<Records> answers = AskEach(servers, ask);
  Exit exit = Exit::kOk;
  std::vector<Record> records;
  for (size_t i = 0; i < answers.size(); ++i) {
    if (answers[i].ok()) {
      records.insert(records.end(), answers[i]->begin(), answers[i]->end());
      continue;
    }
    const std::string address = servers[i].address();
    if (common.json) PrintLine(Record().Text("server", address).Append(FailureRecord(answers[i].status())).Json());
    WarnOfFailure((answers.size() > 1 ? address + ": " : "") + MessageOf(answers[i].status()));
    exit = Exit::kFailed;
  }
  if (common.json) {
    for (const Record& record : records) PrintLine(record.Json());
  } else if (!records.empty()) {
    PrintLine(Columns(records));
  }
  return exit;
}

Outcome RunList(Common& common, const KeyOptions& /*options*/) {
  return PrintForEachServer(common, [](const client::Client& server) -> Records {
    RXHASH_ASSIGN_OR_RETURN(const v1::ListKeysResponse response, server.ListKeys());
    std::vector<Record> records;
    for (const v1::Key& held : response.keys()) records.push_back(HeldKey(held, server));
    return records;
  });
}

Outcome RunPrepare(Common& common, const KeyOptions& options) {
  RXHASH_ASSIGN_OR_RETURN(const std::string key, options.KeyBytes());
  v1::PrepareKeyRequest request = client::PrepareRequest(common.algorithm, key, common.routing);
  request.set_pin(options.pin || options.pin_seconds);
  if (options.pin_seconds) {
    *request.mutable_pin_duration() =
        google::protobuf::util::TimeUtil::MillisecondsToDuration(Milliseconds(*options.pin_seconds).count());
  }
  request.set_wait(!options.background);
  return PrintForEachServer(common, [&](const client::Client& server) -> Records {
    RXHASH_ASSIGN_OR_RETURN(const v1::PrepareKeyResponse response, server.PrepareKey(request));
    return std::vector{HeldKey(response.key(), server)};
  });
}

Outcome RunRelease(Common& common, const KeyOptions& options) {
  v1::ReleaseKeyRequest request;
  request.set_algorithm(common.algorithm);
  RXHASH_ASSIGN_OR_RETURN(*request.mutable_key(), options.KeyBytes());
  return PrintForEachServer(common, [&](const client::Client& server) -> Records {
    RXHASH_ASSIGN_OR_RETURN(const v1::ReleaseKeyResponse response, server.ReleaseKey(request));
    return std::vector{Record()
                           .Text("key", KeyText(request.key()))
                           .Text("state", response.found() ? "released" : "not_held")
                           .Text("server", server.address())};
  });
}

}  // namespace

Record KeyRecord(const v1::Key& key) {
  const auto describe = [](std::string* out, const v1::KeyCopy& copy) {
    absl::StrAppendFormat(out, "%s:%s", copy.device(), Word(copy.mode()));
    if (copy.state() == v1::KEY_STATE_PREPARING) absl::StrAppendFormat(out, ":%.0f%%", 100 * copy.progress());
    if (copy.state() == v1::KEY_STATE_FAILED) *out += ":failed";
  };
  return Record()
      .Text("key", KeyText(key.key()))
      .Text("state", Word(key.state()))
      .Flag("pinned", key.pinned())
      .Text("algorithms", absl::StrJoin(key.algorithms(), ","))
      .Text("copies", absl::StrJoin(key.copies(), ",", describe))
      .Count("hashes", key.hash_count())
      .Text("failure", key.failure());
}

void AddKeysCommand(CLI::App& app, Commands& commands) {
  constexpr char kKeyHelp[] = "The key; for Monero, the seed hash";
  CLI::App& keys = AddCommand(app, "keys", "List, prepare, release or follow keys, on every server",
                              "Example: rxhash keys prepare $NEXT_SEED_HASH --pin");
  keys.add_subcommand("list", "List the keys that are held (the default)")->footer("Example: rxhash keys list --json");
  for (const char* name : {"keys", "list"}) commands.Add(name, RunList);

  CLI::App& prepare = *keys.add_subcommand("prepare", "Build a key ahead of its use");
  KeyOptions& options = commands.Add("prepare", RunPrepare);
  AddBytes(prepare, "key,--key", options.key, kKeyHelp);
  prepare.add_flag("--pin", options.pin, "Keep it until it is released");
  AddSeconds(prepare, "--pin-for", options.pin_seconds, "Pin it for this long, unless it is prepared again meanwhile");
  prepare.add_flag("--background", options.background, "Do not wait for the build");

  CLI::App& release = *keys.add_subcommand("release", "Unpin a key, so that its memory can be used again");
  release.footer("Example: rxhash keys release $OLD_SEED_HASH");
  AddBytes(release, "key,--key", commands.Add("release", RunRelease).key, kKeyHelp);
  AddFollowCommand(keys, commands);
}

}  // namespace rxhash::cli
