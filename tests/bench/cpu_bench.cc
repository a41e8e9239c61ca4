// The CPU back end against librandomx, on the same threads and kind of page. Rivals take turns, and each figure is the
// median of its rounds. A ratio above 1 means that ours is faster. Any wrong hash or item ends the run.
#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdio>
#include <ctime>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/flags/usage.h"
#include "absl/strings/str_cat.h"
#include "engine/cpu/argon2.h"
#include "engine/cpu/backend.h"
#include "engine/cpu/hardware.h"
#include "engine/cpu/key.h"
#include "engine/cpu/workers.h"
#include "tests/bench/reference_library.h"

using Names = std::vector<std::string>;
ABSL_FLAG(Names, only, (Names{"cache", "light", "dataset", "fast"}),
          "Of cache, light, dataset, fast, history and shapes");
ABSL_FLAG(uint32_t, threads, 0, "0 means all cores");
ABSL_FLAG(uint32_t, rounds, 3, "Turns that each rival gets at a batch of hashes");
ABSL_FLAG(uint32_t, dataset_percent, 10, "Builds this much of each dataset. Fast mode reads noise for the rest");
ABSL_FLAG(bool, cpu_time, false, "Counts processor time, which is steadier than the clock on a busy machine");

namespace rxhash::bench {
namespace {

using cpu::CodePath;

struct Rival {
  std::string name;
  std::function<void()> run;
};

double Now(size_t threads) {
  const bool cpu_time = absl::GetFlag(FLAGS_cpu_time);
  timespec time{};
  clock_gettime(cpu_time ? CLOCK_PROCESS_CPUTIME_ID : CLOCK_MONOTONIC, &time);
  return (static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec)) / (cpu_time ? threads : 1);
}

double Median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

// Prints a row for each rival: figure(its seconds), and its speed as a multiple of the first one's in the same round.
void Race(const std::string& title, const char* unit, const std::function<double(double seconds)>& figure,
          size_t threads, size_t rounds, const std::vector<Rival>& rivals) {
  std::vector<std::vector<double>> seconds(rivals.size());
  std::vector<std::vector<double>> ratios(rivals.size());
  for (size_t round = 0; round < std::max<size_t>(rounds, 1); ++round) {
    for (size_t turn = 0; turn < rivals.size(); ++turn) {
      // The first always leads, and the others rotate, so that none profits from its place.
      const size_t i = turn == 0 ? 0 : 1 + (turn + round) % (rivals.size() - 1);
      const double start = Now(threads);
      rivals[i].run();
      seconds[i].push_back(Now(threads) - start);
      ratios[i].push_back(seconds[0].back() / seconds[i].back());
    }
  }
  for (size_t i = 0; i < rivals.size(); ++i) {
    std::printf("%-26s %-22s %10.2f %-4s %5.2fx\n", i == 0 ? title.c_str() : "", rivals[i].name.c_str(),
                figure(Median(seconds[i])), unit, Median(ratios[i]));
  }
  std::fflush(stdout);
}

std::vector<CodePath> CompiledPaths() {
  std::vector<CodePath> paths = {CodePath::kJit, CodePath::kAvx2, CodePath::kAvx512};
  std::erase_if(paths, std::not_fn(cpu::ProcessorHas));
  if (paths.empty()) throw std::runtime_error("there is no JIT for this processor");
  return paths;
}

struct Candidate {
  std::string name;
  cpu::Tuning tuning;
};

std::vector<Candidate> PathCandidates() {
  std::vector<Candidate> candidates;
  for (const CodePath path : CompiledPaths()) candidates.push_back({ToString(path), TuningFor(path)});
  return candidates;
}

// A worker for each thread, and the key that they hash under.
struct Team {
  std::string name;
  std::shared_ptr<DeviceKey> key;
  std::vector<std::shared_ptr<Worker>> workers;
};

class Bench {
 public:
  void Run() {
    std::printf("%s, %zu threads, %s\n", cpu::ProcessorModel().c_str(), threads_,
                cpu::DescribeMemory(randomx::kDatasetSize, true).c_str());
    if (Wanted("cache")) CacheBuild();
    if (Wanted("light")) LightMode();
    if (Wanted("dataset")) DatasetBuild(PathCandidates());
    if (Wanted("fast")) FastMode();
    if (Wanted("history")) History();
    if (Wanted("shapes")) Shapes();
  }

