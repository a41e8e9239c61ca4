# The C library on fake devices. tests/deploy/packages_test.py has it on real ones, as it is installed.
rxhash_test(library_test SOURCES address_limit_test.cc library_test.cc LIBRARIES rxhash_c rxhash_fakes)
target_compile_options(library_test PRIVATE -O0)

rxhash_program(library_bench COMPONENT tests SOURCES ../../bench/library_bench.cc LIBRARIES rxhash_shared)
