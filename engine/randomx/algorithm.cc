#include "engine/randomx/algorithm.h"

#include <algorithm>
#include <deque>
#include <initializer_list>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace rxhash::randomx {
namespace {

using namespace std::string_view_literals;
using FrequencyChanges = std::initializer_list<std::pair<Op, uint8_t>>;

// The opcode table of RandomX's own frequencies, with `changes` applied.
constexpr std::array<Op, 256> ChangedOpcodes(FrequencyChanges changes) {
  Frequencies frequencies = {16, 7, 16, 7,  16, 4,  4, 1, 4,  1, 8, 2,  15, 5, 8,
                             2,  4, 4,  16, 5,  16, 5, 6, 32, 4, 6, 25, 1,  16};
  for (const auto& [op, frequency] : changes) frequencies.at(static_cast<size_t>(op)) = frequency;
  return OpcodeTable(frequencies);
}

// The specification derives every AES constant as the Blake2b hash of a label.
template <size_t kBlocks>
constexpr std::array<crypto::AesBlock, kBlocks> DeriveBlocks(std::string_view label) {
  crypto::Blake2b hash(16 * kBlocks);
  for (const char c : label) hash.Update(std::array{static_cast<uint8_t>(c)});
  return std::bit_cast<std::array<crypto::AesBlock, kBlocks>>(hash.Finish<16 * kBlocks>());
}

constexpr std::array<crypto::AesBlock, 8> ProgramKeys(std::string_view first_label, std::string_view second_label) {
  return std::bit_cast<std::array<crypto::AesBlock, 8>>(
      std::array{DeriveBlocks<4>(first_label), DeriveBlocks<4>(second_label)});
}

constexpr Algorithm kRx0 = {
    .name = "rx/0",
    .cache = {.salt = "RandomX\x03"sv, .argon_passes = 3, .argon_lanes = 1, .superscalar_latency = 170},
    .vm = {.v2 = false,
           .program_size = 256,
           .iteration_count = 2048,
           .program_count = 8,
           .l1_size = 16 << 10,
           .l2_size = 256 << 10,
           .l3_size = 2 << 20,
           .ops = ChangedOpcodes({}),
           .fill_keys = DeriveBlocks<4>("RandomX AesGenerator1R keys"),
           .program_keys = ProgramKeys("RandomX AesGenerator4R keys 0-3", "RandomX AesGenerator4R keys 4-7"),
           .hash_state = DeriveBlocks<4>("RandomX AesHash1R state"),
           .hash_keys = DeriveBlocks<2>("RandomX AesHash1R xkeys")},
    .proves_by_commitment = false,
    .big_endian = false,
    .nonce_offset = 39};

// rx/0 under another name, after `change`.
constexpr Algorithm Variant(std::string_view name, void (*change)(Algorithm&)) {
  Algorithm algorithm = kRx0;
  algorithm.name = name;
  change(algorithm);
  return algorithm;
}

// The frequencies and keys that Wownero and Epic Cash share.
constexpr void UseWowneroPrograms(VmParams& vm) {
  vm.ops = ChangedOpcodes({{Op::kIaddRs, 25},
                           {Op::kIrorR, 10},
                           {Op::kIrolR, 0},
                           {Op::kFswapR, 8},
                           {Op::kFaddR, 20},
                           {Op::kFsubR, 20},
                           {Op::kFmulR, 20},
                           {Op::kCbranch, 16}});
  vm.program_keys = ProgramKeys("RandomX AesGenerator4R keys", "RandomX AesGenerator4R keys");
}

constexpr std::array kAlgorithms = {
    kRx0,
    Variant("rx/2",
            [](Algorithm& a) {
              a.vm.v2 = true;
              a.vm.program_size = 384;
              a.proves_by_commitment = true;
            }),
    Variant("rx/wow",
            [](Algorithm& a) {
              a.cache.salt = "RandomWOW\x01"sv;
              a.vm.iteration_count = 1024;
              a.vm.program_count = 16;
              a.vm.l2_size = 128 << 10;
              a.vm.l3_size = 1 << 20;
              UseWowneroPrograms(a.vm);
            }),
    Variant("rx/arq",
            [](Algorithm& a) {
              a.cache.salt = "RandomARQ\x01"sv;
              a.cache.argon_passes = 1;
              a.vm.iteration_count = 1024;
              a.vm.program_count = 4;
              a.vm.l2_size = 128 << 10;
              a.vm.l3_size = 256 << 10;
            }),
    Variant("rx/graft",
            [](Algorithm& a) {
              a.cache.salt = "RandomX-Graft\x01"sv;
              a.cache.argon_lanes = 2;
              a.vm.program_size = 280;
              a.vm.ops = ChangedOpcodes({{Op::kIrorR, 7}, {Op::kIrolR, 3}});
            }),
    Variant("rx/sfx", [](Algorithm& a) { a.cache.salt = "RandomSFX\x01"sv; }),
    Variant("rx/yada",
            [](Algorithm& a) {
              a.cache.salt = "RandomXYadaCoin\x03"sv;
              a.cache.argon_passes = 4;
              a.cache.superscalar_latency = 150;
              a.nonce_offset = std::optional<uint32_t>(147);
            }),
    Variant("rx/scash",
            [](Algorithm& a) {
              a.cache.salt = "RandomX-Scash\x01"sv;
              a.proves_by_commitment = true;
              a.nonce_offset = std::optional<uint32_t>(76);
            }),
    Variant("rx/epic",
            [](Algorithm& a) {
              UseWowneroPrograms(a.vm);
              a.big_endian = true;
              a.nonce_offset = std::optional<uint32_t>();  // Its header has no fixed length.
            }),
};

// What the back ends take for granted.
constexpr bool IsSupported(const Algorithm& algorithm) {
  const VmParams& vm = algorithm.vm;
  return vm.ops.back() == Op::kIstore && vm.program_size <= kMaxProgramSize && vm.program_size % 8 == 0 &&
         std::has_single_bit(vm.l1_size) && std::has_single_bit(vm.l2_size) && std::has_single_bit(vm.l3_size) &&
         vm.l1_size <= vm.l2_size && vm.l2_size <= vm.l3_size && vm.l3_size <= kMaxScratchpadSize &&
         kCacheSize / 1024 % (4 * algorithm.cache.argon_lanes) == 0;
}
static_assert(std::all_of(kAlgorithms.begin(), kAlgorithms.end(), IsSupported));

struct Registry {
  static constexpr size_t kCapacity = 64;

