rxhash_test(history_test SOURCES history_test.cc LIBRARIES nlohmann_json::nlohmann_json rxhash_server)
rxhash_python_test(status_page_test)
set_property(TEST status_page_test APPEND PROPERTY ENVIRONMENT
             PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/deploy:${PROJECT_SOURCE_DIR}/tests/support)
