// Stands in for the compilers on a processor that has none. Never called, since only the interpreter is offered there.

#include <cstdlib>

#include "engine/cpu/superscalar_compiler.h"
#include "engine/cpu/vm_compiler.h"

namespace rxhash::cpu {

void CompileSuperscalar(const randomx::SuperscalarProgram& /*program*/, const KernelShape& /*shape*/,
                        std::vector<uint8_t>& /*code*/) {
  std::abort();
}

void CompileItemKernel(const randomx::Cache& /*cache*/, const KernelShape& /*shape*/, std::vector<uint8_t>& /*code*/) {
  std::abort();
}

size_t CompileVm(const randomx::VmParams& /*params*/, const randomx::ProgramBytes& /*program*/, VmForm /*form*/,
                 VmState& /*state*/, uint8_t* /*out*/) {
  std::abort();
}

}  // namespace rxhash::cpu