  Registry() {
    algorithms.reserve(kCapacity);
    algorithms.assign(kAlgorithms.begin(), kAlgorithms.end());
  }

  std::vector<Algorithm> algorithms;
  std::deque<std::string> texts;  // The names and salts of the registered ones.
};

// Never destroyed, since threads may still hash while the program exits.
Registry& TheRegistry() {
  static auto* const registry = new Registry;
  return *registry;
}

// Our spelling of a lower-case name.
std::string OwnSpelling(absl::string_view name) {
  if (name == "randomx" || name == "rx") return "rx/0";
  if (!absl::ConsumePrefix(&name, "randomx/") && !absl::ConsumePrefix(&name, "rx/") &&
      !absl::ConsumePrefix(&name, "random"))
    return "";
  return absl::StrCat("rx/", name == "v2" ? "2" : name == "test" ? "0" : name);
}

const Algorithm* FindExactly(std::string_view name) {
  const auto found = std::ranges::find(Algorithms(), name, &Algorithm::name);
  return found == Algorithms().end() ? nullptr : &*found;
}

}  // namespace

std::span<const Algorithm> Algorithms() { return TheRegistry().algorithms; }

const Algorithm* FindAlgorithm(std::string_view name) {
  if (const Algorithm* found = FindExactly(name)) return found;
  const std::string lower = absl::AsciiStrToLower({name.data(), name.size()});
  const Algorithm* found = FindExactly(lower);
  return found != nullptr ? found : FindExactly(OwnSpelling(lower));
}

absl::StatusOr<const Algorithm*> RegisterAlgorithm(const Algorithm& algorithm) {
  if (const Algorithm* taken = FindAlgorithm(algorithm.name)) {
    if (*taken == algorithm) return taken;
    return absl::AlreadyExistsError(
        absl::StrCat("its name already means ", std::string(taken->name), ", with other parameters"));
  }
  Registry& registry = TheRegistry();
  if (registry.algorithms.size() == Registry::kCapacity) {
    return absl::ResourceExhaustedError(absl::StrCat("there can be ", Registry::kCapacity, " algorithms at most"));
  }
  Algorithm& added = registry.algorithms.emplace_back(algorithm);
  added.name = registry.texts.emplace_back(algorithm.name);
  added.cache.salt = registry.texts.emplace_back(algorithm.cache.salt);
  return &added;
}

}  // namespace rxhash::randomx
