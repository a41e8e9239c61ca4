# Reads files of shares. rows.h says how.
rxhash_library(rxhash_tables
  SOURCES cells.cc columns.cc csv.cc forms.cc goal.cc json_object.cc json_rows.cc judgement.cc log_line.cc nonce.cc
          object_rows.cc proof.cc rows.cc stratum.cc summary.cc table.cc
  LIBRARIES rxhash_monero rxhash_proto rxhash_text absl::flat_hash_set absl::statusor absl::strings)
