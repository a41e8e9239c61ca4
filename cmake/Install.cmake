# What `cmake --install` lays down beside the programs. Include it after every target has been defined.

# The arguments name global properties that list the files whose needs are bundled.
function(rxhash_bundle_libraries programs_property libraries_property)
  get_property(programs GLOBAL PROPERTY ${programs_property})
  get_property(libraries GLOBAL PROPERTY ${libraries_property})
  install(CODE "set(programs \"${programs}\")\nset(shared_objects \"${libraries}\")"
          SCRIPT ${PROJECT_SOURCE_DIR}/cmake/BundleLibraries.cmake ${ARGN})
endfunction()

rxhash_bundle_libraries(RXHASH_PROGRAMS RXHASH_SHARED_LIBRARIES COMPONENT libraries)
rxhash_bundle_libraries(RXHASH_TEST_PROGRAMS RXHASH_NO_LIBRARIES COMPONENT tests EXCLUDE_FROM_ALL)

install(FILES LICENSE DESTINATION share/doc/rxhash RENAME copyright COMPONENT runtime)
install(FILES README.md DESTINATION share/doc/rxhash COMPONENT runtime)
install(DIRECTORY docs deploy DESTINATION share/doc/rxhash COMPONENT runtime PATTERN __pycache__ EXCLUDE)
install(CODE "set(source_dir \"${PROJECT_SOURCE_DIR}\")" SCRIPT cmake/InstallLinkedFiles.cmake COMPONENT runtime)
install(DIRECTORY docs/examples DESTINATION share/doc/rxhash COMPONENT development
        FILES_MATCHING PATTERN __pycache__ EXCLUDE PATTERN *.c PATTERN *.cc PATTERN *.py PATTERN *.mjs)

# For find_package(rxhash). Each of its components has an export of its own, since each has other needs.
function(rxhash_export component)
  install(TARGETS ${ARGN} EXPORT ${component}
          LIBRARY DESTINATION lib COMPONENT shared NAMELINK_COMPONENT development
          ARCHIVE DESTINATION lib COMPONENT development INCLUDES DESTINATION include)
  install(EXPORT ${component} NAMESPACE rxhash:: FILE ${component}Targets.cmake DESTINATION lib/cmake/rxhash
          COMPONENT development)
endfunction()
include(CMakePackageConfigHelpers)
write_basic_package_version_file(rxhashConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/rxhashConfig.cmake ${PROJECT_BINARY_DIR}/rxhashConfigVersion.cmake DESTINATION lib/cmake/rxhash
        COMPONENT development)

set_target_properties(rxhash_shared PROPERTIES EXPORT_NAME rxhash)
rxhash_export(rxhash rxhash_shared)
install(DIRECTORY engine/library/include/ DESTINATION include COMPONENT development)
configure_file(engine/library/rxhash.pc.in rxhash.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/rxhash.pc DESTINATION lib/pkgconfig COMPONENT development)

set_target_properties(rxhash_client PROPERTIES EXPORT_NAME client)
set_target_properties(rxhash_proto PROPERTIES EXPORT_NAME proto)
target_compile_features(rxhash_client INTERFACE cxx_std_20)
rxhash_export(client rxhash_client rxhash_proto)
install(DIRECTORY client/sdk/include/rxhash proto/rxhash ${PROJECT_BINARY_DIR}/proto/rxhash DESTINATION include
        COMPONENT development FILES_MATCHING PATTERN *.h PATTERN *.proto)

# The headers behind rxhash/crypto.h include one another by their paths in this repository, so they keep those.
set_target_properties(rxhash_crypto_shared PROPERTIES EXPORT_NAME crypto)
target_include_directories(rxhash_crypto_shared INTERFACE $<INSTALL_INTERFACE:include/rxhash/crypto>)
rxhash_export(crypto rxhash_crypto_shared)
set(headers crypto/aes.h crypto/aes_round.h crypto/bytes.h crypto/device.h crypto/wide_arrays.h crypto/wide_uint.h
            system/status.h)
if(RXHASH_HAS_CUDA)
  list(APPEND headers cuda/runtime.h cuda/crypto/gpu_aes.h cuda/crypto/wide_batch.cuh cuda/crypto/wide_batch.h)
endif()
if(TARGET rxhash_opencl)
  list(APPEND headers opencl/aes.h opencl/runtime.h)
endif()
foreach(header IN LISTS headers)
  cmake_path(GET header PARENT_PATH folder)
  install(FILES engine/${header} DESTINATION include/rxhash/crypto/engine/${folder} COMPONENT development)
endforeach()

# These name /usr and /etc, so only the Debian package has them.
install(FILES deploy/systemd/rxhashd.service deploy/systemd/rxhash-follow.service DESTINATION lib/systemd/system
        COMPONENT service EXCLUDE_FROM_ALL)
install(FILES deploy/systemd/rxhash.sysusers DESTINATION lib/sysusers.d RENAME rxhash.conf
        COMPONENT service EXCLUDE_FROM_ALL)
install(FILES deploy/systemd/rxhashd.conf DESTINATION /etc/rxhash COMPONENT service EXCLUDE_FROM_ALL)
