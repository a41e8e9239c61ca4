#include "tests/audit/parser_properties.h"
#include "tests/audit/scratch_folder.h"

// The audit's five parsers. Their formats begin differently, so an input goes deep into one of them at most.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const rxhash::test::ScratchFolder folder;
  rxhash::test::CheckBlocksReply({data, size});
  rxhash::test::CheckJsonReply({data, size});
  rxhash::test::CheckState({data, size});
  rxhash::test::CheckExport({data, size}, folder.path / "raw");
  rxhash::test::CheckDatabase({data, size}, folder.path / "data.mdb");
  return 0;
}
