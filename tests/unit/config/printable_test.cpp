#include "shim/config/printable.h"

#include <gtest/gtest.h>

namespace hbmshim::config {
namespace {

TEST(Printable, KeepsOrdinaryTextOfAnyScript) {
  EXPECT_EQ(printable("/data/été/数据 🙂"), "/data/été/数据 🙂");
}

TEST(Printable, EscapesWhatCouldSteerATerminal) {
  EXPECT_EQ(printable("a\nb\x1b[2J\x7f"), R"(a\x0ab\x1b[2J\x7f)");
  EXPECT_EQ(printable(std::string_view("a\0b", 3)), R"(a\x00b)");
  EXPECT_EQ(printable("\xc2\x9b"), R"(\xc2\x9b)") << "the one-character form of ESC [";
  EXPECT_EQ(printable("\xe2\x80\x8f"), R"(\xe2\x80\x8f)") << "right-to-left mark";
}

TEST(Printable, EscapesInvalidUtf8ByteByByte) {
  EXPECT_EQ(printable("caf\xe9 x"), R"(caf\xe9 x)") << "Latin-1";
  EXPECT_EQ(printable("\xe6\x95"), R"(\xe6\x95)") << "cut off";
  EXPECT_EQ(printable("\xc0\xaf"), R"(\xc0\xaf)") << "overlong";
  EXPECT_EQ(printable("\xed\xa0\x80"), R"(\xed\xa0\x80)") << "surrogate";
  EXPECT_EQ(printable("\xf4\x90\x80\x80"), R"(\xf4\x90\x80\x80)") << "past U+10FFFF";
}

TEST(InQuotes, CutsLongTextShort) {
  EXPECT_EQ(in_quotes("a\tb"), R"('a\x09b')");
  EXPECT_EQ(in_quotes(std::string(5000, 'x')), "'" + std::string(120, 'x') + "...'");
}

}  // namespace
}  // namespace hbmshim::config
