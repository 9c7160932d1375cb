#include "shim/runtime/graph_steps.h"

#include <gtest/gtest.h>

namespace hbmshim::runtime {
namespace {

TEST(GraphSteps, RemembersTheCaptureOfARecentGraphOnly) {
  constexpr trace::Origin kCapture{.native = 1};
  constexpr trace::Origin kInstantiation{.native = 2};
  GraphSteps steps;
  const auto instantiate = [&](CUdeviceptr address) {
    driver::MemoryNode node{};
    node.address = address;
    steps.note(nullptr, {node}, kInstantiation);
    return steps.of(nullptr)->front().origin.native;
  };
  for (CUdeviceptr address = 1; address <= 1000; ++address) {
    steps.note_captured(address, kCapture);
    ASSERT_EQ(instantiate(address), kCapture.native);
  }
  EXPECT_EQ(instantiate(1000), kCapture.native);
  EXPECT_EQ(instantiate(1), kInstantiation.native);
}

}  // namespace
}  // namespace hbmshim::runtime
