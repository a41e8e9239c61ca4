set(sources arithmetic_test.cc assembler_test.cc machine_test.cc plan_test.cc ptxas_test.cc)
if(RXHASH_HAS_CUDA)
  list(APPEND sources arithmetic_kernel.cu gpu_test.cc)
endif()

rxhash_test(cuda_test SOURCES ${sources} LIBRARIES rxhash_cpu rxhash_cuda)
target_compile_options(cuda_test PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:-O2;-frounding-math>")
find_program(RXHASH_PTXAS ptxas HINTS ${CUDAToolkit_BIN_DIR})
target_compile_definitions(cuda_test PRIVATE RXHASH_HAS_CUDA=$<BOOL:${RXHASH_HAS_CUDA}> RXHASH_PTXAS="${RXHASH_PTXAS}")

if(RXHASH_HAS_CUDA)
  # The stand-in defines every call, so nothing is taken from the real runtime's archive.
  rxhash_test(multi_gpu_test SOURCES multi_gpu_test.cc stand_in/kernels.cc stand_in/machine.cc stand_in/runtime.cc
              LIBRARIES rxhash_cuda rxhash_fakes rxhash_service)
  target_compile_options(multi_gpu_test PRIVATE -O0)
endif()

rxhash_python_test(toolchain_test)
