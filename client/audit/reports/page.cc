#include "client/audit/reports/page.h"

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "client/audit/checks/confirmation.h"
#include "client/audit/reports/figures.h"
#include "client/audit/reports/page_style.h"
#include "client/audit/reports/plots.h"
#include "engine/text/text.h"

namespace rxhash::audit {
namespace {

using Sentences = std::vector<std::string>;

// The functions that give sentences give plain text. It becomes markup only here, and in those that call this.
std::string Markup(const std::string& text) {
  return absl::StrReplaceAll(Printable(text), {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}});
}

std::string Paragraph(const std::string& text) { return "<p>" + Markup(text) + "</p>\n"; }

std::string List(const Sentences& sentences) {
  std::string items;
  for (const std::string& sentence : sentences) absl::StrAppend(&items, "<li>", Markup(sentence), "</li>\n");
  return items.empty() ? "" : "<ul>\n" + items + "</ul>\n";
}

std::string Table(const std::vector<Detail>& details, const char* value_tag = "span") {
  std::string rows;
  for (const auto& [name, value] : details) {
    absl::StrAppendFormat(&rows, "<tr><th>%s</th><td><%s>%s</%s></td></tr>\n", Markup(name), value_tag, Markup(value),
                          value_tag);
  }
  return rows.empty() ? "" : "<table>\n" + rows + "</table>\n";
}

std::string Section(const char* id, const char* title, const std::string& markup) {
  return markup.empty() ? "" : absl::StrFormat("<section id=\"%s\"><h2>%s</h2>\n%s</section>\n", id, title, markup);
}

std::string Figure(const char* title, const char* caption, const std::string& svg) {
  if (svg.empty()) return "";
  return absl::StrFormat("<figure><figcaption><b>%s</b> %s</figcaption><div>%s</div></figure>\n", title, caption, svg);
}

std::string Capitalized(std::string text) {
  text.front() = absl::ascii_toupper(text.front());
  return text;
}

std::string WorkText(const monero::Difficulty& work) { return WithCommas(monero::FormatDifficulty(work)); }

std::string RangeText(const Report& report, const Figures& figures) {
  const monero::Network* network = report.ledger->rules.network;
  return absl::StrFormat("blocks %s to %s of %s", WithCommas(figures.from), WithCommas(figures.last.height),
                         network == nullptr    ? "an unnamed network"
                         : network->is_private ? "a private network"
                                               : "Monero's " + std::string(network->name));
}

// What follows the result's name in the first sentence.
std::string Verdict(const Report& report, const Ending& ending) {
  if (ending.bad) {
    const size_t count = report.bad_blocks == nullptr ? 1 : report.bad_blocks->heights.size();
    const std::string height = WithCommas(ending.bad->height);
    if (count == 1) return absl::StrCat("the chain fails the audit at block ", height, ".");
    return absl::StrCat(WithCommas(count), " blocks fail the audit, the first at height ", height, ".");
  }
  if (ending.result == Ending::Result::kMisreported) {
    return "the blocks are good, but the source's own records of them are damaged or false.";
  }
  if (ending.result != Ending::Result::kGood) return "the audit did not finish, so it gives no verdict on the chain.";
  const Figures figures(report);
  if (report.sample == nullptr) {
    return absl::StrFormat("%s form one chain, and every RandomX proof of work in it is valid.",
                           RangeText(report, figures));
  }
  return absl::StrFormat("%s form one chain, and the %s proofs of work that were hashed, of %s, are valid.",
                         RangeText(report, figures), WithCommas(figures.valid_proofs),
                         WithCommas(figures.randomx_count));
}

std::string Header(const Report& report, const Ending& ending) {
  const std::string result = ResultName(report, ending);
  std::string more;
  if (!ending.cause.empty()) more = "The cause: " + ending.cause + ".";
  if (result == "sampled") more = Capitalized(SampleMeaning(report.sample->options.size)) + ".";
  return absl::StrFormat(
      "<header class=\"%s\"><h1><b>%s:</b> %s</h1>\n%s<p class=\"note\">An audit of proofs of work, made with rxhash "
      "%s "
      "at %s.</p></header>\n",
      result, Capitalized(result), Markup(Verdict(report, ending)), more.empty() ? "" : Paragraph(more), RXHASH_VERSION,
      TimeNow());
}

Sentences Proved(const Report& report) {
  if (!report.has_good_block()) return {"Nothing. No block counts as good."};
  const Figures figures(report);
  const monero::Rules& rules = report.ledger->rules;
  Sentences proved = {
      absl::StrFormat("Each of %s follows the one before it%s.", RangeText(report, figures),
                      rules.network == nullptr ? "" : ", and keeps the rules for versions, timestamps and heights"),
      absl::StrFormat("The last has the id %s, and is dated %s.", monero::FormatId(figures.last.id),
                      TimeOf(figures.last))};
  if (rules.network != nullptr) {
    proved.push_back(rules.fixed_difficulty
                         ? "Each was held to the difficulty " + WorkText(*rules.fixed_difficulty) + "."
                         : "Each block's difficulty was worked out from the blocks before it.");
  }
  if (report.sample == nullptr) {
    proved.push_back("All " + WithCommas(figures.valid_proofs) +
                     " RandomX proofs were hashed, and meet their difficulty.");
  } else {
    proved.push_back(absl::StrFormat(
        "Of %s RandomX proofs, %s were hashed, and meet their difficulty. They are the newest %d, and %s drawn at "
        "random in proportion to difficulty. A block that was chosen twice counts once.",
        WithCommas(figures.randomx_count), WithCommas(figures.valid_proofs),
        std::min<uint64_t>(kNewestBlocks, figures.randomx_count), WithCommas(report.sample->options.size)));
  }
  if (const auto later = AwaitedCheckpoint(*report.ledger); later && !report.has_expected_id) {
    proved.push_back("The chain goes on to meet Monero's checkpoint at height " + WithCommas(*later) + ".");
  }
  return proved;
}

Sentences TakenOnTrust(const Report& report) {
  if (!report.has_good_block()) return {};
  const Figures figures(report);
  Sentences trusted;
  for (const std::string& phrase : Trusted(report)) trusted.push_back(Capitalized(phrase) + ".");
  if (report.has_expected_id) trusted.emplace_back("The id that the auditor gave for the last block.");
  if (!figures.checkpoints.empty()) trusted.emplace_back("Monero's checkpoints, as rxhash lists them.");
  if (const auto earlier = EarlierRuns(report); !earlier.empty()) {
    trusted.push_back("The auditor's state file, for what earlier runs checked up to height " +
                      WithCommas(earlier.back().to) + ".");
  }
  trusted.emplace_back("The devices that computed the hashes, and the person who made this page. It is not signed.");
  trusted.emplace_back("That the source has the newest blocks, and that no other chain has more work.");
  if (figures.unreached_checkpoint) {
    trusted.back() +=
        " This range ends below the network's checkpoint at " + WithCommas(*figures.unreached_checkpoint) + ".";
  }
  trusted.emplace_back("Transactions and rewards. The audit does not check them.");
  return trusted;
}

std::string Work(const Report& report) {
  if (!report.has_good_block()) return "";
  const Figures figures(report);
  const auto row = [&](const char* name, const monero::Difficulty& work) {
    return Detail{name, absl::StrFormat("%s (%s)", WorkText(work), figures.Percent(work))};
  };
  const monero::Difficulty total = figures.last.cumulative_difficulty;
  std::vector<Detail> rows = {row("Total", total), row("Proven", figures.proven_work)};
  std::string why =
      "A block's work is its difficulty: the number of hashes that a miner needs, on average, to find its proof. "
      "Proven "
      "work counts only the blocks that this audit hashed.";
  if (report.sample != nullptr) {
    rows.push_back(row("Not hashed", crypto::Subtract(figures.randomx_work, figures.proven_work).value));
    why += " The sample vouches for the other RandomX blocks as a whole, but for none of them singly.";
  }
  rows.push_back(row("Earlier", crypto::Subtract(total, figures.randomx_work).value));
  why += figures.from > 1 ? " The earlier work is that of the blocks below the range"
                          : " The earlier work is that of genesis";
  why += figures.before_randomx > (figures.from == 0 ? 1 : 0)
             ? ", and of the blocks from before RandomX. Their proofs use CryptoNight, which rxhash does not compute."
             : ".";
  return Paragraph(why) + Table(rows);
}

std::string BadBlocks(const Report& report, const Ending& ending) {
  if (!ending.bad) return "";
  const auto describe = [](const BadBlock& bad) {
    return absl::StrFormat("Block %s, %s: %s.%s", WithCommas(bad.height), bad.fault.reason, bad.fault.cause,
                           bad.id ? " Its id is " + monero::FormatId(*bad.id) + "." : "");
  };
  if (report.bad_blocks == nullptr) return List({describe(*ending.bad)}) + Paragraph("The audit stopped there.");
  Sentences lines;
  std::ranges::transform(report.bad_blocks->first, std::back_inserter(lines), describe);
  const size_t unlisted = report.bad_blocks->heights.size() - lines.size();
  if (unlisted > 0) lines.push_back("And " + WithCommas(unlisted) + " more.");
  return Paragraph(Capitalized(EndingLine(report, ending)) + ".") + List(lines);
}

std::string Plots(const Report& report, const Ending& ending) {
  if (!report.has_block()) return "";
  return Figure("What was checked.", "A checkpoint's id fixes every block below it.", CoveragePlot(report, ending)) +
         Figure("Difficulty.", "The scale is logarithmic.", DifficultyPlot(report)) +
         Figure("How far the hashes beat their targets.",
                "A valid hash may lie anywhere below its target, so on average it is 50% below. Each dot is the mean "
                "of some neighbouring blocks. Chance puts 19 dots in 20 inside the band.",
                MarginPlot(report));
}

std::string Repeating(const Report& report, const Invocation& invocation) {
  std::string advice = "Use your own copy of the chain, and add --server local if no rxhashd is running.";
  if (report.has_good_block() && report.sample != nullptr) {
    advice +=
        " The last id must come out the same. Leave out the seed for a draw of your own, which is the better test: an "
        "auditor can try seeds until one passes.";
  } else if (report.has_good_block()) {
    advice +=
        Figures(report).digest_starts_late()
            ? " The last id must come out the same. So must the proof digest, if you give its first height as --from."
            : " The last id and the proof digest must come out the same.";
  }
  return "<pre id=\"command\">" + Markup(invocation.command) + "</pre>\n" + Paragraph(advice);
}

std::string Particulars(const Report& report, const Invocation& invocation) {
  std::vector<Detail> details = Details(report);
  std::erase_if(details, [](const Detail& detail) { return detail.name == "trusted"; });  // It has a section.
  details.push_back({"time taken", absl::StrFormat("%.1f s", report.seconds)});
  details.insert(details.end(), invocation.settings.begin(), invocation.settings.end());
  return Table(details);
}

std::string Checkpoints(const Report& report) {
  if (!report.has_block()) return "";
  std::vector<Detail> rows;
  for (const monero::Checkpoint& checkpoint : Figures(report).checkpoints) {
    rows.push_back({WithCommas(checkpoint.height), std::string(checkpoint.id)});
  }
  if (rows.empty()) return Paragraph("None lies in this range.");
  return Paragraph("At each of these heights the chain has the id and the total work that Monero's source lists.") +
         Table(rows, "code");
}

std::string JsonSection(Report report, const Ending& ending) {
  constexpr size_t kMostHeights = 10'000;
  std::string note;
  BadBlockList shortened;
  if (report.bad_blocks != nullptr && report.bad_blocks->heights.size() > kMostHeights) {
    shortened = *std::exchange(report.bad_blocks, &shortened);
    shortened.heights.resize(kMostHeights);
    note = Paragraph("Here bad_heights has only its first 10,000. The command's output has them all.");
  }
  return absl::StrCat(note, "<details><summary>The report in JSON</summary><pre id=\"json\">",
                      Markup(FormatJson(report, ending)), "</pre></details>\n");
}

}  // namespace

std::string FormatPage(const Report& report, const Ending& ending, const Invocation& invocation) {
  const std::string head = absl::StrFormat(
      R"(<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>%s: an audit of a chain</title>
<style>%s</style>
)",
      Capitalized(ResultName(report, ending)), kPageStyle);
  const std::vector<std::string> body = {
      Header(report, ending),
      Section("bad", "Bad blocks", BadBlocks(report, ending)),
      Section("proved", "What was proved", List(Proved(report))),
      Section("trusted", "What was trusted", List(TakenOnTrust(report))),
      Section("plots", "The chain, by height", Plots(report, ending)),
      Section("work", "Why proven work is less than total work", Work(report)),
      Section("repeat", "To repeat this audit", Repeating(report, invocation)),
      Section("particulars", "Versions, devices and settings", Particulars(report, invocation)),
      Section("checkpoints", "Checkpoints met", Checkpoints(report)),
      Section("machines", "For programs", JsonSection(report, ending))};
  return absl::StrCat("<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n", head, "</head>\n<body>\n",
                      absl::StrJoin(body, ""), "</body>\n</html>\n");
}

}  // namespace rxhash::audit
