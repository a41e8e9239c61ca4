#include "engine/service/algorithm_file.h"

#include <cmath>
#include <numeric>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "engine/system/status.h"
#include "engine/text/files.h"
#include "engine/text/json_tree.h"
#include "engine/text/text.h"

namespace rxhash::service {
namespace {

// In opcode order, as the specification names them.
constexpr std::array<std::string_view, randomx::kOpCount> kInstructionNames = {
    "IADD_RS",  "IADD_M", "ISUB_R",  "ISUB_M", "IMUL_R", "IMUL_M",  "IMULH_R", "IMULH_M", "ISMULH_R", "ISMULH_M",
    "IMUL_RCP", "INEG_R", "IXOR_R",  "IXOR_M", "IROR_R", "IROL_R",  "ISWAP_R", "FSWAP_R", "FADD_R",   "FADD_M",
    "FSUB_R",   "FSUB_M", "FSCAL_R", "FMUL_R", "FDIV_M", "FSQRT_R", "CBRANCH", "CFROUND", "ISTORE"};

// Reads the fields of one JSON object, and throws std::invalid_argument for any that is wrong.
class DefinitionFields {
 public:
  DefinitionFields(nlohmann::json object, const std::string& name) : object_(std::move(object)) {
    if (!object_.is_object()) throw std::invalid_argument(name + " is not a JSON object");
  }

  bool Has(const std::string& name) const { return object_.contains(name); }

  nlohmann::json Take(const std::string& name) {
    if (!Has(name)) throw std::invalid_argument(name + " is missing");
    nlohmann::json value = std::move(object_[name]);
    object_.erase(name);
    return value;
  }

  std::string Text(const std::string& name) {
    const nlohmann::json value = Take(name);
    if (!value.is_string()) throw std::invalid_argument(name + " is not a string");
    return value;
  }

  std::string Bytes(const std::string& name) {
    const std::optional<std::string> bytes = FromHex(Text(name));
    if (!bytes) throw std::invalid_argument(name + " is not whole bytes of hex");
    return *bytes;
  }

  // These leave the target as it is if the field is absent.
  void Flag(const std::string& name, bool& target) {
    if (!Has(name)) return;
    const nlohmann::json value = Take(name);
    if (!value.is_boolean()) throw std::invalid_argument(name + " is neither true nor false");
    target = value;
  }

  template <typename T>
  void Number(const std::string& name, T& target, uint64_t least, uint64_t most) {
    if (!Has(name)) return;
    const nlohmann::json value = Take(name);
    // JSON has one kind of number, so 1.0 is 1.
    const double number = value.is_number() ? value.get<double>() : -1;
    if (number != std::floor(number) || number < least || number > most) {
      throw std::invalid_argument(least == most
                                      ? absl::StrCat(name, " can only be the number ", least)
                                      : absl::StrCat(name, " must be a whole number from ", least, " to ", most));
    }
    target = static_cast<uint32_t>(number);
  }

  void PowerOfTwo(const std::string& name, uint32_t& target, uint32_t least, uint32_t most) {
    Number(name, target, least, most);
    if (!std::has_single_bit(target)) throw std::invalid_argument(name + " must be a power of two");
  }

  void Fixed(const std::string& name, uint64_t value) {
    uint32_t ignored = 0;
    Number(name, ignored, value, value);
  }

  void Finish() const {
    if (!object_.empty()) throw std::invalid_argument("there is no field " + Excerpt(object_.begin().key()));
  }

