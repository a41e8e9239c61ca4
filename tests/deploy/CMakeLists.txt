rxhash_client_test(kubernetes_test)
rxhash_python_test(manifests_test)
rxhash_python_test(monitoring_test)
rxhash_python_test(packages_test)
rxhash_client_test(proxies_test)
rxhash_python_test(scripts_test)
set_property(TEST packages_test APPEND PROPERTY LABELS packaging)
# With RXHASH_TEST_FULL it builds the product from nothing.
set_tests_properties(scripts_test PROPERTIES TIMEOUT 3600)
