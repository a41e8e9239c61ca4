rxhash_test(monero_test SOURCES block_test.cc header_chain_test.cc LIBRARIES rxhash_monero)