 private:
  nlohmann::json object_;
};

// The limits here and below are those within which both back ends are tested.
void ReadCache(DefinitionFields& fields, AlgorithmDefinition& definition) {
  randomx::CacheParams& cache = definition.parameters.cache;
  definition.salt = fields.Has("salt_hex") ? fields.Bytes("salt_hex")
                    : fields.Has("salt")   ? fields.Text("salt")
                                           : cache.salt;
  if (fields.Has("salt")) throw std::invalid_argument("give salt or salt_hex, not both");
  if (definition.salt.size() < 8 || definition.salt.size() > 64)
    throw std::invalid_argument("the salt must have 8 to 64 bytes");
  fields.Number("argon_iterations", cache.argon_passes, 1, 8);
  fields.PowerOfTwo("argon_lanes", cache.argon_lanes, 1, 8);
  fields.Number("superscalar_latency", cache.superscalar_latency, 64, 170);
  fields.Fixed("argon_memory", randomx::kCacheSize >> 10);
  fields.Fixed("cache_accesses", randomx::kCacheAccesses);
  fields.Fixed("dataset_base_size", randomx::kDatasetBaseItemCount * randomx::kItemSize);
  fields.Fixed("dataset_extra_size", randomx::kDatasetExtraItemCount * randomx::kItemSize);
}

void ReadFrequencies(DefinitionFields fields, randomx::VmParams& vm) {
  randomx::Frequencies frequencies{};
  for (const randomx::Op op : vm.ops) ++frequencies[static_cast<size_t>(op)];
  for (size_t op = 0; op < frequencies.size(); ++op)
    fields.Number(std::string(kInstructionNames[op]), frequencies[op], 0, 64);
  fields.Finish();
  const uint32_t sum = std::reduce(frequencies.begin(), frequencies.end());
  if (sum != vm.ops.size()) throw std::invalid_argument(absl::StrCat("the frequencies add up to ", sum, ", not 256"));
  vm.ops = randomx::OpcodeTable(frequencies);
}

void ReadMachine(DefinitionFields& fields, randomx::VmParams& vm) {
  fields.Flag("v2", vm.v2);
  fields.Number("program_size", vm.program_size, 64, randomx::kMaxProgramSize);
  if (vm.program_size % 8 != 0) throw std::invalid_argument("program_size must be a multiple of 8");
  fields.Number("program_iterations", vm.iteration_count, 128, 4096);
  fields.Number("program_count", vm.program_count, 2, 16);
  fields.Fixed("scratchpad_l1", vm.l1_size);
  fields.PowerOfTwo("scratchpad_l2", vm.l2_size, vm.l1_size, randomx::kMaxScratchpadSize);
  fields.PowerOfTwo("scratchpad_l3", vm.l3_size, 64 << 10, randomx::kMaxScratchpadSize);
  if (vm.l2_size > vm.l3_size) throw std::invalid_argument("scratchpad_l2 must not exceed scratchpad_l3");
  fields.Fixed("jump_bits", randomx::kJumpBits);
  fields.Fixed("jump_offset", randomx::kJumpOffset);
  if (fields.Has("frequencies")) ReadFrequencies({fields.Take("frequencies"), "frequencies"}, vm);
  if (!fields.Has("aes_generator_4r_keys")) return;
  std::string keys = fields.Bytes("aes_generator_4r_keys");
  if (2 * keys.size() == sizeof vm.program_keys) keys += std::string(keys);
  if (keys.size() != sizeof vm.program_keys)
    throw std::invalid_argument("aes_generator_4r_keys must be 4 or 8 keys of 16 bytes");
  vm.program_keys = LoadBytes<decltype(vm.program_keys)>(keys.data());
}

scheduler::KnownAnswer ReadKnownAnswer(DefinitionFields fields) {
  scheduler::KnownAnswer answer{.key = fields.Bytes("key"), .input = fields.Bytes("input")};
  const std::string hash = fields.Bytes("hash");
  if (hash.size() != sizeof(Hash256)) throw std::invalid_argument("the known hash must have 32 bytes");
  answer.hash = LoadBytes<Hash256>(hash.data());
  fields.Finish();
  return answer;
}

}  // namespace

randomx::Algorithm AlgorithmDefinition::View() const {
  randomx::Algorithm algorithm = parameters;
  algorithm.name = name;
  algorithm.cache.salt = salt;
  return algorithm;
}

absl::StatusOr<AlgorithmDefinition> ParseAlgorithmDefinition(std::string_view text) {
  RXHASH_ASSIGN_OR_RETURN(nlohmann::json tree, ReadJsonTree(text, {.max_depth = 2, .is_edited = true}));
  try {
    DefinitionFields fields(std::move(tree), "the file");
    if (!fields.Has("version")) throw std::invalid_argument("version is missing; it must be 1");
    fields.Fixed("version", 1);
    AlgorithmDefinition definition{.name = fields.Text("name")};
    const auto in_name = [](char c) {
      return absl::ascii_islower(c) || absl::ascii_isdigit(c) || c == '/' || c == '-' || c == '_' || c == '.';
    };
    if (definition.name.empty() || definition.name.size() > 32 || !std::ranges::all_of(definition.name, in_name)) {
      throw std::invalid_argument("name must be 1 to 32 lower-case letters, digits and /-_.");
    }
    const randomx::Algorithm* base = randomx::FindAlgorithm(fields.Has("base") ? fields.Text("base") : "rx/0");
    if (base == nullptr) throw std::invalid_argument("base is not a known algorithm");
    randomx::Algorithm& algorithm = definition.parameters = *base;
    ReadCache(fields, definition);
    ReadMachine(fields, algorithm.vm);
    fields.Flag("proves_by_commitment", algorithm.proves_by_commitment);
    fields.Flag("big_endian", algorithm.big_endian);
    fields.Number("nonce_offset", algorithm.nonce_offset, 0, 1 << 20);
    definition.known_answer = ReadKnownAnswer({fields.Take("known_answer"), "known_answer"});
    fields.Finish();
    return definition;
  } catch (const std::invalid_argument& error) {
    return absl::InvalidArgumentError(error.what());
  }
}

absl::StatusOr<AlgorithmDefinition> ReadAlgorithmFile(const std::string& path) {
  RXHASH_ASSIGN_OR_RETURN(const std::string text, ReadSmallFile(path, "the path"));
  return ParseAlgorithmDefinition(text);
}

absl::StatusOr<scheduler::KnownAnswer> Register(const AlgorithmDefinition& definition) {
  scheduler::KnownAnswer answer = definition.known_answer;
  RXHASH_ASSIGN_OR_RETURN(answer.algorithm, randomx::RegisterAlgorithm(definition.View()));
  return answer;
}

}  // namespace rxhash::service
