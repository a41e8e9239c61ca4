rxhash_test(keys_test SOURCES host_memory_test.cc LIBRARIES rxhash_keys)
