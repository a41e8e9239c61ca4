// The ways in which a CPU can run RandomX.
#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "absl/status/statusor.h"

namespace rxhash::cpu {

// Slowest first. The last two are x86-64's JIT with SuperscalarHash and Argon2d in vector registers.
enum class CodePath { kInterpreter, kJit, kAvx2, kAvx512 };

inline constexpr std::array kCodePaths = {CodePath::kInterpreter, CodePath::kJit, CodePath::kAvx2, CodePath::kAvx512};

// The fastest path that any processor of this architecture might have.
#ifdef __x86_64__
inline constexpr CodePath kFastestPath = CodePath::kAvx512;
#else
inline constexpr CodePath kFastestPath = CodePath::kJit;
#endif

// "interpreter", "jit", "avx2" or "avx512".
const char* ToString(CodePath path);

// Reads those names, and "auto", which gives no path.
absl::StatusOr<std::optional<CodePath>> ParseCodePath(std::string_view text);

// Whether the processor has the path's instructions and the operating system lets programs use them.
bool ProcessorHas(CodePath path);
bool ProcessorHasAes();
bool ProcessorHasIfma();

}  // namespace rxhash::cpu
