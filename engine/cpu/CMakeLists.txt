rxhash_library(rxhash_cpu
  SOURCES aes.cc argon2.cc backend.cc code_memory.cc code_path.cc guarded_descriptor.cc hardware.cc item_computer.cc
          jit_machine.cc pages.cc self_check.cc workers.cc
  LIBRARIES rxhash_randomx Threads::Threads)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  find_package(xbyak CONFIG REQUIRED)
  target_sources(rxhash_cpu PRIVATE x86/superscalar_compiler.cc x86/vm_compiler.cc)
  target_link_libraries(rxhash_cpu PRIVATE xbyak::xbyak)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  find_package(asmjit CONFIG REQUIRED)
  target_sources(rxhash_cpu PRIVATE arm64/superscalar_compiler.cc arm64/vm_compiler.cc)
  target_link_libraries(rxhash_cpu PRIVATE asmjit::asmjit)
else()
  target_sources(rxhash_cpu PRIVATE no_jit.cc)
endif()
