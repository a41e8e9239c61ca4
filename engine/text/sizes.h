// Numbers of bytes, as people write them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace rxhash {

// Reads "65536", "4GB" or "2.5 GiB" as Kubernetes does: K, M, G and T are powers of 1000, and of 1024 with an "i".
// CLI11's AsSizeValue takes no fraction.
std::optional<double> ParseSize(std::string_view text);

// Such as "512 B", "256 MiB" or "2.3 GiB".
std::string FormatSize(uint64_t bytes);

}  // namespace rxhash
