find_package(nlohmann_json CONFIG REQUIRED)

rxhash_library(rxhash_rude_clients SOURCES rude_clients.cc LIBRARIES rxhash_proto)

rxhash_test(server_test
  SOURCES api_test.cc bad_day_test.cc batch_test.cc callers_test.cc clients.cc http_test.cc json_test.cc load_test.cc options_test.cc
          ports_test.cc problems_test.cc process_test.cc tls_test.cc unix_test.cc
  LIBRARIES nlohmann_json::nlohmann_json rxhash_fakes rxhash_rude_clients rxhash_server rxhash_server_process)
add_dependencies(server_test rxhashd)
# Its files are mostly gRPC's headers, and its work is in the libraries.
set_target_properties(server_test PROPERTIES UNITY_BUILD ON)
target_compile_options(server_test PRIVATE -O0)
