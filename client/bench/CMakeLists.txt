# Measures servers through gRPC. bench.h says how.
rxhash_library(rxhash_client_bench SOURCES latency.cc load.cc rates.cc LIBRARIES rxhash_client rxhash_cpu rxhash_text absl::str_format)
