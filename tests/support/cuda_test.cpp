#include "tests/support/cuda_test.h"

namespace hbmshim::test {

testing::AssertionResult same_result(const char* call, const char* /*expected_text*/, CUresult actual,
                                     CUresult expected) {
  if (actual == expected) return testing::AssertionSuccess();
  return testing::AssertionFailure() << call << "\n  returned " << error_name(actual) << " (" << actual
                                     << ")\n  expected " << error_name(expected);
}

void CudaTest::SetUp() {
  const CUresult started = cuInit(0);
  if (started == CUDA_ERROR_NO_DEVICE || started == CUDA_ERROR_STUB_LIBRARY) {
    GTEST_SKIP() << "no usable driver: " << error_name(started);
  }
  ASSERT_CU(started);
  ASSERT_CU(cuDevicePrimaryCtxRetain(&context_, 0));
  ASSERT_CU(cuCtxSetCurrent(context_));
}

void CudaTest::TearDown() {
  if (context_ == nullptr) return;
  EXPECT_CU(cuCtxSetCurrent(nullptr));
  EXPECT_CU(cuDevicePrimaryCtxRelease(0));
}

}  // namespace hbmshim::test
