pkg_check_modules(CRYPTOPP REQUIRED IMPORTED_TARGET GLOBAL libcrypto++)
rxhash_library(rxhash_monero SOURCES block.cc header_chain.cc keccak.cc network.cc LIBRARIES rxhash_randomx PkgConfig::CRYPTOPP)
