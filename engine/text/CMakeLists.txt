find_package(nlohmann_json CONFIG REQUIRED GLOBAL)

rxhash_library(rxhash_text SOURCES files.cc json_reader.cc json_tree.cc sizes.cc text.cc
               LIBRARIES absl::status absl::statusor absl::str_format absl::strings nlohmann_json::nlohmann_json)
