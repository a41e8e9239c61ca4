# Reads files of shares. rows.h says how.
rxhash_library(rxhash_tables
  SOURCES cells.cc columns.cc csv.cc forms.cc goal.cc json_rows.cc judgement.cc nonce.cc proof.cc rows.cc table.cc
  LIBRARIES rxhash_monero rxhash_proto rxhash_text absl::statusor absl::strings)