 private:
  static bool Wanted(const char* part) { return std::ranges::count(absl::GetFlag(FLAGS_only), part) != 0; }

  void CacheBuild() const {
    std::vector<Rival> rivals = {{"librandomx", [&] { ReferenceKey{key_}; }}};
    for (const CodePath path : CompiledPaths()) {
      if (path == CodePath::kJit && CompiledPaths().size() > 1) continue;
      rivals.push_back({ToString(path), [&, path] {
                          auto pages = cpu::AllocatePages(randomx::kCacheSize, {.shared = true}, "a cache").value();
                          const auto cache = std::make_shared<randomx::Cache>(
                              randomx::BuildCache(rx0_.cache, key_, cpu::ShareAs<crypto::Argon2Block>(std::move(pages)),
                                                  Argon2FillFor(path)));
                          cpu::ItemComputer::Compile(cache, TuningFor(path).shapes).value().Check().IgnoreError();
                        }});
    }
    Race("cache build, 1 thread", "ms", [](double seconds) { return 1e3 * seconds; }, 1, 3, rivals);
  }

  Team ReferenceTeam(Mode mode) const {
    Team team{"librandomx"};
    while (team.workers.size() < threads_) team.workers.push_back(std::make_shared<ReferenceMachine>(reference_, mode));
    return team;
  }

  std::shared_ptr<DeviceKey> LightKey(const cpu::Tuning& tuning) const {
    return std::make_shared<cpu::CpuKey>(cpu::ItemComputer::Compile(cache_, tuning.shapes).value());
  }

  // In light mode unless there is a `key`.
  Team OurTeam(std::string name, const cpu::Tuning& tuning, std::shared_ptr<DeviceKey> key = nullptr) const {
    if (key == nullptr) key = LightKey(tuning);
    Team team{std::move(name), std::move(key)};
    while (team.workers.size() < threads_)
      team.workers.push_back(NewJitWorker(tuning, cpu::ChooseAes(true), true).value());
    return team;
  }

  // In each round every team hashes the same new inputs: a batch on each thread. The first round only warms up.
  void RaceHashes(const std::string& title, const std::vector<Team>& teams, size_t threads, size_t batch,
                  size_t rounds) const {
    std::vector<uint64_t> inputs(threads * batch);
    std::vector<BatchResult> expected(inputs.size());
    uint64_t next_input = 0;
    const auto hash = [&](const Team& team) {
      std::vector<BatchItem> items;
      for (uint64_t& input : inputs) {
        if (&team == teams.data()) input = next_input++;
        items.push_back({team.key.get(), BytesOf(input)});
      }
      std::vector<BatchResult> results(items.size());
      const auto work = [&](size_t i) {
        const Batch part = {&rx0_, std::span(items).subspan(i * batch, batch)};
        // A lone hash takes each worker in turn, since where one scratchpad happens to lie changes its speed.
        team.workers[(next_input + i) % team.workers.size()]
            ->Run(part, std::span(results).subspan(i * batch, batch))
            .IgnoreError();
      };
      threads == 1 ? work(0) : OnThreads(threads, work);
      if (&team == teams.data()) expected = results;
      if (!std::ranges::equal(results, expected, {}, &BatchResult::hash, &BatchResult::hash)) {
        throw std::runtime_error(team.name + " gives a wrong hash");
      }
    };
    std::vector<Rival> rivals;
    for (const Team& team : teams) rivals.emplace_back(Rival{team.name, [&] { hash(team); }}).run();
    const auto figure = [&](double seconds) { return batch == 1 ? 1e3 * seconds : inputs.size() / seconds; };
    Race(title, batch == 1 ? "ms" : "H/s", figure, threads, rounds, rivals);
  }

