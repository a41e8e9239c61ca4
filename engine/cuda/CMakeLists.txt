# What needs no toolkit is always built, so that every machine tests it.
set(sources item_assembler.cc item_code.cc memory_plan.cc option_text.cc sass_writer.cc tuning.cc)
set(libraries rxhash_randomx)

if(RXHASH_HAS_CUDA)
  rxhash_library(rxhash_cuda_runtime SOURCES runtime.cc
                 LIBRARIES CUDA::cudart_static absl::status absl::statusor absl::strings)
  list(APPEND sources backend.cc cards.cc cluster.cc dataset.cc driver.cc gpu_cache.cc gpu_worker.cc item_compiler.cc
       key_memory.cc opening.cc program_runner.cc shared_datasets.cc timeline.cc self_test.cc
       cache_kernel.cu execute_kernel.cu hash_kernels.cu item_kernels.cu)
  list(APPEND libraries rxhash_cuda_runtime absl::str_format Threads::Threads)
  set_source_files_properties(item_kernels.cu PROPERTIES COMPILE_OPTIONS --jump-table-density=50)
else()
  list(APPEND sources no_cuda.cc)
endif()

rxhash_library(rxhash_cuda SOURCES ${sources} LIBRARIES ${libraries})
