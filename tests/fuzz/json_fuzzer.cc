#include <cstdlib>

#include "engine/service/algorithm_file.h"
#include "tests/server/json_properties.h"

// The server's readers of JSON: /v1/hash, /v1/verify, calc_pow, the pool's line and the algorithm file.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  const absl::Status definition = rxhash::service::ParseAlgorithmDefinition(text).status();
  if (!definition.ok() && !rxhash::test::BlamesTheCaller(definition)) std::abort();
  if (!rxhash::test::JsonReadersHold(text)) std::abort();
  return 0;
}
