# The API's Python modules, for the stand-in server.
find_program(GRPC_PYTHON_PLUGIN grpc_python_plugin REQUIRED)
set(modules ${PROJECT_BINARY_DIR}/python)
file(MAKE_DIRECTORY ${modules})
add_custom_command(
  OUTPUT ${modules}/rxhash/v1/rxhash_pb2.py
  COMMAND protobuf::protoc -I${PROJECT_SOURCE_DIR}/proto --python_out=${modules} --grpc_python_out=${modules}
          --plugin=protoc-gen-grpc_python=${GRPC_PYTHON_PLUGIN} rxhash/v1/rxhash.proto
  DEPENDS ${PROJECT_SOURCE_DIR}/proto/rxhash/v1/rxhash.proto)
add_custom_target(rxhash_python_modules ALL DEPENDS ${modules}/rxhash/v1/rxhash_pb2.py)

# A Python test of the rxhash program, which may import those modules and the helpers of this folder, deploy and e2e.
function(rxhash_client_test name)
  rxhash_python_test(${name})
  set(tests ${PROJECT_SOURCE_DIR}/tests)
  set_property(TEST ${name} APPEND PROPERTY ENVIRONMENT
               PYTHONPATH=${PROJECT_BINARY_DIR}/python:${tests}/client:${tests}/deploy:${tests}/e2e)
endfunction()

rxhash_client_test(answers_test)
rxhash_client_test(jobs_test)
rxhash_client_test(logs_test)
rxhash_client_test(readings_test)
rxhash_client_test(summary_test)
rxhash_client_test(tables_test)
# Programs that were built without a sanitizer cannot load a library that was built with one.
if(NOT RXHASH_SANITIZE)
  foreach(name drop_in_node_test drop_in_server_test drop_in_test)
    rxhash_client_test(${name})
  endforeach()
endif()

rxhash_program(share_driver COMPONENT tests SOURCES share_driver.cc LIBRARIES rxhash_client)
rxhash_client_test(share_call_test)

rxhash_program(summary_bench COMPONENT tests SOURCES summary_bench.cc LIBRARIES rxhash_tables)
