# What scripts/test-arm64 needs around the emulator. Other builds only lint it.
add_library(instruction_cache MODULE EXCLUDE_FROM_ALL instruction_cache.cc)
add_library(counting_plugin MODULE EXCLUDE_FROM_ALL counting_plugin.cc)
# librandomx's code has to stay writable, so this program keeps the stand-in for the cache to itself.
add_executable(count_instructions EXCLUDE_FROM_ALL count_instructions.cc instruction_cache.cc)
set_target_properties(count_instructions PROPERTIES CXX_VISIBILITY_PRESET hidden)
target_link_libraries(count_instructions PRIVATE rxhash_cpu ${REFERENCE_RANDOMX})

# The drop-in's other tests are in Python, which the emulator lacks.
add_executable(drop_in_sample_test EXCLUDE_FROM_ALL drop_in_sample_test.cc)
target_link_libraries(drop_in_sample_test PRIVATE rxhash_drop_in rxhash_test_support GTest::gtest_main)
