// The one way in which tables are aligned.
#include <gtest/gtest.h>

#include "text/table.h"

namespace hbmshim {
namespace {

TEST(TextTable, AlignsEachColumnButTheLastToTheRight) {
  Table table({"SIZE", "BLOCKS", "SITE"});
  table.add({"512.0 MiB", "1", "a long name"});
  table.add({"0 B", "1234567", "f"});
  table.add_below("  from main");
  EXPECT_EQ(table.text(),
            "       SIZE   BLOCKS  SITE\n"
            "  512.0 MiB        1  a long name\n"
            "        0 B  1234567  f\n"
            "                        from main\n");
}

TEST(TextTable, TakesRowsOfAnyLengthAndEndsNoLineInASpace) {
  Table table({"A", "B", ""});
  table.add({"1"});
  table.add({});
  table.add({"", "2", "x ", "extra"});
  EXPECT_EQ(table.lines(), (std::vector<std::string>{"  A  B", "  1", "", "     2  x"}));
}

TEST(TextTable, MayHaveOneColumnAndOnlyTitles) { EXPECT_EQ(Table({"alone"}).text(), "  alone\n"); }

TEST(TextTable, GrowsBeyondTheLeastWidthsOnlyWhereItMust) {
  Table table({"A", "B", "C", "D"}, {4, 2});
  table.add({"1", "234", "5", "6"});
  EXPECT_EQ(table.text(),
            "     A    B  C  D\n"
            "     1  234  5  6\n");
}

TEST(TextTable, ATightOneHasNoMarginAndOneSpaceBetweenItsFigures) {
  Table table({"PID", "LIVE", "IDLE", "COMMAND"}, {5}, Table::Spacing::kTight);
  table.add({"12345", "81920", "0", "python"});
  table.add({"total", "1"});
  EXPECT_EQ(table.text(),
            "  PID  LIVE IDLE  COMMAND\n"
            "12345 81920    0  python\n"
            "total     1\n");
}

TEST(TextTable, CountsCharactersAndNotBytes) {
  Table table({"HOST", "SITE"});
  table.add({"nœud-é", "größe"});
  table.add({"€𝛼", "模型"});
  EXPECT_EQ(table.text(),
            "    HOST  SITE\n"
            "  nœud-é  größe\n"
            "      €𝛼  模型\n");
}

TEST(TextTable, WritesCellsAsTheyAre) {
  const std::string long_name(5000, 'n');
  Table table({"%s{}", long_name});
  table.add({R"(\x1b)", "%n {0}"});
  EXPECT_EQ(table.text(), "  %s{}  " + long_name + "\n  \\x1b  %n {0}\n");
}

}  // namespace
}  // namespace hbmshim
