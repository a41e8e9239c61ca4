rxhash_library(rxhash_crypto SOURCES aes.cc argon2d.cc device.cc
               LIBRARIES absl::function_ref absl::status absl::statusor absl::strings Threads::Threads)
