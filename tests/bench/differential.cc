// Hashes seeded inputs on a device and on an oracle at the same time, and compares every hash.
// Exit status: 0 all agree, 1 some differ, 2 the run failed.
#include <atomic>
#include <chrono>
#include <cstdio>
#include <future>
#include <random>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/flags/usage.h"
#include "absl/strings/escaping.h"
#include "engine/cpu/backend.h"
#include "engine/cpu/hardware.h"
#include "engine/cuda/backend.h"
#include "engine/randomx/interpreter.h"
#include "tests/bench/reference_library.h"

ABSL_FLAG(std::string, device, "cpu", "Under test: gpu, cpu, or one CPU path (interpreter, jit, avx2, avx512)");
ABSL_FLAG(std::string, oracle, "librandomx", "librandomx (rx/0 only), or anything that --device takes");
ABSL_FLAG(std::string, algorithm, "rx/0", "Such as rx/0 or rx/2");
ABSL_FLAG(std::string, mode, "fast", "Of the device: fast or light");
ABSL_FLAG(std::string, oracle_mode, "fast", "Of the oracle: fast or light");
ABSL_FLAG(uint64_t, count, 100000, "How many hashes");
ABSL_FLAG(uint64_t, seed, 1, "Chooses the key and the inputs");
ABSL_FLAG(uint32_t, threads, 0, "Of each side that runs on the CPU. 0 means all cores");
ABSL_FLAG(int64_t, digests_from, -1,
          "Runs --device alone from this hash on, and prints a digest of every 20,000. Two such lists can be made at "
          "different times and compared with diff");

namespace rxhash::bench {
namespace {

using Bytes = std::vector<uint8_t>;

template <typename T>
T Checked(absl::StatusOr<T> result) {
  if (!result.ok()) throw std::runtime_error(std::string(result.status().message()));
  return *std::move(result);
}

Mode ParseMode(const std::string& text) {
  if (text != "fast" && text != "light") throw std::runtime_error("unknown mode " + text + ": use fast or light");
  return text == "fast" ? Mode::kFast : Mode::kLight;
}

// Half are as long as a Monero hashing blob. The others have up to 300 bytes, or once in a while up to 20,000.
Bytes RandomInput(std::mt19937_64& random) {
  const uint64_t kind = random() % 1000;
  Bytes input(kind < 500 ? 76 : random() % (kind == 999 ? 20001 : 301));
  for (uint8_t& byte : input) byte = static_cast<uint8_t>(random());
  return input;
}

// The plain interpreter on a dataset that a faster path has built, since its own build would take minutes.
class PlainWorker final : public Worker {
 public:
  absl::Status Run(const Batch& batch, std::span<BatchResult> results) override {
    for (size_t i = 0; i < batch.items.size(); ++i) {
      const BatchItem& item = batch.items[i];
      const auto read = [&](uint32_t index) { return Checked(item.key->ReadItems({&index, 1})).front(); };
      results[i].hash = InterpretHash(batch.algorithm->vm, item.input, read, scratchpad_);
    }
    return absl::OkStatus();
  }

 private:
  Bytes scratchpad_ = Bytes(randomx::kMaxScratchpadSize);
};

// A device or librandomx, with one key loaded.
class Side {
 public:
  Side(const std::string& name, Mode mode, const randomx::Algorithm& algorithm, ByteSpan key) : algorithm_(algorithm) {
    const size_t threads = absl::GetFlag(FLAGS_threads) != 0 ? absl::GetFlag(FLAGS_threads) : cpu::UsableCores();
    if (name == "librandomx") {
      reference_ = std::make_unique<ReferenceKey>(key);
      if (mode == Mode::kFast) reference_->BuildDataset(threads);
      while (workers_.size() < threads) workers_.push_back(std::make_unique<ReferenceMachine>(*reference_, mode));
      title_ = name;
    } else if (name == "interpreter") {
      backend_ = Checked(cpu::OpenCpu({threads}));
      key_ = Checked(backend_->LoadKey(Checked(cpu::BuildCache(algorithm.cache, key)), mode, {}));
      while (workers_.size() < threads) workers_.push_back(std::make_unique<PlainWorker>());
      batch_size_ = 1;
      title_ = name;
    } else {
      if (name == "gpu") {
        backend_ = std::move(Checked(cuda::OpenGpus({.gpus = {0}})).front());
      } else {
        backend_ = Checked(cpu::OpenCpu({threads, Checked(cpu::ParseCodePath(name == "cpu" ? "auto" : name))}));
      }
      const DeviceInfo& info = backend_->info();
      key_ = Checked(backend_->LoadKey(Checked(cpu::BuildCache(algorithm.cache, key)), mode, {}));
      while (workers_.size() < info.worker_count) workers_.push_back(Checked(backend_->NewWorker()));
      if (info.kind == DeviceKind::kGpu) batch_size_ = info.in(mode).full_batch_size;
      title_ = info.model + ", " + info.code_path;
    }
    title_ += mode == Mode::kFast ? ", fast" : ", light";
  }

