#include "shim/config/visible_devices.h"

#include <gtest/gtest.h>

#include "tests/unit/config/environment_test.h"

namespace hbmshim::config {
namespace {

using VisibleDevices = EnvironmentTest;

constexpr const char* kThirdCard = "GPU-0a1b2c3d-4e5f-6071-8293-a4b5c6d7e8f9";

TEST_F(VisibleDevices, WithoutTheVariableEveryCardKeepsItsIndex) {
  EXPECT_EQ(visible_ordinal(2, kThirdCard), 2);
}

TEST_F(VisibleDevices, TheOrdinalIsThePlaceInTheList) {
  const std::vector<std::pair<std::string, int>> lists = {
      {"2", 0},
      {"3, 0, 2", 2},
      {"2,-1", 0},
      {kThirdCard, 0},
      {"GPU-ffff,GPU-0A1B", 1},
      {"1,MIG-0a1b2c3d-4e", 1},
      {"", -1},
      {"0,1", -1},
      {"-1", -1},
      {"0,-1,2", -1},
      {"0,,2", -1},
      {"none,2", -1},
      {"4,2", -1},
      {"GPU-", -1},
      {"GPU-xyz,2", -1},
      {"0a1b2c3d", -1},
      {"GPU-0a1c", -1},
  };
  for (const auto& [list, ordinal] : lists) {
    use_environment({"CUDA_VISIBLE_DEVICES=" + list});
    EXPECT_EQ(visible_ordinal(2, kThirdCard, 4), ordinal) << list;
  }
}

}  // namespace
}  // namespace hbmshim::config
