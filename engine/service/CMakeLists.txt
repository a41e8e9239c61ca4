# The request core. service.h says how it works.
rxhash_library(rxhash_service SOURCES algorithm_file.cc devices.cc event_log.cc items.cc request.cc service.cc
               LIBRARIES rxhash_cpu rxhash_cuda rxhash_monero rxhash_scheduler rxhash_text absl::str_format)
target_compile_definitions(rxhash_service PUBLIC RXHASH_VERSION="${PROJECT_VERSION}")
