// rxhash info: what each server is and how it is doing, once or as a live view.
#include <google/protobuf/util/json_util.h>
#include <google/protobuf/util/time_util.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <deque>
#include <thread>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "client/cli/commands.h"
#include "client/cli/progress.h"
#include "client/sdk/each_server.h"
#include "engine/text/sizes.h"

namespace rxhash::cli {
namespace {

using Info = v1::GetServerInfoResponse;

struct InfoOptions {
  bool watch = false;
  double interval_seconds = 1;
  std::optional<int64_t> count;
};

struct InfoAndKeys {
  Info info;
  v1::ListKeysResponse keys;
};

double UptimeSeconds(const Info& info) {
  return google::protobuf::util::TimeUtil::DurationToMicroseconds(info.uptime()) * 1e-6;
}

// A server counts a batch when it ends, and a GPU's batch may last for seconds. So a live view takes its rates over
// this long.
constexpr double kRateSeconds = 10;

// Adds `now` to a server's recent answers, and gives the one from which to take rates.
Info Remember(std::deque<Info>& recent, const Info& now) {
  if (!recent.empty() && recent.back().start_time() != now.start_time()) recent.clear();
  while (recent.size() > 1 && UptimeSeconds(now) - UptimeSeconds(recent[1]) >= kRateSeconds) recent.pop_front();
  recent.push_back(now);
  return recent.size() > 1 ? recent.front() : Info();
}

// Rates are since `earlier`, or since the start if that is of another run of the server.
std::string DeviceTable(const Info& info, const Info& earlier) {
  const bool same_run = earlier.start_time() == info.start_time() && earlier.devices_size() == info.devices_size();
  const double seconds = UptimeSeconds(info) - (same_run ? UptimeSeconds(earlier) : 0);
  std::vector<Record> records;
  for (int i = 0; i < info.devices_size(); ++i) {
    const v1::Device& now = info.devices(i);
    const v1::Device& before = same_run ? earlier.devices(i) : v1::Device::default_instance();
    // A batch that began before `earlier` counts whole, and can make this more than 1.
    const double busy = (now.busy_seconds() - before.busy_seconds()) / (seconds * now.worker_count());
    records.push_back(
        Record()
            .Text("device", now.name())
            .Text("state", now.standby() && now.state() == v1::DEVICE_STATE_ACTIVE ? "standby" : Word(now.state()))
            .Number("h/s", static_cast<double>(now.hash_count() - before.hash_count()) / seconds, 1)
            .Number("busy%", 100 * std::min(busy, 1.0), 0)
            .Count("hashes", now.hash_count())
            .Count("wrong", now.mismatch_count())
            .Text("key memory",
                  FormatSize(now.key_memory_used_bytes()) + " of " + FormatSize(now.key_memory_limit_bytes()))
            .Text("failure", now.failure()));
  }
  return Columns(records);
}

std::string QueueTable(const Info& info) {
  std::vector<Record> records;
  for (const v1::Queue& queue : info.queues()) {
    records.push_back(Record()
                          .Text("queue", Word(queue.priority()))
                          .Text("hashes", absl::StrFormat("%d of %d", queue.hash_count(), queue.max_hash_count()))
                          .Text("size", FormatSize(queue.size_bytes()) + " of " + FormatSize(queue.max_size_bytes())));
  }
  return Columns(records);
}

std::string KeyTable(const v1::ListKeysResponse& keys) {
  std::vector<Record> records;
  for (const v1::Key& key : keys.keys()) records.push_back(KeyRecord(key));
  return records.empty() ? "No keys are held." : Columns(records);
}

std::string KeyKernelsText(const v1::KeyKernels& kernels) {
  std::string text = absl::StrFormat("for keys: %d assembled, %d compiled, %d failed", kernels.assembled_count(),
                                     kernels.compiled_count(), kernels.failed_count());
  if (kernels.failed_count() == 0) return text;
  return absl::StrCat(text, "; a key without one is slower; last failure: ", kernels.last_failure());
}

std::string Line(const std::string& name, const std::string& value) {
  return absl::StrFormat("%-11s %s", Printable(name), Printable(value));
}

// What seldom or never changes while a server runs.
std::string Facts(const Info& info) {
  std::vector<std::string> lines;
  const auto add = [&lines](const std::string& name, const std::string& value) { lines.push_back(Line(name, value)); };
  const auto name_of = [](std::string* out, const v1::Algorithm& algorithm) { *out += algorithm.name(); };
  const v1::Limits& limits = info.limits();
  add("back end", info.backend_reason());
  add("mode", (info.mode() == v1::MODE_UNSPECIFIED ? "auto" : Word(info.mode())) + ": " + info.mode_reason());
  add("algorithms", absl::StrJoin(info.algorithms(), " ", name_of));
  add("limits",
      absl::StrFormat("key %s, input %s, block %s, %d items and %s a request", FormatSize(limits.max_key_bytes()),
                      FormatSize(limits.max_input_bytes()), FormatSize(limits.max_block_bytes()),
                      limits.max_item_count(), FormatSize(limits.max_request_bytes())));
  for (const v1::Device& device : info.devices()) {
    add(device.name(), absl::StrFormat("%s; workers: %d; scratchpads: %s", device.model(), device.worker_count(),
                                       FormatSize(device.scratchpad_bytes())));
    if (!device.uuid().empty()) add("  GPU", device.uuid() + " at PCI " + device.pci_address());
    add("  code", device.code_path());
    if (device.has_key_kernels()) add("  kernels", KeyKernelsText(device.key_kernels()));
    for (const auto& [name, mode] : {std::pair{"  light", &device.light()}, std::pair{"  fast", &device.fast()}}) {
      add(name, mode->available() ? absl::StrFormat("about %.0f H/s in batches of %d; %s", mode->hashes_per_second(),
                                                    mode->full_batch_size(), mode->placement())
                                  : "unavailable: " + mode->placement());
    }
  }
  return absl::StrJoin(lines, "\n");
}

std::string View(const std::string& address, const InfoAndKeys& now, const Info& earlier, bool with_facts) {
  const Info& info = now.info;
  std::string title = Printable(absl::StrFormat("%s  rxhashd %s, %s, up %s", address, info.version(),
                                                Word(info.state()), ClockTime(UptimeSeconds(info))));
  for (const v1::Problem& problem : info.problems()) {
    absl::StrAppend(&title, "\n", Line("PROBLEM", problem.message()), "\n", Line("  advice", problem.advice()));
  }
  if (with_facts) title += "\n" + Facts(info);
  return absl::StrJoin({title, DeviceTable(info, earlier), QueueTable(info), KeyTable(now.keys)}, "\n\n");
}

// The server's address, followed by the fields of its answer in protobuf's JSON form.
std::string JsonView(const std::string& address, const Info& info) {
  google::protobuf::util::JsonPrintOptions options;
  options.preserve_proto_field_names = true;
#if GOOGLE_PROTOBUF_VERSION < 5026000
  options.always_print_primitive_fields = true;
#else
  options.always_print_fields_with_no_presence = true;
#endif
  std::string fields;
  std::string json = Record().Text("server", address).Json();
  if (!google::protobuf::util::MessageToJsonString(info, &fields, options).ok()) return json;
  json.back() = ',';
  return json + fields.substr(1);
}

// Replaces the terminal's contents with as much of `text` as fits.
std::string Screen(const std::string& text) {
  winsize size{};
  const bool sized = ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row > 1;
  std::vector<std::string> lines = absl::StrSplit(text, '\n');
  if (sized) {
    lines.resize(std::min<size_t>(lines.size(), size.ws_row - 1));
    for (std::string& line : lines) line = line.substr(0, size.ws_col - 1);
  }
  return "\x1b[H" + absl::StrJoin(lines, "\x1b[K\n") + "\x1b[J";
}

absl::StatusOr<InfoAndKeys> AskForInfo(const client::Client& server) {
  InfoAndKeys answer;
  RXHASH_ASSIGN_OR_RETURN(answer.info, server.GetServerInfo());
  RXHASH_ASSIGN_OR_RETURN(answer.keys, server.ListKeys());
  return answer;
}

Outcome RunInfo(Common& common, const InfoOptions& options) {
  RXHASH_ASSIGN_OR_RETURN(const client::Client client, common.servers.Connect());
  RXHASH_ASSIGN_OR_RETURN(const std::vector<client::Client> servers, DistinctServers(client));
  const bool live = options.watch && !common.json;
  std::vector<std::deque<Info>> recent(servers.size());
  for (int64_t shown = 1;; ++shown) {
    Exit exit = Exit::kOk;
    std::vector<std::string> views;
    const auto answers = AskEach(servers, &AskForInfo);
    for (size_t i = 0; i < answers.size(); ++i) {
      const std::string address = servers[i].address();
      if (const auto& now = answers[i]; now.ok()) {
        const Info earlier = Remember(recent[i], now->info);
        views.push_back(common.json ? JsonView(address, now->info) : View(address, *now, earlier, !options.watch));
        continue;
      }
      exit = Exit::kFailed;
      const absl::Status& fault = answers[i].status();
      if (common.json) views.push_back(Record().Text("server", address).Append(FailureRecord(fault)).Json());
      live ? views.push_back(Printable(address + "  " + MessageOf(fault))) : WarnOfFailure(MessageOf(fault));
    }
    std::string text = absl::StrJoin(views, common.json ? "\n" : "\n\n");
    if (live) text = isatty(STDOUT_FILENO) != 0 ? Screen(text) : absl::StrCat(text, "\n");
    if (!views.empty() && !PrintLine(text)) return OutputStatus();
    if (!options.watch || shown == options.count) return exit;
    std::this_thread::sleep_for(Milliseconds(options.interval_seconds));
  }
}

}  // namespace

void AddInfoCommand(CLI::App& app, Commands& commands) {
  InfoOptions& info = commands.Add("info", RunInfo);
  CLI::App& show = AddCommand(app, "info", "Show each server's problems, devices, limits, queues and keys",
                              "Example: rxhash info --watch");
  auto* watch = show.add_flag("--watch", info.watch, "Keep showing rates, queues and keys as they change");
  AddSeconds(show, "--interval", info.interval_seconds, "The time between views [1]")->needs(watch);
  AddWhole(show, "--count", info.count, 1, kLargestCount, "Stop after this many views")->needs(watch);
}

}  // namespace rxhash::cli
