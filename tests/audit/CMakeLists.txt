# LMDB's makers ship no file for CMake or pkg-config.
find_library(LMDB_LIBRARY lmdb REQUIRED)

rxhash_library(rxhash_synthetic_chain SOURCES synthetic_chain.cc LIBRARIES rxhash_monero ${LMDB_LIBRARY})
rxhash_test(audit_test SOURCES confirmation_test.cc parsers_test.cc reports_test.cc sample_test.cc sources_test.cc
  LIBRARIES rxhash_audit rxhash_server_process rxhash_synthetic_chain)
rxhash_program(chain_bench COMPONENT tests SOURCES chain_bench.cc
  LIBRARIES rxhash_audit rxhash_synthetic_chain rxhash_reference_library)
foreach(name keep_going_test long_chain_test page_test sampling_test)
  rxhash_client_test(${name})
endforeach()
set_property(TEST page_test APPEND PROPERTY ENVIRONMENT_MODIFICATION
             PYTHONPATH=path_list_append:${PROJECT_SOURCE_DIR}/tests/support)
