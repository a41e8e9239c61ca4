#include "engine/crypto/device.h"

#include <numeric>

#include "absl/strings/str_cat.h"
#include "engine/system/status.h"

namespace rxhash::crypto {

absl::Status AesDevice::CheckAgainstCpu() {
  std::array<uint8_t, 4096> in{};
  std::iota(in.begin(), in.end(), 0);
  for (const AesDirection direction : {AesDirection::kEncrypt, AesDirection::kDecrypt}) {
    const AesSchedule schedule = *ExpandAesKey(ByteSpan(in).first(32), direction);
    std::array<uint8_t, in.size()> expected{};
    std::array<uint8_t, in.size()> out{};
    RXHASH_RETURN_IF_ERROR(AesTransform(schedule, in, expected));
    RXHASH_RETURN_IF_ERROR(Transform(schedule, in, out));
    if (out != expected) return absl::DataLossError(absl::StrCat("AES gives wrong results on ", name()));
  }
  return absl::OkStatus();
}

}  // namespace rxhash::crypto
