#include "client/audit/reports/plots.h"

#include <set>

#include "absl/strings/str_format.h"
#include "client/audit/checks/confirmation.h"
#include "client/audit/reports/figures.h"

namespace rxhash::audit {
namespace {

constexpr double kPlotPixels = 140;
constexpr double kRowPixels = 38;

// An x is a percentage of the width, and a y is in pixels. So a plot fits any screen, and its text keeps its size.
class Plot {
 public:
  explicit Plot(const Report& report)
      : first_(report.ledger->from), end_(std::max(report.goal + 1, report.ledger->tail.next_height())) {}

  // Of the left edge of a block.
  double X(uint64_t height) const {
    return 100 * static_cast<double>(std::clamp(height, first_, end_) - first_) / static_cast<double>(end_ - first_);
  }
  double Middle(uint64_t first, uint64_t end) const { return (X(first) + X(end)) / 2; }

  void Line(const char* style, double x1, double y1, double x2, double y2) {
    absl::StrAppendFormat(&marks_, R"(<line class="%s" x1="%.2f%%" y1="%.1f" x2="%.2f%%" y2="%.1f"/>)", style, x1, y1,
                          x2, y2);
  }
  void Box(const char* style, uint64_t first, uint64_t end, double top, double bottom) {
    absl::StrAppendFormat(&marks_, R"(<rect class="%s" x="%.2f%%" y="%.1f" width="%.2f%%" height="%.1f"/>)", style,
                          X(first), top, std::max(X(end) - X(first), 0.2), bottom - top);
  }
  void Dot(double x, double y) { absl::StrAppendFormat(&marks_, R"(<circle cx="%.2f%%" cy="%.1f" r="2.5"/>)", x, y); }
  void Label(const char* style, double x, double y, const std::string& markup) {
    absl::StrAppendFormat(&marks_, R"(<text class="%s" x="%.2f%%" y="%.1f">%s</text>)", style, x, y, markup);
  }
  void Level(double y, const std::string& markup) {
    Line("grid", 0, y, 100, y);
    Label("level", -1, y + 4, markup);
  }

  // Adds the axis of heights at `y`.
  std::string Finish(const char* id, const char* description, double y) {
    Line("axis", 0, y, 100, y);
    uint64_t step = 1;  // 1, 2, 5, 10, 20 and so on, until four labels are enough. A phone has room for no more.
    for (int i = 0; (end_ - first_) / step >= 4; ++i) step = i % 3 == 1 ? step / 2 * 5 : step * 2;
    for (uint64_t height = (first_ + step - 1) / step * step; height < end_; height += step) {
      const double x = Middle(height, height + 1);
      Line("axis", x, y, x, y + 4);
      Label("tick", x, y + 17, WithCommas(height));
    }
    return absl::StrFormat(R"(<svg id="%s" role="img" aria-label="%s" width="100%%" height="%.0f">%s</svg>)", id,
                           description, y + 22, marks_);
  }

 private:
  const uint64_t first_;
  const uint64_t end_;
  std::string marks_;
};

// A labelled bar over the heights from `first` to below `end`, with a tick at each of `marked`.
struct CoverageRow {
  std::string label;
  const char* style;
  uint64_t first;
  uint64_t end;
  std::vector<uint64_t> marked;
  const char* tick_style = "mark";
};

std::vector<CoverageRow> RowsOfGoodBlocks(const Report& report) {
  const Figures figures(report);
  const uint64_t first_proof = figures.from + figures.before_randomx;
  const uint64_t end = figures.last.height + 1;
  std::vector<uint64_t> checkpoints;
  checkpoints.reserve(figures.checkpoints.size());
  for (const monero::Checkpoint& checkpoint : figures.checkpoints) checkpoints.push_back(checkpoint.height);
  uint64_t fixed_end = checkpoints.empty() ? 0 : checkpoints.back() + 1;
  // The audit then read on to a checkpoint above its last block.
  if (AwaitedCheckpoint(*report.ledger) && !report.has_expected_id) fixed_end = end;
  return {report.sample == nullptr ? CoverageRow{"Proved: every proof was hashed", "solid", first_proof, end}
                                   : CoverageRow{"Sampled: a tick for each hashed proof", "light", first_proof, end,
                                                 report.sample->valid_heights},
          {"Before RandomX: no proof was hashed", "light", figures.from, first_proof},
          {"Fixed by a checkpoint: a tick for each", "light", figures.from, fixed_end, checkpoints}};
}

std::vector<CoverageRow> CoverageRows(const Report& report, const Ending& ending) {
  uint64_t end = report.ledger->tail.next_height();
  std::vector<CoverageRow> rows = {{"Read, but not confirmed", "empty", report.ledger->from, end}};
  if (report.is_confirmed) rows = RowsOfGoodBlocks(report);
  if (ending.bad) {
    const BadBlockList* list = report.bad_blocks;
    const std::vector<uint64_t> heights = list == nullptr ? std::vector{ending.bad->height} : list->heights;
    const uint64_t searched_to = std::max(heights.back(), list == nullptr ? 0 : list->searched_to.value_or(0));
    rows.push_back({"Bad: a tick for each bad block", "empty", heights.front(), searched_to + 1, heights, "flaw"});
    end = std::max(end, searched_to + 1);
  }
  rows.push_back({"Not checked", "empty", end, report.goal + 1});
  std::erase_if(rows, [](const CoverageRow& row) { return row.first >= row.end; });
  return rows;
}

// Neighbouring bins with enough hashes between them for their mean to say something.
struct MarginGroup {
  uint64_t first = 0;
  uint64_t end = 0;
  double hash_count = 0;
  double margin_sum = 0;

