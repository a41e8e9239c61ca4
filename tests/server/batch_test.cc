#include <gmock/gmock.h>

#include <random>

#include "engine/errors/errors.h"
#include "tests/server/batch_properties.h"

namespace rxhash::server {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

TEST(HttpBatch, WhiteSpaceAddsNoItem) {
  EXPECT_THAT(*ParseHexBatch(" 61  6A6b\t63 \r\n"), ElementsAre("a", "jk", "c"));
  EXPECT_THAT(ParseHexBatch(" \n").status().ToString(), HasSubstr("no items"));
}

TEST(HttpBatch, NamesTheItemAtFault) {
  EXPECT_THAT(ParseHexBatch("61 616").status().ToString(), HasSubstr("item 2"));
  EXPECT_THAT(ParseHexBatch("61 61 6g").status().ToString(), HasSubstr("item 3"));
  EXPECT_THAT(ParseBinaryBatch("\x01x\x03yz").status().ToString(), HasSubstr("item 2 should have 3 bytes"));
}

TEST(HttpBatch, BinaryItemsHaveFromNoBytesTo255) {
  const std::string longest(255, 'x');
  EXPECT_THAT(*ParseBinaryBatch(std::string("\0\xff", 2) + longest), ElementsAre("", longest));
}

TEST(HttpBatch, HoldsUpTo256Items) {
  std::string hex;
  for (int i = 0; i < 256; ++i) hex += "00 ";
  EXPECT_EQ(ParseHexBatch(hex)->size(), 256);
  EXPECT_EQ(ReasonOf(ParseHexBatch(hex + "00").status()), Reason::kTooManyItems);
  EXPECT_EQ(ParseBinaryBatch(std::string(256, '\0'))->size(), 256);
  EXPECT_EQ(ReasonOf(ParseBinaryBatch(std::string(257, '\0')).status()), Reason::kTooManyItems);
}

TEST(HttpBatch, RandomBatchesComeBackAndTheirMutationsAreSound) {
  std::mt19937 random(1);
  for (int round = 0; round < 300; ++round) {
    std::vector<std::string> inputs(1 + random() % (round % 10 == 0 ? 256 : 8));
    std::string hex, binary;
    for (std::string& input : inputs) {
      input.resize(1 + random() % 255);
      for (char& byte : input) byte = static_cast<char>(random());
      hex += ToHex(input) + std::string(1 + random() % 2, ' ');
      binary += static_cast<char>(input.size()) + input;
    }
    ASSERT_EQ(*ParseHexBatch(hex), inputs);
    ASSERT_EQ(*ParseBinaryBatch(binary), inputs);
    for (std::string body : {hex, binary}) {
      body[random() % body.size()] = static_cast<char>(random());
      ASSERT_TRUE(test::BatchParsersHold(body)) << ToHex(body);
      body.resize(random() % body.size());
      ASSERT_TRUE(test::BatchParsersHold(body)) << ToHex(body);
    }
  }
}

}  // namespace
}  // namespace rxhash::server
