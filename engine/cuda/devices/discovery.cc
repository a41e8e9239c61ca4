#include "engine/cuda/devices/discovery.h"

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "engine/cuda/driver.h"

namespace rxhash::cuda {
namespace {

constexpr int kOldestArchitecture = 75;

std::string UuidText(const cudaUUID_t& uuid) {
  std::string text = absl::BytesToHexString({uuid.bytes, sizeof uuid.bytes});
  for (const size_t place : {20, 16, 12, 8}) text.insert(place, "-");
  return "GPU-" + text;
}

absl::Status ReadProperties(FoundGpu& found) {
  cudaDeviceProp properties{};
  RXHASH_CUDA_TRY(cudaGetDeviceProperties(&properties, found.gpu.ordinal()));
  found.model = properties.name;
  found.uuid = UuidText(properties.uuid);
  found.pci_address =
      absl::StrFormat("%08X:%02X:%02X.0", properties.pciDomainID, properties.pciBusID, properties.pciDeviceID);
  found.hardware = {properties.major * 10 + properties.minor, static_cast<uint32_t>(properties.multiProcessorCount),
                    static_cast<uint32_t>(properties.sharedMemPerBlockOptin)};
  if (found.hardware.architecture >= kOldestArchitecture) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrFormat("its compute capability is %d.%d, and the oldest that works is Turing's 7.5", properties.major,
                      properties.minor));
}

absl::StatusOr<FoundGpu> Pick(std::span<const FoundGpu> all, const GpuId& id) {
  const int* number = std::get_if<int>(&id);
  const std::string text = number != nullptr ? std::to_string(*number) : std::get<std::string>(id);
  std::vector<FoundGpu> matches;
  std::ranges::copy_if(all, std::back_inserter(matches), [&](const FoundGpu& found) {
    return number != nullptr ? found.gpu.ordinal() == *number : absl::StartsWithIgnoreCase(found.uuid, text);
  });
  if (matches.size() == 1) return matches.front();
  const auto identify = [](std::string* out, const FoundGpu& found) { *out += Identify(found); };
  return absl::InvalidArgumentError(absl::StrCat(matches.empty() ? "there is no GPU " : "several UUIDs begin with ",
                                                 text, "; this machine has ", absl::StrJoin(all, ", ", identify)));
}

}  // namespace

absl::StatusOr<std::vector<FoundGpu>> FindGpus(std::span<const GpuId> ids) {
  RXHASH_ASSIGN_OR_RETURN(const int count, CountGpus());
  std::vector<FoundGpu> all;
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    FoundGpu& found = all.emplace_back(FoundGpu{.gpu = Gpu(ordinal)});
    found.flaw = ReadProperties(found);
    found.had_context = HasContext(found.gpu).value_or(true);
  }
  std::vector<FoundGpu> chosen = ids.empty() ? all : std::vector<FoundGpu>();
  for (const GpuId& id : ids) {
    RXHASH_ASSIGN_OR_RETURN(const FoundGpu found, Pick(all, id));
    chosen.push_back(found);
  }
  for (size_t i = 0; i < chosen.size(); ++i) chosen[i].name = absl::StrCat("gpu", i);
  return chosen;
}

std::string Identify(const FoundGpu& found) {
  std::string text = absl::StrCat("CUDA device ", found.gpu.ordinal());
  if (!found.uuid.empty())
    absl::StrAppend(&text, " (", found.model, ", ", found.uuid, ", PCI ", found.pci_address, ")");
  return text;
}

bool LetGo(const FoundGpu& found) {
  if (found.had_context) return false;
  if (!HasContext(found.gpu).value_or(true)) return true;
  // A context with a lasting error is selected although the call reports that error.
  found.gpu.Select().IgnoreError();
  return CurrentGpu() == found.gpu && cudaDeviceReset() == cudaSuccess;
}

}  // namespace rxhash::cuda