  // Also prints its rate.
  std::vector<BatchResult> HashAll(std::span<const Bytes> inputs, const char* role) {
    std::vector<BatchItem> items;
    items.reserve(inputs.size());
    for (const Bytes& input : inputs) items.push_back({key_.get(), input});
    std::vector<BatchResult> results(items.size());
    std::vector<absl::Status> statuses(workers_.size());
    std::atomic<size_t> claimed = 0;
    const auto start = std::chrono::steady_clock::now();
    OnThreads(workers_.size(), [&](size_t thread) {
      for (size_t at = 0; statuses[thread].ok() && (at = claimed.fetch_add(batch_size_)) < items.size();) {
        const size_t size = std::min(batch_size_, items.size() - at);
        statuses[thread] = workers_[thread]->Run({&algorithm_, std::span(items).subspan(at, size)},
                                                 std::span(results).subspan(at, size));
      }
    });
    for (const absl::Status& status : statuses) {
      if (!status.ok()) throw std::runtime_error(std::string(status.message()));
    }
    const double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    std::fprintf(stderr, "%s: %.0f H/s for %.1f s (%s, %zu workers)\n", role,
                 static_cast<double>(items.size()) / seconds, seconds, title_.c_str(), workers_.size());
    return results;
  }

 private:
  const randomx::Algorithm& algorithm_;
  std::string title_;
  size_t batch_size_ = 40;
  std::unique_ptr<ReferenceKey> reference_;
  std::unique_ptr<Backend> backend_;
  std::unique_ptr<DeviceKey> key_;
  std::vector<std::unique_ptr<Worker>> workers_;
};

std::string Hex(ByteSpan bytes) { return absl::BytesToHexString(std::string(AsText(bytes))); }

void PrintDigests(Side& side, std::span<const Bytes> inputs, size_t first) {
  constexpr size_t kHashesInDigest = 20000;
  for (; first < inputs.size(); first += kHashesInDigest) {
    crypto::Blake2b digest(32);
    for (const BatchResult& result :
         side.HashAll(inputs.subspan(first, std::min(kHashesInDigest, inputs.size() - first)), "device")) {
      digest.Update(result.hash);
    }
    std::printf("%zu %s\n", first, Hex(digest.Finish<32>()).c_str());
    std::fflush(stdout);
  }
}

int Compare() {
  const std::string name = absl::GetFlag(FLAGS_algorithm);
  const std::string oracle = absl::GetFlag(FLAGS_oracle);
  const randomx::Algorithm* algorithm = randomx::FindAlgorithm(name);
  if (algorithm == nullptr) throw std::runtime_error("unknown algorithm " + name);
  if (oracle == "librandomx" && name != "rx/0" && absl::GetFlag(FLAGS_digests_from) < 0)
    throw std::runtime_error("librandomx has only rx/0");
  const Mode mode = ParseMode(absl::GetFlag(FLAGS_mode));
  const Mode oracle_mode = ParseMode(absl::GetFlag(FLAGS_oracle_mode));

  std::mt19937_64 random(absl::GetFlag(FLAGS_seed));
  const auto key = std::bit_cast<Hash256>(std::array{random(), random(), random(), random()});
  std::vector<Bytes> inputs(absl::GetFlag(FLAGS_count));
  for (Bytes& input : inputs) input = RandomInput(random);

  // The device first, so that a missing one is reported at once.
  auto device = std::make_unique<Side>(absl::GetFlag(FLAGS_device), mode, *algorithm, key);
  if (const int64_t first = absl::GetFlag(FLAGS_digests_from); first >= 0) {
    PrintDigests(*device, inputs, first);
    return 0;
  }
  auto oracle_run = std::async(std::launch::async,
                               [&] { return Side(oracle, oracle_mode, *algorithm, key).HashAll(inputs, "oracle"); });
  const std::vector<BatchResult> actual = device->HashAll(inputs, "device");
  device.reset();  // A GPU is free for other work while the oracle catches up.
  const std::vector<BatchResult> expected = oracle_run.get();
  size_t mismatches = 0;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (actual[i].hash == expected[i].hash || ++mismatches > 5) continue;
    std::printf("input %zu (%.600s): %s, but the oracle gives %s\n", i, Hex(inputs[i]).c_str(),
                Hex(actual[i].hash).c_str(), Hex(expected[i].hash).c_str());
  }
  std::printf("%s, key %s: %zu hashes, %zu mismatches\n", name.c_str(), Hex(key).c_str(), inputs.size(), mismatches);
  return mismatches == 0 ? 0 : 1;
}

}  // namespace
}  // namespace rxhash::bench

int main(int argc, char** argv) {
  absl::SetProgramUsageMessage("compares a device's hashes with an oracle's; --helpfull lists the flags");
  absl::ParseCommandLine(argc, argv);
  try {
    return rxhash::bench::Compare();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "differential: %s\n", error.what());
    return 2;
  }
}
