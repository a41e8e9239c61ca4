#include "server/config/settings.h"

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "absl/time/time.h"
#include "engine/service/algorithm_file.h"
#include "engine/system/status.h"
#include "engine/text/sizes.h"
#include "engine/text/text.h"

namespace rxhash::server {
namespace {

using Setter = std::function<absl::Status(std::string_view)>;

template <typename T, typename Parse>
Setter Parsed(T& target, Parse parse) {
  return [&target, parse = std::move(parse)](std::string_view text) {
    const auto value = parse(text);
    if (value.ok()) target = *value;
    return value.status();
  };
}

template <typename T>
Setter Number(T& target, std::type_identity_t<T> least, std::type_identity_t<T> most) {
  return Parsed(target, [=](std::string_view text) -> absl::StatusOr<T> {
    T value{};
    const bool parsed =
        text.starts_with("0x") ? absl::SimpleHexAtoi(ToAbsl(text), &value) : absl::SimpleAtoi(ToAbsl(text), &value);
    if (parsed && value >= least && value <= most) return value;
    return absl::InvalidArgumentError(absl::StrCat("expected a whole number from ", least, " to ", most));
  });
}

template <typename T>
Setter Choice(T& target, const std::vector<std::pair<std::string, T>>& choices) {
  return Parsed(target, [choices](std::string_view text) -> absl::StatusOr<T> {
    std::vector<std::string> names;
    for (const auto& [name, value] : choices) {
      if (absl::AsciiStrToLower(ToAbsl(text)) == name) return value;
      names.push_back(name);
    }
    return absl::InvalidArgumentError(absl::StrCat("expected one of ", absl::StrJoin(names, ", ")));
  });
}

absl::StatusOr<bool> ParseSwitch(std::string_view text) {
  const std::string lower = absl::AsciiStrToLower(ToAbsl(text));
  bool value = lower == "on";
  if (value || lower == "off" || absl::SimpleAtob(lower, &value)) return value;
  return absl::InvalidArgumentError("expected true or false");
}

Setter Switch(bool& target) { return Parsed(target, ParseSwitch); }

Setter Path(std::string& target) {
  return Parsed(target, [](std::string_view text) -> absl::StatusOr<std::string> {
    if (text.empty()) return absl::InvalidArgumentError("expected a file's path");
    return std::string(text);
  });
}

Setter Size(size_t& target, size_t most = size_t{1} << 50) {
  return Parsed(target, [most](std::string_view text) -> absl::StatusOr<size_t> {
    const std::optional<double> bytes = ParseSize(text);
    if (!bytes) return absl::InvalidArgumentError("expected a size such as 65536, 512MiB or 2.5GiB");
    if (*bytes >= 1 && *bytes <= static_cast<double>(most)) return static_cast<size_t>(*bytes);
    return absl::InvalidArgumentError(absl::StrCat("expected from 1 to ", most, " bytes"));
  });
}

absl::StatusOr<Duration> ParseSpan(std::string_view text) {
  const std::string with_unit =
      absl::StrCat(ToAbsl(text), !text.empty() && absl::ascii_isdigit(text.back()) ? "s" : "");
  absl::Duration span;
  if (!absl::ParseDuration(with_unit, &span) || span < absl::ZeroDuration() || span > absl::Hours(24)) {
    return absl::InvalidArgumentError("expected a time of up to 24h, such as 500ms, 30s or 2m");
  }
  return absl::ToChronoNanoseconds(span);
}

absl::StatusOr<double> ParsePositiveSeconds(std::string_view text) {
  RXHASH_ASSIGN_OR_RETURN(const Duration span, ParseSpan(text));
  if (span == Duration::zero()) return absl::InvalidArgumentError("expected more than 0s");
  return ToSeconds(span);
}

absl::StatusOr<double> ParseFraction(std::string_view text) {
  double value = 0;
  if (absl::SimpleAtod(ToAbsl(text), &value) && value >= 0 && value <= 1) return value;
  return absl::InvalidArgumentError("expected a number from 0 to 1");
}

absl::StatusOr<std::optional<Endpoint>> ParseOptionalEndpoint(std::string_view text) {
  if (text == "off") return std::optional<Endpoint>();
  return Endpoint::Resolve(text);
}

absl::StatusOr<const randomx::Algorithm*> ParseOptionalAlgorithm(std::string_view text) {
  if (text == "off") return nullptr;
  return service::AlgorithmNamed(text);
}

// A browser sends an origin without a path or its scheme's usual port, so one with either would never match.
Setter Origins(std::vector<std::string>& origins) {
  return [&origins](std::string_view text) {
    for (const absl::string_view part : absl::StrSplit(ToAbsl(text), ',')) {
      const std::string& origin = origins.emplace_back(absl::AsciiStrToLower(absl::StripAsciiWhitespace(part)));
      const std::pair<std::string, std::string> halves = absl::StrSplit(origin, absl::MaxSplits("://", 1));
      if (origin != "*" && (halves.second.empty() || halves.second.find_first_of("/* ") != std::string::npos)) {
        return absl::InvalidArgumentError("expected * or an origin such as https://example.com, with no path");
      }
      if (origin.ends_with(halves.first == "https" ? ":443" : ":80")) {
        return absl::InvalidArgumentError("leave out the port, as browsers do where it is the usual one");
      }
    }
    return absl::OkStatus();
  };
}

Setter WarmKeys(std::vector<scheduler::KeyRequest>& keys, bool pin) {
  return [&keys, pin](std::string_view text) {
    for (absl::string_view hex : absl::StrSplit(ToAbsl(text), ',')) {
      hex = absl::StripAsciiWhitespace(hex);
      const size_t colon = hex.find(':');
      const auto algorithm =
          service::AlgorithmNamed(colon == absl::string_view::npos ? "" : ToStd(hex.substr(0, colon)));
      if (!algorithm.ok()) return algorithm.status();
      const std::optional<std::string> key = FromHex(ToStd(absl::StripPrefix(hex.substr(colon + 1), "0x")));
      if (!key || hex.empty()) return absl::InvalidArgumentError("expected [ALGORITHM:]HEX, with whole bytes of hex");
      keys.push_back({.id = keys::KeyId(**algorithm, AsBytes(*key)), .pin = pin});
    }
    return absl::OkStatus();
  };
}

Setter SelfTest(std::vector<scheduler::KnownAnswer>& answers) {
  return Parsed(answers, [](std::string_view text) -> absl::StatusOr<std::vector<scheduler::KnownAnswer>> {
    RXHASH_ASSIGN_OR_RETURN(const bool on, ParseSwitch(text));
    return on ? scheduler::StandardKnownAnswers() : std::vector<scheduler::KnownAnswer>();
  });
}

Setter AlgorithmFile(std::vector<scheduler::KnownAnswer>& answers) {
  return [&answers](std::string_view path) -> absl::Status {
    RXHASH_ASSIGN_OR_RETURN(const auto definition, service::ReadAlgorithmFile(std::string(path)));
    RXHASH_ASSIGN_OR_RETURN(answers.emplace_back(), service::Register(definition));
    return absl::OkStatus();
  };
}

std::vector<Setting> NetworkSettings(Options& o) {
  const std::string group = "Listening and access";
  return {
      {group, "listen", "ADDRESS", "gRPC, at HOST:PORT or unix:PATH (127.0.0.1:39094)",
       Parsed(o.listen, Endpoint::Resolve)},
      {group, "metrics-listen", "ADDRESS", "/status, /metrics and the probes, or off (127.0.0.1:39095)",
       Parsed(o.metrics_listen, ParseOptionalEndpoint)},
      {group, "http-listen", "ADDRESS", "The HTTP API: JSON, calc_pow, and that of randomx-service (off)",
       Parsed(o.http_listen, ParseOptionalEndpoint)},
      {group, "http-algorithm", "NAME", "What randomx-service's routes compute, or off (rx/0)",
       Parsed(o.http_algorithm, ParseOptionalAlgorithm)},
      {group, "http-origin", "ORIGIN", "Let web pages of this origin call the HTTP API; may be repeated",
       Origins(o.http_origins), true},
      {group, "pool-listen", "ADDRESS", "MoneroOcean's verifier protocol, which has no TLS or tokens (off)",
       Parsed(o.pool_listen, ParseOptionalEndpoint)},
      {group, "tls-cert", "FILE", "Serve TLS with this PEM certificate chain", Path(o.access.tls_certificate_file)},
      {group, "tls-key", "FILE", "Its private key, in unencrypted PEM", Path(o.access.tls_key_file)},
      {group, "tls-client-ca", "FILE", "Require client certificates from these authorities",
       Path(o.access.tls_client_ca_file)},
      {group, "token-file", "FILE", "Require a bearer token. A line is TOKEN [name=NAME] [may=RIGHTS]",
       Path(o.access.token_file)},
      {group, "allow-insecure", "", "Serve beyond loopback without TLS, so that any tokens travel in the clear",
       Switch(o.access.allow_insecure)},
  };
}

std::vector<Setting> DeviceSettings(Options& o) {
  using enum BackendChoice;
  const std::string group = "Devices";
  return {
      {group, "backend", "auto|cpu|cuda|both",
       "auto uses the CPU and any GPU; both needs a GPU; cuda spares the CPU too (auto)",
       Choice(o.backend, {{"auto", kAuto}, {"cpu", kCpu}, {"cuda", kCuda}, {"both", kBoth}})},
      {group, "algorithm-file", "FILE", "Also serve the variant of RandomX that it defines; may be repeated",
       AlgorithmFile(o.defined_algorithms), true},
      {group, "cpu-threads", "N", "Hashing threads (0: the cores, within the container's limit)",
       Number(o.cpu.threads, 0, 4096)},
      {group, "cpu-path", "NAME", "interpreter, jit, avx2 or avx512 (auto)", Parsed(o.cpu.path, cpu::ParseCodePath)},
      {group, "cpu-aes", "", "Use the processor's AES instructions where it has them (true)",
       Switch(o.cpu.hardware_aes)},
      {group, "huge-pages", "", "Ask for huge pages (true)", Switch(o.cpu.huge_pages)},
      {group, "gpus", "0,1,...", "GPUs that must work, by CUDA number or UUID (all that are usable)",
       Parsed(o.gpu.gpus, cuda::ParseGpus)},
      {group, "gpu-memory", "SIZE", "The budget of each logical device (nearly all that is free)",
       Size(o.gpu.memory_bytes)},
      {group, "gpu-placement", "PLACEMENT", "Where datasets lie: partitioned, local=75,host=25, ... (auto)",
       Parsed(o.gpu.placement, cuda::ParsePlacement)},
      {group, "gpu-scratchpads", "N", "Hashes in flight on each GPU (0: from the budget)",
       Number(o.gpu.scratchpad_count, 0, 1 << 20)},
      {group, "gpu-warps", "N", "Warps on each multiprocessor (0: from the tuning table)",
       Number(o.gpu.warps_per_multiprocessor, 0, 64)},
      {group, "gpu-slice-iterations", "N", "VM iterations in a kernel launch (0: as many as keep it short)",
       Number(o.gpu.slice_iterations, 0, 1 << 16)},
      {group, "gpu-assembler", "", "Write each key's machine code directly, where a GPU passes its trial (true)",
       Switch(o.gpu.assemble_keys)},
  };
}

std::vector<Setting> KeySettings(scheduler::Options& o) {
  using enum scheduler::ModePolicy;
  const std::string keys = "Keys";
  const std::string trust = "Trust in results";
  return {
      {keys, "mode", "auto|light|fast", "Build the datasets that traffic pays for, none, or all that fit (auto)",
       Choice(o.mode, {{"auto", kAuto}, {"light", kLight}, {"fast", kFast}})},
      {keys, "host-memory", "SIZE", "The budget for caches and datasets (about half of the memory)",
       Size(o.host_memory_bytes)},
      {keys, "max-builds", "N", "Keys built at once (0: from the CPU's threads)", Number(o.max_build_count, 0, 4096)},
      {keys, "warm-key", "[ALGORITHM:]HEX", "Build this key before reporting ready; may be repeated",
       WarmKeys(o.warm_keys, false), true},
      {keys, "pin-key", "[ALGORITHM:]HEX", "Build this key before reporting ready, and never evict it",
       WarmKeys(o.warm_keys, true), true},
      {trust, "self-test", "", "Check each device against known answers before it serves (true)",
       SelfTest(o.known_answers)},
      {trust, "recheck-rejected", "", "Recompute on the CPU what a GPU finds invalid (true)",
       Switch(o.recheck_rejected)},
      {trust, "recheck-blocks", "", "Recompute on the CPU what meets a block difficulty (true)",
       Switch(o.recheck_blocks)},
      {trust, "audit-fraction", "0..1", "The fraction of a GPU's other hashes that the CPU spot-checks (0.001)",
       Parsed(o.spot_check_fraction, ParseFraction)},
      {trust, "stall-timeout", "TIME",
       "Take out a GPU whose batch is this late; exit if a port is stuck this long (30s)",
       Parsed(o.stall_seconds, ParsePositiveSeconds)},
  };
}

std::vector<Setting> LimitSettings(Options& o) {
  constexpr size_t kMost = 1 << 30;
  const std::string group = "Limits";
  return {
      {group, "max-key-size", "SIZE", "A key (256)", Size(o.item_limits.key_bytes, kMost)},
      {group, "max-input-size", "SIZE", "An input or hashing blob (64KiB)", Size(o.item_limits.input_bytes, kMost)},
      {group, "max-block-size", "SIZE", "A whole block (4MiB)", Size(o.item_limits.block_bytes, kMost)},
      {group, "max-items", "N", "Items in a request (65536)", Number(o.limits.item_count, 1, 1 << 22)},
      {group, "max-request-size", "SIZE", "A request message (16MiB)", Size(o.limits.request_bytes, kMost)},
      {group, "max-connections", "N", "On each port, as far as the limit on open files allows (4096)",
       Number(o.limits.connection_count, 1, kMost)},
      {group, "max-in-flight", "SIZE", "Unfinished uploads, streams' requests and unread answers (256MiB)",
       Size(o.limits.in_flight_bytes)},
      {group, "max-streams", "N", "Open calls of VerifyStream (256)", Number(o.limits.stream_count, 1, kMost)},
      {group, "stream-window", "N", "Unanswered items at which a stream stops reading (0: from the queues)",
       Number(o.limits.stream_window_items, 0, kMost)},
      {group, "max-nonce-ranges", "N", "Open calls of HashNonces (256)",
       Number(o.engine.max_nonce_range_count, 1, kMost)},
      {group, "interactive-queue-hashes", "N", "Queued interactive hashes (0: about 2 s of work)",
       Number(o.engine.interactive.hash_count, 0, kMost)},
      {group, "interactive-queue-size", "SIZE", "Their bytes (64MiB)", Size(o.engine.interactive.bytes)},
      {group, "bulk-queue-hashes", "N", "Queued bulk hashes (0: about 30 s of work)",
       Number(o.engine.bulk.hash_count, 0, kMost)},
      {group, "bulk-queue-size", "SIZE", "Their bytes (256MiB)", Size(o.engine.bulk.bytes)},
  };
}

std::vector<Setting> ProcessSettings(Options& o) {
  using enum LogLevel;
  const std::string group = "Process";
  return {
      {group, "exit-on-device-loss", "", "Drain and exit when any device is lost for good, not only the last",
       Switch(o.exit_on_device_loss)},
      {group, "drain-delay", "TIME", "After SIGTERM, report not ready but accept work for this long (0s)",
       Parsed(o.drain_delay, ParseSpan)},
      {group, "drain-timeout", "TIME", "Then wait this long for accepted work (25s)",
       Parsed(o.drain_timeout, ParseSpan)},
      {group, "bulk-niceness", "N", "Added to the nice value of bulk threads (5)",
       Number(o.engine.bulk_niceness, 0, 19)},
      {group, "log-format", "text|json", "One line for each event, on standard error (text)",
       Choice(o.log_format, {{"text", LogFormat::kText}, {"json", LogFormat::kJson}})},
      {group, "log-level", "LEVEL", "debug, info, warning or error (info)",
       Choice(o.log_level, {{"debug", kDebug}, {"info", kInfo}, {"warning", kWarning}, {"error", kError}})},
  };
}

}  // namespace

std::vector<Setting> SettingsOf(Options& options) {
  std::vector<Setting> all;
  for (const auto& group : {NetworkSettings(options), DeviceSettings(options), KeySettings(options.engine),
                            LimitSettings(options), ProcessSettings(options)}) {
    all.insert(all.end(), group.begin(), group.end());
  }
  return all;
}

}  // namespace rxhash::server
