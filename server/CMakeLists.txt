find_package(CLI11 CONFIG REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(prometheus-cpp CONFIG REQUIRED GLOBAL)
pkg_check_modules(LIBEVENT REQUIRED IMPORTED_TARGET libevent libevent_openssl libevent_pthreads)

# The standard messages for health and for errors. Linking them also lets reflection describe them.
set(health ${CMAKE_CURRENT_BINARY_DIR}/grpc/health/v1/health)
set(errors ${CMAKE_CURRENT_BINARY_DIR}/google_rpc)
add_custom_command(
  OUTPUT ${health}.pb.cc ${health}.pb.h ${errors}.pb.cc ${errors}.pb.h
  COMMAND protobuf::protoc -I${CMAKE_CURRENT_SOURCE_DIR}/grpc/standard --cpp_out=.
          grpc/health/v1/health.proto google_rpc.proto
  DEPENDS grpc/standard/google_rpc.proto grpc/standard/grpc/health/v1/health.proto)
add_library(rxhash_standard_proto STATIC ${health}.pb.cc ${errors}.pb.cc)
target_include_directories(rxhash_standard_proto SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(rxhash_standard_proto PUBLIC protobuf::libprotobuf)
target_compile_options(rxhash_standard_proto PRIVATE -w)
# Generated files use the same static names.
set_target_properties(rxhash_standard_proto PROPERTIES UNITY_BUILD OFF)

# The server serves its own description.
set(openapi ${PROJECT_SOURCE_DIR}/docs/openapi.yaml)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${openapi})
file(READ ${openapi} openapi)
file(CONFIGURE OUTPUT openapi.inc CONTENT "R\"yaml(@openapi@)yaml\"" @ONLY)

# And the files of its status page, as pairs of name and content.
set(page_files "")
foreach(name dom.mjs format.mjs icon.svg index.html main.mjs plot.mjs sections.mjs style.css)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS status/page/${name})
  file(READ status/page/${name} content)
  string(APPEND page_files "{\"${name}\", R\"page(${content})page\"},\n")
endforeach()
file(CONFIGURE OUTPUT status_files.inc CONTENT "@page_files@" @ONLY)

rxhash_library(rxhash_server
  SOURCES base/line_writer.cc base/log.cc base/process.cc
          config/endpoint.cc config/invocation.cc config/options.cc config/settings.cc config/tls.cc config/tokens.cc
          net/acceptor.cc net/connection.cc net/event_loop.cc net/listening_socket.cc net/port.cc net/ports.cc
          telemetry/metrics.cc telemetry/problems.cc telemetry/readings.cc
          api/call.cc api/context.cc api/info.cc api/methods.cc api/open_calls.cc
          json/message.cc json/one_hash.cc
          status/history.cc status/status.cc status/totals.cc
          grpc/call.cc grpc/library_log.cc grpc/listener.cc grpc/service.cc grpc/verify_stream.cc
          http/api.cc http/batch.cc http/calc_pow.cc http/call.cc http/json_routes.cc http/listener.cc
          http/monitoring.cc http/seeded_routes.cc
          pool/line.cc pool/listener.cc
          server.cc supervisor.cc watchdog.cc
  LIBRARIES rxhash_proto rxhash_service rxhash_standard_proto
            absl::cleanup absl::str_format absl::synchronization absl::time prometheus-cpp::core)
target_link_libraries(rxhash_server PRIVATE CLI11::CLI11 gRPC::grpc++_reflection
                                            OpenSSL::SSL PkgConfig::LIBEVENT)
if(TARGET absl::log_initialize)
  target_link_libraries(rxhash_server PRIVATE absl::log_globals absl::log_initialize absl::log_sink_registry)
endif()
rxhash_plain_under_sanitizer(rxhash_server)
# Its files share heavy headers, so together they compile much faster.
set_target_properties(rxhash_server PROPERTIES UNITY_BUILD ON)

rxhash_program(rxhashd COMPONENT runtime SOURCES main.cc LIBRARIES rxhash_server)
