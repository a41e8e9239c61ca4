rxhash_library(rxhash_errors SOURCES errors.cc LIBRARIES absl::cord absl::status)
