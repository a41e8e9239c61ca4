find_package(CURL REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED GLOBAL)
find_package(OpenSSL REQUIRED)

rxhash_library(rxhash_audit
  SOURCES audit.cc chain_reader.cc confirmation.cc data_folder.cc database.cc export_file.cc node.cc
          node_connection.cc node_keys.cc node_replies.cc portable_storage.cc proof_pool.cc report.cc state_file.cc
  LIBRARIES rxhash_client rxhash_monero absl::str_format absl::time CURL::libcurl nlohmann_json::nlohmann_json OpenSSL::SSL)
target_compile_definitions(rxhash_audit PRIVATE RXHASH_VERSION="${PROJECT_VERSION}")
