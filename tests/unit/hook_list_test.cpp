// The hooks against the manual, and the classes against cuda.h.

#include <gtest/gtest.h>

#include <cstdlib>
#include <fstream>
#include <regex>
#include <set>
#include <sstream>
#include <string>

#include "shim/driver/classes.h"

namespace hbmshim::hooks {
namespace {

TEST(HookList, MatchesTheManual) {
  std::set<std::string> in_table;
  for (const std::string symbol : {
#define HOOK(name, arity, handler) std::string_view(#handler) != "pass" ? #name : "",
#include "hooks/table.def"
       }) {
    if (!symbol.empty()) in_table.emplace(driver::base_name(symbol));
  }

  std::ifstream page(INTERCEPTION_PAGE);
  std::set<std::string> in_manual;
  for (std::string line; std::getline(page, line);) {
    if (!line.starts_with("| `cu") && !line.starts_with("| `nvml")) continue;
    std::istringstream first_cell(line.substr(0, line.find('|', 1)));
    for (std::string part; std::getline(first_cell, part, '`');) {
      if (part.starts_with("cu") || part.starts_with("nvml")) in_manual.insert(part);
    }
  }
  EXPECT_EQ(in_manual, in_table);
}

// As they are declared, with the variants that only the driver's own build sees.
std::set<std::string> functions_in_header() {
  const std::regex declaration(R"(CUresult\s+CUDAAPI\s+(cu\w+)\s*\()");
  std::set<std::string> names;
  const char* other =
      std::getenv("CUDA_HEADER");  // NOLINT(concurrency-mt-unsafe): nothing sets variables here
  std::ifstream header(other != nullptr ? other : CUDA_HEADER);
  std::smatch found;
  for (std::string line; std::getline(header, line);) {
    if (line.find("CUDAAPI") != std::string::npos && std::regex_search(line, found, declaration))
      names.insert(found[1]);
  }
  return names;
}

TEST(Classes, AreSortedAndGivenOnce) {
  const auto* out_of_order =
      std::ranges::adjacent_find(driver::kClasses, std::greater_equal(), &driver::Classified::name);
  EXPECT_EQ(out_of_order, std::end(driver::kClasses)) << out_of_order->name;
  EXPECT_EQ(driver::class_of("cuLaunchKernel_ptsz"), driver::Class::kGated);
  EXPECT_EQ(driver::class_of("cuEventQuery"), driver::Class::kPlain);
  EXPECT_EQ(driver::class_of("cuLaunchKernelOfTomorrow"), driver::Class::kUnknown);
}

TEST(Classes, CoverEveryFunctionOfTheHeader) {
  const std::set<std::string> names = functions_in_header();
  EXPECT_GT(names.size(), 450U);
  for (const std::string& name : names) EXPECT_NE(driver::class_of(name), driver::Class::kUnknown) << name;
}

TEST(Classes, EveryGatedFunctionHasAHook) {
  const std::set<std::string> hooked = {
#define HOOK(name, arity, handler) #name,
#include "hooks/table.def"
  };
  for (const std::string& name : functions_in_header()) {
    // Where a _v2 has a hook and the first form has none, that is the one with 32-bit pointers.
    const bool is_older_form = hooked.contains(name + "_v2");
    if (driver::class_of(name) == driver::Class::kGated && !is_older_form) {
      EXPECT_TRUE(hooked.contains(name)) << name;
    }
  }
}

}  // namespace
}  // namespace hbmshim::hooks
