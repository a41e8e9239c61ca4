# What the library and `rxhash relay` share.
rxhash_library(rxhash_relay_socket SOURCES relay_socket.cc LIBRARIES rxhash_cpu absl::status absl::statusor)

# Our librandomx.so.0. Its folder is on no search path, so a program loads it only when it is told to.
add_library(rxhash_drop_in SHARED dataset.cc interface.cc key.cc lock.cc machine.cc notice.cc processor.cc
                                 relay_process.cc remote.cc settings.cc)
target_link_libraries(rxhash_drop_in PRIVATE rxhash_cpu rxhash_relay_socket ${CMAKE_DL_LIBS})
set(folder ${PROJECT_BINARY_DIR}/compat)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(rxhash_drop_in PROPERTIES OUTPUT_NAME randomx SOVERSION 0 LIBRARY_OUTPUT_DIRECTORY ${folder}
                                               INSTALL_RPATH "$ORIGIN/.." LINK_DEPENDS ${exports})
target_link_options(rxhash_drop_in PRIVATE LINKER:--version-script=${exports},--as-needed,--disable-new-dtags,-Bsymbolic,-z,nodelete)
install(TARGETS rxhash_drop_in LIBRARY DESTINATION lib/rxhash/compat COMPONENT runtime)

if(RXHASH_CPU_ONLY)
  return()
endif()

# To call a server it runs the `rxhash` that stands beside it.
file(MAKE_DIRECTORY ${folder})
file(CREATE_LINK ../bin/rxhash ${folder}/rxhash SYMBOLIC)
file(CREATE_LINK ../../../bin/rxhash ${CMAKE_CURRENT_BINARY_DIR}/rxhash SYMBOLIC)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/rxhash DESTINATION lib/rxhash/compat COMPONENT runtime)
add_dependencies(rxhash_drop_in rxhash)
