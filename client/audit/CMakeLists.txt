find_package(CURL REQUIRED)
find_package(OpenSSL REQUIRED)

rxhash_library(rxhash_audit
  SOURCES audit.cc state_file.cc
          checks/chain_reader.cc checks/confirmation.cc checks/proof_digest.cc checks/proof_pool.cc checks/prover.cc
          checks/reorganization.cc checks/sample.cc
          node/connection.cc node/keys.cc node/node_source.cc node/portable_storage.cc node/replies.cc
          reports/figures.cc reports/json.cc reports/page.cc reports/plots.cc reports/text.cc
          sources/data_folder.cc sources/export_file.cc sources/lmdb_view.cc
  LIBRARIES rxhash_client rxhash_monero rxhash_text absl::str_format absl::time CURL::libcurl OpenSSL::SSL)
target_compile_definitions(rxhash_audit PRIVATE RXHASH_VERSION="${PROJECT_VERSION}")

install(PROGRAMS recompute_digest.py DESTINATION share/rxhash COMPONENT runtime)