  double excess() const { return margin_sum / hash_count - 0.5; }
  // Two standard deviations of the mean of so many numbers that are spread evenly from 0 to 1.
  double chance() const { return 2 / std::sqrt(12 * hash_count); }
};

std::vector<MarginGroup> MarginGroups(const Ledger& ledger) {
  const Profile& profile = ledger.profile;
  double total = 0;
  for (const Profile::Bin& bin : profile.bins) total += bin.hash_count;
  const double enough = std::max(10.0, total / 50);
  std::vector<MarginGroup> groups;
  uint64_t end = ledger.from;
  for (const Profile::Bin& bin : profile.bins) {
    const uint64_t first = std::exchange(end, end + profile.bin_width);
    if (bin.hash_count == 0) continue;
    // The last few hashes join the group before them.
    if (groups.empty() || (groups.back().hash_count >= enough && total >= enough)) {
      groups.push_back({groups.empty() ? first : groups.back().end});
    }
    groups.back().end = std::min(end, ledger.tail.next_height());
    groups.back().hash_count += bin.hash_count;
    groups.back().margin_sum += bin.margin_sum;
    total -= bin.hash_count;
  }
  return groups;
}

}  // namespace

std::string CoveragePlot(const Report& report, const Ending& ending) {
  Plot plot(report);
  double y = 0;
  for (const CoverageRow& row : CoverageRows(report, ending)) {
    plot.Label("row", 0, y + 12, row.label);
    plot.Box(row.style, row.first, row.end, y + 17, y + 31);
    std::set<double> ticks;  // Those that would overlap are drawn once.
    for (const uint64_t height : row.marked) ticks.insert(std::round(plot.Middle(height, height + 1) * 5) / 5);
    for (const double x : ticks) plot.Line(row.tick_style, x, y + 17, x, y + 31);
    y += kRowPixels;
  }
  return plot.Finish("coverage", "What was checked at each height", y);
}

std::string DifficultyPlot(const Report& report) {
  const Profile& profile = report.ledger->profile;
  Plot plot(report);
  std::vector<std::pair<double, double>> points;  // An x, and the power of ten of the mean difficulty there.
  uint64_t end = report.ledger->from;
  for (const Profile::Bin& bin : profile.bins) {
    const uint64_t first = std::exchange(end, end + profile.bin_width);
    if (bin.block_count == 0) continue;
    points.emplace_back(plot.Middle(first, std::min(end, report.ledger->tail.next_height())),
                        std::clamp(std::log10(bin.difficulty_sum / bin.block_count), 0.0, 39.0));
  }
  if (points.empty()) return "";

  const auto [least, most] = std::ranges::minmax(points, {}, &std::pair<double, double>::second);
  const int low = static_cast<int>(least.second);
  const int high = static_cast<int>(most.second) + 1;
  const auto y_of = [&](double power) { return kPlotPixels * (high - power) / (high - low); };
  for (int power = low; power <= high; power += 1 + (high - low) / 7) {
    plot.Level(y_of(power), power <= 3 ? WithCommas("1" + std::string(power, '0'))
                                       : absl::StrFormat(R"(10<tspan dy="-5">%d</tspan>)", power));
  }
  for (size_t i = 0; i < points.size(); ++i) {
    const auto& before = points[std::max<size_t>(i, 1) - 1];
    plot.Line("curve", before.first, y_of(before.second), points[i].first, y_of(points[i].second));
  }
  return plot.Finish("difficulty", "The difficulty at each height", kPlotPixels + 6);
}

std::string MarginPlot(const Report& report) {
  const std::vector<MarginGroup> groups = MarginGroups(*report.ledger);
  if (groups.empty()) return "";
  double reach = 0;  // Of the axis, on either side of one half.
  for (const MarginGroup& group : groups) reach = std::max({reach, 1.5 * group.chance(), std::abs(group.excess())});
  const double unit = reach < 0.02 ? 0.001 : 0.01;
  reach = std::min(std::ceil(reach / unit) * unit, 0.5);
  const auto y_of = [reach](double excess) { return kPlotPixels * (1 - std::clamp(excess / reach, -1.0, 1.0)) / 2; };

  Plot plot(report);
  for (const MarginGroup& group : groups) {
    plot.Box("band", group.first, group.end, y_of(group.chance()), y_of(-group.chance()));
  }
  for (const double excess : {-reach, 0.0, reach})
    plot.Level(y_of(excess), absl::StrFormat("%.3g%%", 50 + 100 * excess));
  for (const MarginGroup& group : groups) plot.Dot(plot.Middle(group.first, group.end), y_of(group.excess()));
  return plot.Finish("margin", "How far the hashes beat their targets, and what chance predicts", kPlotPixels + 6);
}

}  // namespace rxhash::audit
