#include "shim/heap/bit_tree.h"

#include <gtest/gtest.h>

#include <random>
#include <set>

namespace hbmshim::heap {
namespace {

TEST(BitTree, FindsTheSameFloorAsASortedSet) {
  std::mt19937 random(7);
  BitTree tree;
  std::set<std::uint32_t> model;
  // The limits lie around the points where another level comes into use, and the tree grows with members in
  // it.
  for (const std::uint32_t limit : {1U, 64U, 65U, 4096U, 4097U, 300'000U, 20'000'000U}) {
    for (int step = 0; step < 2000; ++step) {
      tree.reserve(1, limit);
      const std::uint32_t value = random() % limit;
      const auto above = model.upper_bound(value);
      const auto expected = above == model.begin() ? std::nullopt : std::optional(*std::prev(above));
      ASSERT_EQ(tree.floor(value), expected) << "limit " << limit << ", value " << value;
      if (expected && random() % 2 == 0) {
        tree.erase(*expected);
        model.erase(*expected);
      } else {
        tree.insert(value);
        model.insert(value);
      }
    }
  }
}

}  // namespace
}  // namespace hbmshim::heap
