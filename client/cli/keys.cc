// rxhash keys: list, prepare and release, on every server.
#include "client/cli/keys.h"

#include <google/protobuf/util/time_util.h>

#include <cmath>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "client/cli/commands.h"
#include "client/cli/each_server.h"
#include "client/cli/progress.h"
#include "client/tables/cells.h"

namespace rxhash::cli {
namespace {

// The empty key is a key, and must not look like a missing value.
std::string KeyText(const std::string& key) { return key.empty() ? "0x" : Hex(key); }

Record HeldKey(const v1::Key& key, const client::Client& server) {
  const double left = static_cast<double>(key.pin_time_left().seconds()) + 1e-9 * key.pin_time_left().nanos();
  return KeyRecord(key)
      .Text("server", server.address())
      .Number("pin_seconds_left", key.has_pin_time_left() ? std::ceil(left) : std::nan(""), 0);
}

absl::StatusOr<std::vector<Record>> ActOnKeys(const client::Client& server, const Common& common,
                                              const KeyOptions& options, const std::string& key) {
  if (options.action == KeyOptions::Action::kPrepare) {
    v1::PrepareKeyRequest request;
    request.set_algorithm(common.algorithm);
    request.set_key(key);
    request.set_mode(common.routing.mode());
    request.set_device_kind(common.routing.device_kind());
    request.set_pin(options.pin || options.pin_seconds);
    if (options.pin_seconds) {
      *request.mutable_pin_duration() =
          google::protobuf::util::TimeUtil::MillisecondsToDuration(Milliseconds(*options.pin_seconds).count());
    }
    request.set_wait(!options.background);
    const auto response = server.PrepareKey(request);
    if (!response.ok()) return response.status();
    return std::vector{HeldKey(response->key(), server)};
  }
  if (options.action == KeyOptions::Action::kRelease) {
    v1::ReleaseKeyRequest request;
    request.set_algorithm(common.algorithm);
    request.set_key(key);
    const auto response = server.ReleaseKey(request);
    if (!response.ok()) return response.status();
    return std::vector{Record()
                           .Text("key", KeyText(key))
                           .Text("state", response->found() ? "released" : "not_held")
                           .Text("server", server.address())};
  }
  const auto response = server.ListKeys();
  if (!response.ok()) return response.status();
  std::vector<Record> records;
  for (const v1::Key& held : response->keys()) records.push_back(HeldKey(held, server));
  return records;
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

Outcome RunKeys(const client::Client& client, const Common& common, const KeyOptions& options) {
  if (!options.key && options.action != KeyOptions::Action::kList)
    return absl::InvalidArgumentError("the key is required");
  const auto key = tables::ReadHex("key", options.key.value_or(""));
  if (!key.ok()) return key.status();
  const auto servers = DistinctServers(client);
  if (!servers.ok()) return servers.status();
  auto answers =
      AskEach(*servers, [&](const client::Client& server) { return ActOnKeys(server, common, options, *key); });

  Exit exit = Exit::kOk;
  std::vector<Record> records;
  for (size_t i = 0; i < answers.size(); ++i) {
    const std::string address = (*servers)[i].address();
    if (!answers[i].ok()) {
      if (common.json) PrintLine(Record().Text("server", address).Append(FailureRecord(answers[i].status())).Json());
      WarnOfFailure((answers.size() > 1 ? address + ": " : "") + MessageOf(answers[i].status()));
      exit = Exit::kFailed;
      continue;
    }
    records.insert(records.end(), answers[i]->begin(), answers[i]->end());
  }
  if (common.json) {
    for (const Record& record : records) PrintLine(record.Json());
  } else if (!records.empty()) {
    PrintLine(Columns(records));
  }
  return exit;
}

}  // namespace rxhash::cli