  void LightMode() const {
    std::vector<Team> teams = {ReferenceTeam(Mode::kLight)};
    for (const auto& [name, tuning] : PathCandidates()) teams.push_back(OurTeam(name, tuning));
    RaceHashes("light batch", teams, threads_, 24, rounds_);
    RaceHashes("single light hash", teams, 1, 1, 8 * rounds_);
  }

  // On all threads, since the first touch of memory is slow.
  void FillWithNoise(std::span<uint8_t> memory) const {
    const size_t items = memory.size() / randomx::kItemSize;
    OnThreads(threads_, [&](size_t thread) {
      const size_t first = items * thread / threads_;
      const size_t count = items * (thread + 1) / threads_ - first;
      const randomx::AesState seed = {{{{static_cast<uint32_t>(thread)}}}};
      cpu::ChooseAes(true).fill(rx0_.vm, seed, memory.subspan(first * randomx::kItemSize, count * randomx::kItemSize));
    });
  }

  // Into memory that has been touched before, which leaves the kernel's page faults out of the comparison.
  void DatasetBuild(const std::vector<Candidate>& candidates) {
    const size_t size = built_items_ * randomx::kItemSize;
    const std::span theirs = reference_.dataset().first(size);
    const cpu::Mapping ours = cpu::AllocatePages(size, {.shared = true}, "a dataset").value();
    FillWithNoise(theirs);
    FillWithNoise({ours.get(), size});
    const std::span items(reinterpret_cast<randomx::Item*>(ours.get()), built_items_);
    std::vector<Rival> rivals = {{"librandomx", [&] { reference_.BuildDataset(threads_, built_items_); }}};
    for (const auto& [name, tuning] : candidates) {
      const auto computer =
          std::make_shared<cpu::ItemComputer>(cpu::ItemComputer::Compile(cache_, tuning.shapes).value());
      if (!computer->Check().ok()) throw std::runtime_error(name + " gives a wrong item");
      rivals.push_back({name, [=, this] { computer->FillDataset(items, threads_, {}).IgnoreError(); }});
    }
    const double scale = randomx::kDatasetItemCount / static_cast<double>(built_items_);
    Race(
        scale == 1 ? "dataset build" : "dataset build, projected", "s", [&](double seconds) { return seconds * scale; },
        threads_, scale < 2 ? 1 : 3, rivals);
    if (memcmp(ours.get(), theirs.data(), size) != 0) throw std::runtime_error("the datasets differ");
  }

  // Both read the very same memory. Every compiled path runs the same code here.
  void FastMode() {
    const std::span dataset = reference_.dataset();
    FillWithNoise(dataset.subspan(Wanted("dataset") ? built_items_ * randomx::kItemSize : 0));
    const auto borrowed = std::make_shared<cpu::CpuKey>(cpu::Mapping(dataset.data(), {.size = 0}));
    const std::vector teams = {ReferenceTeam(Mode::kFast), OurTeam("jit", TuningFor(CodePath::kJit), borrowed)};
    RaceHashes("fast batch", teams, threads_, 32, 3 * rounds_);
    RaceHashes("single fast hash", teams, 1, 1, 60 * rounds_);
  }

