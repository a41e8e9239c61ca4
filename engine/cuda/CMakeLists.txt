# What needs no toolkit is always built, so that every machine tests it.
set(sources option_text.cc devices/memory_plan.cc devices/tuning.cc hash/launch_shape.cc
            items/item_assembler.cc items/item_code.cc items/sass_writer.cc)
set(libraries rxhash_randomx)

if(RXHASH_HAS_CUDA)
  rxhash_library(rxhash_cuda_runtime SOURCES runtime.cc
                 LIBRARIES CUDA::cudart_static absl::status absl::statusor absl::strings)
  list(APPEND sources driver.cc
       items/item_compiler.cc items/item_kernels.cu
       devices/discovery.cc devices/key_memory.cc
       keys/cache_kernel.cu keys/dataset.cc keys/gpu_cache.cc keys/gpu_key.cc keys/shared_datasets.cc
       hash/execute_kernel.cu hash/gpu_worker.cc hash/hash_kernels.cu hash/program_runner.cc hash/timeline.cc
       cluster/cluster.cc cluster/gpu_backend.cc cluster/self_test.cc)
  list(APPEND libraries rxhash_cuda_runtime absl::str_format Threads::Threads)
  set_source_files_properties(items/item_kernels.cu PROPERTIES COMPILE_OPTIONS --jump-table-density=50)
else()
  list(APPEND sources no_cuda.cc)
endif()

rxhash_library(rxhash_cuda SOURCES ${sources} LIBRARIES ${libraries})
