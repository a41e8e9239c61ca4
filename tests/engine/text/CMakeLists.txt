rxhash_test(text_test SOURCES text_test.cc LIBRARIES rxhash_text)
target_compile_options(text_test PRIVATE -O0)
