#include "engine/text/text.h"

#include <gmock/gmock.h>

#include "engine/text/json_tree.h"
#include "engine/text/sizes.h"

namespace rxhash {
namespace {

std::string FaultOf(std::string_view text, const JsonRules& rules = {}) {
  return std::string(ReadJsonTree(text, rules).status().message());
}

TEST(JsonEvents, ComeInOrderAndNumbersKeepTheirDigits) {
  struct Recorder final : JsonReader {
    absl::Status OnValue(JsonValue value) override { return Note(value.whole ? "+" + value.text : value.text); }
    absl::Status OnName(std::string name) override { return Note(name + ":"); }
    absl::Status OnEnd() override { return Note("end"); }
    absl::Status Note(const std::string& event) {
      events += "(" + event + ")";
      return event == "stop" ? absl::AbortedError("stopped") : absl::OkStatus();
    }
    std::string events;
  } reader;
  EXPECT_EQ(reader.Read(R"({"a":[1,-1,1.50,18446744073709551616,true,null],"b":"stop","c":0})"),
            absl::AbortedError("stopped"));
  EXPECT_EQ(reader.events, "()(a:)()(+1)(-1)(1.50)(18446744073709551616)(true)()(end)(b:)(stop)");
}

TEST(JsonTree, IsTheLibrarysOwn) {
  const std::string text = R"({"a":[1,-1,1.5e3,true,false,null,{"a":[]}],"b":"\u00e9"})";
  EXPECT_EQ(ReadJsonTree(text).value().dump(), nlohmann::json::parse(text).dump());
}

TEST(JsonTree, KeepsItsRules) {
  EXPECT_EQ(FaultOf("[[1],[2]]", {.max_depth = 2, .max_value_count = 5}), "");
  EXPECT_EQ(FaultOf("[[[]]]", {.max_depth = 2}), "it is nested too deeply");
  EXPECT_EQ(FaultOf("[1,2]", {.subject = "the reply", .max_value_count = 2}), "the reply has too many parts");
  EXPECT_EQ(FaultOf(R"({"a":1,"a":1})"), R"(it has the field "a" twice)");
  EXPECT_EQ(FaultOf(std::string_view("1\0 2", 4)), "it is not JSON in UTF-8, at byte 2");
  EXPECT_EQ(FaultOf("// note\n1"), "it is not JSON in UTF-8, at byte 1");
  EXPECT_EQ(FaultOf("// a 5\" note\n1", {.is_edited = true}), "");
  EXPECT_EQ(FaultOf(std::string_view("1\n\0", 3), {.is_edited = true}), "it is not JSON in UTF-8, at line 2");
}

TEST(Text, IsSafeToShow) {
  EXPECT_EQ(Printable("\xc3\xa9\n\x1b \xc2\x9b \xff"), "\xc3\xa9\\n\\x1b \\xc2\\x9b \\xff");
  EXPECT_EQ(Excerpt(std::string(65, 'x')), '"' + std::string(64, 'x') + "...\"");
  EXPECT_EQ(JsonString("\"\xff"), R"("\"\ufffd")");
}

TEST(Sizes, AreReadAndWritten) {
  EXPECT_EQ(ParseSize("65536"), 65536);
  EXPECT_EQ(ParseSize("4GB"), 4e9);
  EXPECT_EQ(ParseSize("2.5 kib"), 2560);
  for (const char* text : {"", "MiB", "4 gigs", "1iB", "-1", "1.2.3"}) EXPECT_EQ(ParseSize(text), std::nullopt) << text;
  EXPECT_EQ(FormatSize(256 << 20), "256 MiB");
  EXPECT_EQ(FormatSize(uint64_t{2336} << 20), "2.3 GiB");
}

}  // namespace
}  // namespace rxhash
