# A libFuzzer target for each parser that we write. scripts/fuzz builds and runs them.

# The program `name`_fuzzer, from the file of that name. Without RXHASH_FUZZ it is only there for clang-tidy to read.
function(rxhash_fuzzer name)
  add_executable(${name}_fuzzer ${name}_fuzzer.cc)
  target_link_libraries(${name}_fuzzer PRIVATE ${ARGN})
  target_link_options(${name}_fuzzer PRIVATE -fsanitize=fuzzer)
  rxhash_plain_under_sanitizer(${name}_fuzzer)
  if(NOT RXHASH_FUZZ)
    set_target_properties(${name}_fuzzer PROPERTIES EXCLUDE_FROM_ALL ON)
  endif()
endfunction()

rxhash_fuzzer(audit rxhash_audit)
rxhash_fuzzer(block rxhash_monero)
rxhash_fuzzer(http_batch rxhash_server)
rxhash_fuzzer(json rxhash_server nlohmann_json::nlohmann_json)
rxhash_fuzzer(rows rxhash_tables)
rxhash_fuzzer(token_line rxhash_server)
