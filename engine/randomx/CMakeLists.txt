rxhash_library(rxhash_randomx
  SOURCES algorithm.cc aes_generators.cc cache.cc interpreter.cc superscalar.cc superscalar_generator.cc
  LIBRARIES rxhash_crypto absl::statusor absl::strings)
# The interpreter changes the rounding mode, so its arithmetic must stay where it is written.
target_compile_options(rxhash_randomx PRIVATE -frounding-math)
