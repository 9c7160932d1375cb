// Busy threads under the two test builds of the library that move memory all the time.
#include "tests/preload/support/shim_test.h"

namespace hbmshim::test {
namespace {

using ConstantMoves = ShimTestWith<FreeMode>;

Settings under(const std::string& library, const FreeMode& mode) {
  return {"LD_PRELOAD=" + library, "CUDASIM_DEVICES=16G", mode.setting};
}

TEST_P(ConstantMoves, ChangeNoResult) {
  const std::string output = output_of({BUSY_THREADS}, under(RESTLESS_SHIM, GetParam()));
  const std::string label = "restless: ";
  const size_t report = output.find(label);
  ASSERT_NE(report, std::string::npos) << output;
  EXPECT_GE(std::stoul(output.substr(report + label.size())), 10U) << output;
}

TEST_P(ConstantMoves, BreakTheSameProgramWithoutTheGate) {
  ChildProcess program({BUSY_THREADS}, under(RECKLESS_SHIM, GetParam()), ChildProcess::Stderr::kCapture);
  const std::string output = program.read_rest();
  EXPECT_EQ(program.wait(), 1) << output;
  EXPECT_NE(output.find("busy_threads failed"), std::string::npos) << output;
}

INSTANTIATE_TEST_SUITE_P(, ConstantMoves, testing::ValuesIn(kFreeModes), kByName);

}  // namespace
}  // namespace hbmshim::test
