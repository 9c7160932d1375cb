// The manual's list of hooks is the table's.

#include <gtest/gtest.h>

#include <fstream>
#include <set>
#include <sstream>
#include <string>

namespace hbmshim::hooks {
namespace {

TEST(HookList, MatchesTheManual) {
  std::set<std::string> in_table;
  for (const std::string symbol : {
#define HOOK(name, arity, handler) #name,
#include "hooks/table.def"
       }) {
    in_table.insert(symbol.substr(0, symbol.find('_')));
  }

  std::ifstream page(INTERCEPTION_PAGE);
  std::set<std::string> in_manual;
  for (std::string line; std::getline(page, line);) {
    if (!line.starts_with("| `cu")) continue;
    std::istringstream first_cell(line.substr(0, line.find('|', 1)));
    for (std::string part; std::getline(first_cell, part, '`');) {
      if (part.starts_with("cu") || part.starts_with("nvml")) in_manual.insert(part);
    }
  }
  EXPECT_EQ(in_manual, in_table);
}

}  // namespace
}  // namespace hbmshim::hooks