  // The most that librandomx could make of a chain's history, to set beside `rxhash bench --replay`. Every thread is
  // always busy, the first touch of memory is left out, and each step counts with its best round.
  void History() {
    constexpr double kBlocksPerKey = 2048;
    const auto seconds_of = [&](const std::function<void()>& step) {
      double least = INFINITY;
      for (size_t round = 0; round < rounds_; ++round) {
        const double start = Now(threads_);
        step();
        least = std::min(least, Now(threads_) - start);
      }
      return least;
    };
    const auto seconds_for_blocks = [&](Mode mode, size_t batch) {
      const Team team = ReferenceTeam(mode);
      std::atomic<uint64_t> next_input = 0;
      const auto hash = [&](size_t thread) {
        std::vector<uint64_t> inputs(batch);
        std::vector<BatchItem> items;
        items.reserve(batch);
        for (uint64_t& input : inputs) items.push_back({.input = BytesOf(input = next_input++)});
        std::vector<BatchResult> results(batch);
        team.workers[thread]->Run({&rx0_, items}, results).IgnoreError();
      };
      return seconds_of([&] { OnThreads(threads_, hash); }) * kBlocksPerKey / (threads_ * batch);
    };
    FillWithNoise(reference_.dataset());
    uint64_t next_key = 0;
    ReferenceKey changing(BytesOf(next_key));
    const double cache =
        seconds_of([&] { changing.Change(BytesOf(++next_key)); }) / (absl::GetFlag(FLAGS_cpu_time) ? 1 : threads_);
    const double dataset = seconds_of([&] { reference_.BuildDataset(threads_, built_items_); }) *
                           randomx::kDatasetItemCount / built_items_;
    std::printf("history, librandomx        %.1f blocks/s in light mode, %.1f with datasets\n",
                kBlocksPerKey / (cache + seconds_for_blocks(Mode::kLight, 32)),
                kBlocksPerKey / (cache + dataset + seconds_for_blocks(Mode::kFast, 128)));
  }

  // The alternatives to engine/cpu/tuning.h, named lanes x sets + scalar items by chunk / items in lockstep. A kernel
  // for whole items has a chunk of 0.
  void Shapes() {
    const bool ifma = cpu::ProcessorHasIfma();
    const std::vector<cpu::KernelShape> shapes = {{0, 0, 1},
                                                  {4, 1, 0},
                                                  {4, 1, 2},
                                                  {4, 1, 2, 1, 240},
                                                  {4, 1, 4},
                                                  {8, 2, 0, 1, 16, false, ifma},
                                                  {8, 2, 2, 1, 18, false, ifma},
                                                  {8, 1, 0, 1, 0, true, ifma},
                                                  {8, 2, 0, 1, 0, true, ifma},
                                                  {8, 3, 0, 1, 0, true, ifma}};
    std::vector<Candidate> candidates;
    for (const cpu::KernelShape& shape : shapes) {
      if (shape.vector_sets == 0 || ProcessorHas(shape.vector_lanes == 8 ? CodePath::kAvx512 : CodePath::kAvx2)) {
        candidates.push_back({absl::StrCat(shape.vector_lanes, "x", shape.vector_sets, "+", shape.scalar_items, " by ",
                                           shape.chunk_items),
                              {{shape}}});
      }
    }
    DatasetBuild(candidates);
    std::vector<Team> teams = {ReferenceTeam(Mode::kLight)};
    for (const size_t count : {4, 6, 8, 12, 16}) {
      const Team shared = OurTeam("", {{}, count});
      for (const auto& [name, tuning] : candidates) {
        if (count % tuning.shapes.front().width() != 0) continue;
        teams.push_back({absl::StrCat(name, " / ", count), LightKey(tuning), shared.workers});
      }
    }
    RaceHashes("light batch", teams, threads_, 24, rounds_);
  }

  const randomx::Algorithm& rx0_ = randomx::Algorithms().front();
  const ByteSpan key_ = AsBytes("benchmark key");
  const size_t threads_ = absl::GetFlag(FLAGS_threads) != 0 ? absl::GetFlag(FLAGS_threads) : cpu::UsableCores();
  const size_t rounds_ = absl::GetFlag(FLAGS_rounds);
  const size_t built_items_ =
      size_t{randomx::kDatasetItemCount} * std::clamp(absl::GetFlag(FLAGS_dataset_percent), 1U, 100U) / 100;
  const std::shared_ptr<const randomx::Cache> cache_ = cpu::BuildCache(rx0_.cache, key_).value();
  ReferenceKey reference_{key_};
};

}  // namespace
}  // namespace rxhash::bench

int main(int argc, char** argv) {
  absl::SetProgramUsageMessage("measures the CPU back end against librandomx; --helpfull lists the flags");
  absl::ParseCommandLine(argc, argv);
  try {
    rxhash::bench::Bench().Run();
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "cpu_bench: %s\n", error.what());
    return 1;
  }
}
