# The library. Its public headers are in include/, and need nothing of the engine.
rxhash_library(rxhash_client
  SOURCES addresses.cc answers.cc call_group.cc client.cc connection.cc job.cc nonce_range.cc ordered_calls.cc plan.cc
  LIBRARIES rxhash_monero rxhash_proto absl::cord absl::status absl::statusor absl::strings Threads::Threads)
target_include_directories(rxhash_client PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
# It checks answers by the engine's own rules, so programs that link it need these too.
install(TARGETS rxhash_crypto rxhash_monero rxhash_randomx EXPORT client ARCHIVE DESTINATION lib COMPONENT development)
