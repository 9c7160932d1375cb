// GoogleTest helpers for tests of the driver API, on a card or on the simulator.
#pragma once

#include <cuda.h>
#include <gtest/gtest.h>

#include <cstddef>

#include "tests/support/driver.h"

// The call must succeed.
#define ASSERT_CU(call) ASSERT_CU_EQ(call, CUDA_SUCCESS)
#define EXPECT_CU(call) EXPECT_CU_EQ(call, CUDA_SUCCESS)
// The call must return this error.
#define ASSERT_CU_EQ(call, expected) ASSERT_PRED_FORMAT2(::hbmshim::test::same_result, call, expected)
#define EXPECT_CU_EQ(call, expected) EXPECT_PRED_FORMAT2(::hbmshim::test::same_result, call, expected)

namespace hbmshim::test {

testing::AssertionResult same_result(const char* call, const char* expected_text, CUresult actual,
                                     CUresult expected);

// Runs a test with device 0's primary context current, and releases it afterwards, which frees what the test
// left in it. Skips the test where there is no driver or no device.
class CudaTest : public testing::Test {
 protected:
  void SetUp() override;
  void TearDown() override;

  [[nodiscard]] CUcontext context() const { return context_; }

 private:
  CUcontext context_ = nullptr;
};

}  // namespace hbmshim::test
