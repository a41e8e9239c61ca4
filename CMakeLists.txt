cmake_minimum_required(VERSION 3.25)
file(STRINGS VERSION version)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS VERSION)
project(rxhash VERSION ${version} LANGUAGES C CXX
        DESCRIPTION "RandomX hashing and verification service for GPUs and CPUs")

option(RXHASH_CUDA "Build the CUDA back end if nvcc is found" ON)
option(RXHASH_CPU_ONLY "Build only the CPU back end, the drop-in librandomx and their tests, which need few libraries" OFF)
option(RXHASH_BINDINGS_ONLY "Build only what the Python and Node.js packages hold, which needs no gRPC" OFF)
option(RXHASH_TESTS "Build the tests and benchmarks" ON)
option(RXHASH_WERROR "Treat warnings as errors" OFF)
option(RXHASH_FUZZ "Instrument everything for libFuzzer, and build its targets. It needs Clang" OFF)
set(RXHASH_SANITIZE "" CACHE STRING "Value for -fsanitize=, such as thread or address,undefined")

if(NOT CMAKE_SIZEOF_VOID_P EQUAL 8)
  message(FATAL_ERROR "rxhash needs a 64-bit system. On a Raspberry Pi, install the 64-bit edition of its system.")
endif()

include(cmake/Toolchain.cmake)
include(cmake/Targets.cmake)

# A release is stripped as it is installed. This must precede every other install rule.
install(CODE "set(CMAKE_INSTALL_DO_STRIP $<CONFIG:Release>)" ALL_COMPONENTS)

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(absl CONFIG REQUIRED)

if(RXHASH_CPU_ONLY)
  add_subdirectory(engine/crypto)
  add_subdirectory(engine/randomx)
  add_subdirectory(engine/cpu)
  rxhash_library(rxhash_cuda SOURCES engine/cuda/no_cuda.cc LIBRARIES rxhash_randomx)
  add_subdirectory(client/drop_in)
  add_subdirectory(tests)
  return()
endif()

add_subdirectory(engine)
if(RXHASH_BINDINGS_ONLY)
  add_subdirectory(client/bindings)
  return()
endif()

add_subdirectory(proto)
add_subdirectory(client)
add_subdirectory(server)

if(RXHASH_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

include(cmake/Install.cmake)
include(cmake/Packaging.cmake)
