# The compiled parts of the Python and npm packages. The target rxhash_bindings builds them, and the component `bindings`
# installs them for packager.py, with the Abseil libraries that they need in lib/rxhash.

# A program that was built without a sanitizer cannot load a library that was built with one.
if(RXHASH_SANITIZE OR RXHASH_FUZZ)
  return()
endif()

# A library that Python or Node.js loads. It keeps the engine's symbols to itself, and is never unloaded.
function(rxhash_binding name)
  cmake_parse_arguments(ARG "" "FILE" "SOURCES;LIBRARIES" ${ARGN})
  add_library(${name} MODULE ${ARG_SOURCES})
  target_link_libraries(${name} PRIVATE ${ARG_LIBRARIES})
  set_target_properties(${name} PROPERTIES PREFIX "" OUTPUT_NAME ${ARG_FILE} SUFFIX ""
                                           INSTALL_RPATH "$ORIGIN:$ORIGIN/rxhash")
  target_link_options(${name} PRIVATE LINKER:--disable-new-dtags,--as-needed,--exclude-libs,ALL,-Bsymbolic,-z,nodelete)
  install(TARGETS ${name} LIBRARY DESTINATION lib COMPONENT bindings EXCLUDE_FROM_ALL)
  add_dependencies(rxhash_bindings ${name})
  set_property(DIRECTORY APPEND PROPERTY RXHASH_BINDINGS $<TARGET_FILE:${name}>)
endfunction()

# The API's messages, as Python's protobuf loads them at run time.
find_program(RXHASH_PROTOC protoc REQUIRED)
add_custom_command(
  OUTPUT rxhash.binpb
  COMMAND ${RXHASH_PROTOC} -I${PROJECT_SOURCE_DIR}/proto --include_imports -o rxhash.binpb rxhash/v1/rxhash.proto
  DEPENDS ${PROJECT_SOURCE_DIR}/proto/rxhash/v1/rxhash.proto)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/rxhash.binpb DESTINATION lib COMPONENT bindings EXCLUDE_FROM_ALL)

add_custom_target(rxhash_bindings ALL DEPENDS rxhash.binpb rxhash_shared)
install(TARGETS rxhash_shared LIBRARY DESTINATION lib COMPONENT bindings EXCLUDE_FROM_ALL NAMELINK_SKIP)
set_property(DIRECTORY PROPERTY RXHASH_BINDINGS $<TARGET_FILE:rxhash_shared>)

rxhash_binding(rxhash_python_proofs FILE librxhash_proofs.so SOURCES ../python/proofs.cc LIBRARIES rxhash_monero)

# Node.js keeps its headers beside its program.
find_program(RXHASH_NODE node)
if(RXHASH_NODE)
  file(REAL_PATH ${RXHASH_NODE} node)
  cmake_path(GET node PARENT_PATH node_folder)
  find_path(RXHASH_NODE_HEADERS node_api.h HINTS ${node_folder}/../include PATH_SUFFIXES node)
endif()
if(RXHASH_NODE_HEADERS)
  rxhash_binding(rxhash_node_addon FILE rxhash.node SOURCES ../node/addon/addon.cc ../node/addon/runner.cc
                 LIBRARIES rxhash_shared rxhash_monero Threads::Threads)
  target_include_directories(rxhash_node_addon SYSTEM PRIVATE ${RXHASH_NODE_HEADERS})
  target_compile_definitions(rxhash_node_addon PRIVATE NAPI_VERSION=8)
else()
  message(NOTICE "Building without the npm package's addon: Node.js and its headers (libnode-dev) are not installed")
endif()

get_property(bindings DIRECTORY PROPERTY RXHASH_BINDINGS)
install(CODE "set(programs \"\")\nset(shared_objects \"${bindings}\")"
        SCRIPT ${PROJECT_SOURCE_DIR}/cmake/BundleLibraries.cmake COMPONENT bindings EXCLUDE_FROM_ALL)
