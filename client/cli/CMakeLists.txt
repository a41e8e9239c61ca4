find_package(CLI11 CONFIG REQUIRED)

rxhash_program(rxhash COMPONENT runtime
  SOURCES bench.cc chain.cc chain_page.cc connect.cc follow.cc info.cc interruption.cc keys.cc
          local_server.cc main.cc nonces.cc output.cc progress.cc relay.cc row_files.cc row_printer.cc rows.cc
  LIBRARIES rxhash_audit rxhash_client rxhash_client_bench rxhash_monero rxhash_relay_socket rxhash_tables rxhash_text absl::str_format CLI11::CLI11)
target_compile_definitions(rxhash PRIVATE RXHASH_VERSION="${PROJECT_VERSION}")
