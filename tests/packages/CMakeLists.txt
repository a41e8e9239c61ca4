if(NOT TARGET rxhash_bindings)
  return()
endif()

foreach(name behaviour_test distribution_test native_feel_test)
  rxhash_client_test(${name})
endforeach()
# With RXHASH_TEST_FULL it builds the library twice from nothing.
set_tests_properties(distribution_test PROPERTIES TIMEOUT 3600)

rxhash_program(binding_baseline COMPONENT tests SOURCES bench/binding_baseline.cc LIBRARIES rxhash_shared)
