set(include $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)

# The C interface. Tests link this archive, to give it fake devices.
rxhash_library(rxhash_c SOURCES algorithms.cc boundary.cc cache_room.cc call.cc convert.cc item_run.cc rxhash.cc session.cc
               LIBRARIES rxhash_service absl::cleanup)
target_include_directories(rxhash_c PUBLIC ${include})

# librxhash. Its SOVERSION changes only if a program that was linked with it would break.
rxhash_shared_library(rxhash_shared FILE rxhash SOVERSION 0 SOURCES $<TARGET_OBJECTS:rxhash_c> LIBRARIES rxhash_service)
target_include_directories(rxhash_shared INTERFACE ${include})
target_link_options(rxhash_shared PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/rxhash.map)
set_target_properties(rxhash_shared PROPERTIES LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/rxhash.map LINKER_LANGUAGE CXX)

# librxhash_crypto. It is shared so that its users need neither the CUDA toolkit nor OpenCL's headers. Its SOVERSION, too,
# changes only if a program would break.
rxhash_shared_library(rxhash_crypto_shared FILE rxhash_crypto SOVERSION 0.1
                      SOURCES crypto.cc LIBRARIES rxhash_crypto)
target_include_directories(rxhash_crypto_shared PUBLIC ${include} $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
target_link_libraries(rxhash_crypto_shared PUBLIC absl::function_ref absl::status absl::statusor)
target_compile_features(rxhash_crypto_shared PUBLIC cxx_std_20)
if(RXHASH_HAS_CUDA)
  target_compile_definitions(rxhash_crypto_shared PUBLIC RXHASH_HAS_CUDA)
  target_link_libraries(rxhash_crypto_shared PRIVATE rxhash_cuda_crypto)
endif()
if(TARGET rxhash_opencl)
  target_compile_definitions(rxhash_crypto_shared PUBLIC RXHASH_HAS_OPENCL)
  target_link_libraries(rxhash_crypto_shared PRIVATE rxhash_opencl)
endif()
