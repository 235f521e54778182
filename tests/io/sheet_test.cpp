#include <gtest/gtest.h>

#include "io/sheet.hpp"

namespace gemmsmith::io {
namespace {

TEST(Sheet, TextStaysTextInCsvAndJson) {
  EXPECT_EQ(to_json({{"a", "\"\n\xFF"}, {"b", 0.25}, {"c", Cell{}}}),
            "{\"a\": \"\\\"\\n\uFFFD\", \"b\": 0.25, \"c\": null}\n");
  EXPECT_EQ(to_csv({{{"a", "=1+1"}, {"b", "say \"x\", y"}, {"c", 0.25}, {"d", Cell{}}}}),
            "a,b,c,d\n'=1+1,\"say \"\"x\"\", y\",0.25,\n");
}

}  // namespace
}  // namespace gemmsmith::io
