# This folder holds what the CMakeLists.txt files share. Toolchain.cmake chooses compilers and flags, this file defines
# the kinds of target, Install.cmake lays out an installation, and Packaging.cmake turns that into a tarball and Debian
# packages. The other scripts run at install time or are installed. client/bindings makes the Python and npm packages.
#
# Each kind of target takes a name, SOURCES and LIBRARIES.

# A static library whose headers are included by their path from the repository's root.
function(rxhash_library name)
  cmake_parse_arguments(ARG "" "" "SOURCES;LIBRARIES" ${ARGN})
  add_library(${name} STATIC ${ARG_SOURCES})
  target_include_directories(${name} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
  target_link_libraries(${name} PUBLIC ${ARG_LIBRARIES})
endfunction()

# lib`FILE`.so, which holds what it needs of LIBRARIES and finds bundled libraries in rxhash/ beside itself. It is never
# unloaded, since the CUDA runtime in it has threads and exit handlers.
function(rxhash_shared_library name)
  cmake_parse_arguments(ARG "" "FILE;SOVERSION" "SOURCES;LIBRARIES" ${ARGN})
  add_library(${name} SHARED ${ARG_SOURCES})
  target_link_libraries(${name} PRIVATE ${ARG_LIBRARIES})
  set_target_properties(${name} PROPERTIES
    OUTPUT_NAME ${ARG_FILE} VERSION ${PROJECT_VERSION} SOVERSION ${ARG_SOVERSION}
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib INSTALL_RPATH "$ORIGIN/rxhash")
  target_link_options(${name} PRIVATE LINKER:--disable-new-dtags,--as-needed,-z,nodelete)
  set_property(GLOBAL APPEND PROPERTY RXHASH_SHARED_LIBRARIES $<TARGET_FILE:${name}>)
endfunction()

# A program that finds bundled libraries in ../lib/rxhash. COMPONENT is `runtime`, or `tests` for one that is
# installed only on request, and only if it has been built.
function(rxhash_program name)
  cmake_parse_arguments(ARG "" "COMPONENT" "SOURCES;LIBRARIES" ${ARGN})
  add_executable(${name} ${ARG_SOURCES})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name} PRIVATE ${ARG_LIBRARIES})
  # RPATH and not RUNPATH, which does not apply to the libraries' own dependencies.
  set_target_properties(${name} PROPERTIES INSTALL_RPATH "$ORIGIN/../lib/rxhash")
  target_link_options(${name} PRIVATE LINKER:--disable-new-dtags)
  if(ARG_COMPONENT STREQUAL "tests")
    install(TARGETS ${name} RUNTIME DESTINATION bin COMPONENT tests EXCLUDE_FROM_ALL OPTIONAL)
    set_property(GLOBAL APPEND PROPERTY RXHASH_TEST_PROGRAMS $<TARGET_FILE:${name}>)
  else()
    install(TARGETS ${name} RUNTIME DESTINATION bin COMPONENT runtime)
    set_property(GLOBAL APPEND PROPERTY RXHASH_PROGRAMS $<TARGET_FILE:${name}>)
  endif()
endfunction()

# For code that does little of the work. Under a sanitizer, optimizing it takes longer than its tests do.
function(rxhash_plain_under_sanitizer name)
  if(RXHASH_SANITIZE)
    target_compile_options(${name} PRIVATE -O0)
  endif()
endfunction()

# Adds a test, labelled with its folder under tests/.
function(rxhash_add_test name)
  add_test(NAME ${name} COMMAND ${ARGN})
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR}/tests ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES TIMEOUT 900 LABELS ${folder})
endfunction()

# A GoogleTest program. CTest runs it whole, so that its tests share the caches they build.
function(rxhash_test name)
  cmake_parse_arguments(ARG "" "" "SOURCES;LIBRARIES" ${ARGN})
  rxhash_program(${name} COMPONENT tests SOURCES ${ARG_SOURCES}
                 LIBRARIES ${ARG_LIBRARIES} rxhash_test_support GTest::gmock GTest::gtest_main)
  target_compile_options(${name} PRIVATE $<$<AND:$<COMPILE_LANGUAGE:CXX>,$<CONFIG:Release>>:-O1>)
  rxhash_add_test(${name} ${name} --gtest_brief=1)
endfunction()

# The unittest module `name`.py of the current folder. RXHASH_BUILD_DIR tells it where bin/ is.
function(rxhash_python_test name)
  # The system's Python first, since it is the one that sees the system's packages.
  find_program(RXHASH_PYTHON python3 HINTS /usr/bin REQUIRED)
  rxhash_add_test(${name} ${RXHASH_PYTHON} -B -m unittest --verbose ${name})
  set_tests_properties(${name} PROPERTIES WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
                                          ENVIRONMENT RXHASH_BUILD_DIR=${PROJECT_BINARY_DIR})
endfunction()
