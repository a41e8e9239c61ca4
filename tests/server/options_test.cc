#include "server/config/options.h"

#include "engine/text/files.h"
#include "engine/text/text.h"
#include "server/config/invocation.h"
#include "server/config/settings.h"
#include "server/config/tokens.h"
#include "tests/server/clients.h"
#include "tests/support/vectors.h"

namespace rxhash::server {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using Variables = std::map<std::string, std::string>;

Options OptionsFrom(const std::vector<std::string>& flags, const Variables& variables = {}) {
  const absl::StatusOr<Invocation> invocation = ReadInvocation(flags, variables);
  EXPECT_TRUE(invocation.ok()) << invocation.status();
  return invocation.ok() ? invocation->options : Options();
}

std::string Complaint(const std::vector<std::string>& flags, const Variables& variables = {}) {
  return std::string(ReadInvocation(flags, variables).status().message());
}

TEST(Options, DefaultToLoopback) {
  const Options options = OptionsFrom({});
  EXPECT_EQ(options.listen.ToString(), "127.0.0.1:39094");
  EXPECT_EQ(options.metrics_listen->ToString(), "127.0.0.1:39095");
  EXPECT_FALSE(options.http_listen.has_value());
}

TEST(Options, ReachTheBackEndsAndTheEngine) {
  const Options options = OptionsFrom({"--backend",
                                       "cuda",
                                       "--mode=fast",
                                       "--cpu-threads=3",
                                       "--gpus=0,0,1",
                                       "--gpu-memory=2.5GiB",
                                       "--host-memory=4GB",
                                       "--gpu-placement=local=75,host=25",
                                       "--gpu-scratchpads=4100",
                                       "--gpu-warps=8",
                                       "--gpu-slice-iterations=64",
                                       "--self-test=false",
                                       "--recheck-blocks=off",
                                       "--drain-timeout=1500ms",
                                       "--drain-delay=2",
                                       "--warm-key=00FF,rx/2:0x61",
                                       "--pin-key",
                                       "62",
                                       "--metrics-listen=off",
                                       "--gpu-assembler=false"});
  EXPECT_EQ(options.backend, BackendChoice::kCuda);
  EXPECT_EQ(options.engine.mode, scheduler::ModePolicy::kFast);
  EXPECT_EQ(options.cpu.threads, 3);
  EXPECT_THAT(options.gpu.gpus, ElementsAre(0, 0, 1));
  EXPECT_EQ(options.gpu.memory_bytes, size_t{2560} << 20);
  EXPECT_EQ(options.engine.host_memory_bytes, 4'000'000'000);
  EXPECT_EQ(options.gpu.placement->host, 25);
  EXPECT_EQ(options.gpu.scratchpad_count, 4100);
  EXPECT_EQ(options.gpu.warps_per_multiprocessor, 8);
  EXPECT_EQ(options.gpu.slice_iterations, 64);
  EXPECT_FALSE(options.gpu.assemble_keys);
  EXPECT_TRUE(options.engine.known_answers.empty());
  EXPECT_FALSE(options.engine.recheck_blocks);
  EXPECT_EQ(options.drain_timeout, std::chrono::milliseconds(1500));
  EXPECT_EQ(options.drain_delay, std::chrono::seconds(2));
  EXPECT_FALSE(options.metrics_listen.has_value());
  std::map<std::string, bool> pins;
  for (const scheduler::KeyRequest& key : options.engine.warm_keys) pins[ToHex(key.id.bytes)] = key.pin;
  EXPECT_EQ(pins, (std::map<std::string, bool>{{"00ff", false}, {"61", false}, {"62", true}}));
}

TEST(Options, FlagsOverrideVariablesAndVariablesTheFile) {
  const test::TempFolder folder;
  const std::string file = folder.Write("conf", "cpu-threads = 1\nmax-items = 1\nmax-streams = 1\n");
  const Options options =
      OptionsFrom({"--cpu-threads=9", "--cpu-threads=3"},
                  {{"RXHASH_CONFIG", file}, {"RXHASH_CPU_THREADS", "2"}, {"RXHASH_MAX_ITEMS", "2"}});
  EXPECT_EQ(options.cpu.threads, 3);
  EXPECT_EQ(options.limits.item_count, 2);
  EXPECT_EQ(options.limits.stream_count, 1);
}

TEST(Options, VariablesMayEndInACarriageReturn) {
  const test::TempFolder folder;
  const Options options =
      OptionsFrom({}, {{"RXHASH_CONFIG", folder.Write("conf", "cpu-threads = 3") + "\r"}, {"RXHASH_MAX_ITEMS", "\r"}});
  EXPECT_EQ(options.cpu.threads, 3);
  EXPECT_EQ(options.limits.item_count, Options().limits.item_count);
}

TEST(Options, ReadAFileAsEditorsSaveIt) {
  const test::TempFolder folder;
  const Options options =
      OptionsFrom({"--config", folder.Write("conf",
                                            "\xEF\xBB\xBFmode=Light\r\n\r\n# note\r\n  Host_Memory = 1 GiB  # why\r\n"
                                            "token-file = \"a #1.txt\" # why\r\nwarm-key = 61\r\nwarm-key = 62")});
  EXPECT_EQ(options.engine.mode, scheduler::ModePolicy::kLight);
  EXPECT_EQ(options.engine.host_memory_bytes, 1 << 30);
  EXPECT_EQ(options.access.token_file, "a #1.txt");
  EXPECT_EQ(options.engine.warm_keys.size(), 2);
}

TEST(Options, BadFilesAreNamedWithTheLine) {
  const test::TempFolder folder;
  const auto complaint = [&](const std::string& text) { return Complaint({"--config", folder.Write("conf", text)}); };
  EXPECT_THAT(complaint("\n\nmode = quick"), HasSubstr("conf:3: mode \"quick\": expected one of auto, light, fast"));
  EXPECT_THAT(complaint("lisen = x"), HasSubstr("conf:1: there is no setting \"lisen\""));
  EXPECT_THAT(complaint("mode = fast\nmode = light"), HasSubstr("conf:2: mode is set twice"));
  EXPECT_THAT(complaint("mode = 'fast"), HasSubstr("conf:1: expected NAME = VALUE"));
  EXPECT_THAT(complaint(std::string("\xFF\xFEm\0o\0", 6)), HasSubstr("UTF-16"));
  for (const char* token : {"c2VjcmV0", "c2VjcmV0=", "c2VjcmV0=="}) {
    EXPECT_THAT(complaint(token), AllOf(HasSubstr("conf:1: expected"), Not(HasSubstr("cm"))));
  }
  EXPECT_THAT(Complaint({"--config", folder.Path("absent")}), HasSubstr("No such file"));
  EXPECT_THAT(Complaint({"--config", folder.Path("")}), HasSubstr("Is a directory"));
}

TEST(Options, BadValuesNameTheirSourceAndCause) {
  for (const auto& [flag, cause] : std::map<std::string, std::string>{
           {"--listen=39094", "expected HOST:PORT"},
           {"--listen=::1:1", "expected HOST:PORT"},
           {"--listen=127.0.0.1:65536", "from 0 to 65535"},
           {"--listen=unix:", "1 to 107 bytes"},
           {"--listen=unix:" + std::string(108, 'p'), "1 to 107 bytes"},
           {"--cpu-threads=-1", "whole number"},
           {"--host-memory=4 gigs", "expected a size"},
           {"--host-memory=0", "expected from 1"},
           {"--max-request-size=2GiB", "to 1073741824 bytes"},
           {"--gpus=0,,1", "device numbers"},
           {"--audit-fraction=nan", "from 0 to 1"},
           {"--drain-timeout=-1s", "expected a time"},
           {"--stall-timeout=0", "more than 0s"},
           {"--warm-key=abc", "whole bytes of hex"},
           {"--warm-key=rx/9:00", "unknown algorithm"},
           {"--self-test=maybe", "true or false"},
       }) {
    EXPECT_THAT(Complaint({flag}), AllOf(HasSubstr(flag.substr(0, flag.find('='))), HasSubstr(cause)));
  }
  EXPECT_THAT(Complaint({"--nothing"}), HasSubstr("--nothing"));
  EXPECT_THAT(Complaint({"--max-key-size=1", "--warm-key=0000"}), HasSubstr("the limit is 1"));
  EXPECT_THAT(Complaint({"--mode=fast"}, {{"RXHASH_MODE", "quick"}}), HasSubstr("RXHASH_MODE \"quick\""));
  EXPECT_THAT(ReadInvocation(
                  {}, {{"RXHASH_MOOD", "fast"}, {"RXHASH_SERVER", "x"}, {"RXHASH_DROP_IN_SERVER", "x"}, {"PATH", "/"}})
                  ->unknown_variables,
              ElementsAre("RXHASH_MOOD"));
}

// These only read the settings; nothing is bound.
TEST(Options, ListeningBeyondLoopbackNeedsProtectionOrTheFlag) {
  for (const std::string flag : {"--listen=0.0.0.0:0", "--http-listen=[::]:0", "--metrics-listen=0.0.0.0:0"}) {
    EXPECT_THAT(Complaint({flag}), HasSubstr("--allow-insecure"));
    EXPECT_THAT(Complaint({flag, "--allow-insecure=false"}), HasSubstr("--allow-insecure"));
    EXPECT_EQ(Complaint({flag, "--allow-insecure"}), "");
    EXPECT_EQ(Complaint({flag, "--token-file=t", "--allow-insecure"}), "");
    EXPECT_EQ(Complaint({flag, "--tls-cert=c", "--tls-key=k"}), "");
  }
  for (const std::string flag : {"--listen=0.0.0.0:0", "--http-listen=[::]:0"}) {
    EXPECT_THAT(Complaint({flag, "--token-file=t"}), AllOf(HasSubstr("in the clear"), HasSubstr("--allow-insecure")));
  }
  EXPECT_EQ(Complaint({"--metrics-listen=0.0.0.0:0", "--token-file=t"}), "");  // That port takes no token.
  EXPECT_EQ(Complaint({"--listen=[::1]:0", "--http-listen=localhost:0"}), "");
  EXPECT_THAT(Complaint({"--tls-cert=c"}), HasSubstr("go together"));
  EXPECT_THAT(Complaint({"--tls-client-ca=c"}), HasSubstr("needs --tls-cert"));
  EXPECT_THAT(Complaint({"--token-file", ""}), HasSubstr("--token-file"));
}

TEST(Options, EverySettingIsInTheHelpAndTheManual) {
  const std::string help = ReadInvocation({"--help-all"}, {})->text;
  const std::string short_help = ReadInvocation({"--help"}, {})->text;
  const std::string manual = ReadSmallFile(test::SourceDir() / "docs/reference/server.md", "the test").value();
  Options options;
  for (const Setting& setting : SettingsOf(options)) {
    EXPECT_THAT(help, HasSubstr("--" + setting.name + " "));
    EXPECT_NE(manual.find("`--" + setting.name + "`"), std::string::npos) << setting.name;
  }
  const auto is_shown = [&](const Setting& it) { return short_help.find("  --" + it.name + " ") != std::string::npos; };
  EXPECT_EQ(std::ranges::count_if(SettingsOf(options), is_shown), 12);
  EXPECT_THAT(short_help, HasSubstr("--help-all"));
}

TEST(Tokens, AdmitOnlyWholeTokensOfTheFile) {
  const test::TempFolder folder;
  Tokens tokens(folder.Write("tokens",
                             "\xEF\xBB\xBF"
                             "alpha\r\n# gamma\r\n\r\n  beta \r\n"));
  EXPECT_FALSE(tokens.Identify("Bearer alpha").ok());
  ASSERT_TRUE(tokens.Load().ok());
  EXPECT_EQ(tokens.Identify("Bearer alpha")->client, "token 1");
  EXPECT_EQ(tokens.Identify("bearer  beta")->client, "token 2");
  for (const char* header : {"", "alpha", "Bearer ", "Bearer alph", "Bearer alphaa", "Bearer # gamma", "Basic alpha"}) {
    EXPECT_TRUE(absl::IsUnauthenticated(tokens.Identify(header).status())) << header;
  }
}

TEST(Tokens, ABadFileIsRefusedUnquotedAndChangesNothing) {
  const test::TempFolder folder;
  Tokens tokens(folder.Write("tokens", "alpha"));
  ASSERT_TRUE(tokens.Load().ok());
  folder.Write("tokens", "beta\nmy secret");
  EXPECT_THAT(tokens.Load().ToString(), AllOf(HasSubstr("tokens:2"), Not(HasSubstr("secret"))));
  folder.Write("tokens", "# none\n");
  EXPECT_THAT(tokens.Load().ToString(), HasSubstr("holds no token"));
  EXPECT_EQ(tokens.Identify("Bearer alpha")->client, "");
  EXPECT_FALSE(tokens.Identify("Bearer beta").ok());
}

TEST(Tokens, MayHaveANameAndRights) {
  const test::TempFolder folder;
  Tokens tokens(folder.Write("tokens", "a== name=pool-a\tmay=verify,info # old\r\nb may=keys name=pool-a\nc#\nc#\n"));
  ASSERT_EQ(tokens.Load(), absl::OkStatus());
  const Identity a = tokens.Identify("Bearer a==").value(), b = tokens.Identify("Bearer b").value();
  EXPECT_EQ(std::tuple(a.name, a.client), std::tuple(b.name, b.client));
  EXPECT_EQ(a.rights.to_string() + " " + b.rights.to_string(), "10001 01000");
  EXPECT_TRUE(tokens.Identify("Bearer c#")->rights.all());
  EXPECT_THAT(tokens.Names(), ElementsAre("pool-a", "pool-a", "unnamed", "unnamed"));
  EXPECT_FALSE(tokens.Identify("Bearer b may=keys name=pool-a").ok());
}

TEST(Tokens, ALineThatCouldGiveMoreThanWasMeantIsRefused) {
  const test::TempFolder folder;
  for (const std::string line : {"t may=", "t may=verify,", "t may=verify, hash", "t may=secret", "t mya=verify",
                                 "t may=verify may=hash", "t name=", "t name=a name=b", "t name=se\"cret",
                                 "t name=unnamed", "name=secret", "may=verify secret", "first may=verify"}) {
    Tokens tokens(folder.Write("tokens", "first\n" + line));
    EXPECT_THAT(tokens.Load().ToString(), AllOf(HasSubstr("tokens:2: "), Not(HasSubstr("cret")))) << line;
  }
}

}  // namespace
}  // namespace rxhash::server
