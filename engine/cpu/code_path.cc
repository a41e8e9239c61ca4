#include "engine/cpu/code_path.h"

#include <sys/auxv.h>

#include <string>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"

namespace rxhash::cpu {

const char* ToString(CodePath path) {
  return std::array{"interpreter", "jit", "avx2", "avx512"}[static_cast<size_t>(path)];
}

absl::StatusOr<std::optional<CodePath>> ParseCodePath(std::string_view text) {
  if (text == "auto") return std::optional<CodePath>();
  for (const CodePath path : kCodePaths) {
    if (text == ToString(path)) return std::optional(path);
  }
  return absl::InvalidArgumentError(absl::StrCat("unknown CPU code path \"", absl::CEscape(std::string(text)),
                                                 "\": use auto, interpreter, jit, avx2 or avx512"));
}

#if defined(__x86_64__)
bool ProcessorHas(CodePath path) {
  if (path == CodePath::kAvx512) return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq");
  return path != CodePath::kAvx2 || __builtin_cpu_supports("avx2");
}
bool ProcessorHasAes() { return __builtin_cpu_supports("aes"); }
bool ProcessorHasIfma() { return __builtin_cpu_supports("avx512ifma"); }
#elif defined(__aarch64__)
bool ProcessorHas(CodePath path) { return path <= CodePath::kJit; }
bool ProcessorHasAes() { return (getauxval(AT_HWCAP) & HWCAP_AES) != 0; }
bool ProcessorHasIfma() { return false; }
#else
bool ProcessorHas(CodePath path) { return path == CodePath::kInterpreter; }
bool ProcessorHasAes() { return false; }
bool ProcessorHasIfma() { return false; }
#endif

}  // namespace rxhash::cpu
