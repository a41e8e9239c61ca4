// Argon2d in vector registers.
#pragma once

#include "engine/cpu/code_path.h"
#include "engine/randomx/cache.h"

namespace rxhash::cpu {

// The processor must have `path`. Those without vectors get the portable function; on ARM64 `jit` has NEON.
randomx::Argon2Fill Argon2FillFor(CodePath path);

// The widest that the processor has and that agrees with the portable function on a sample. None needs a JIT.
randomx::Argon2Fill BestArgon2Fill();

}  // namespace rxhash::cpu
