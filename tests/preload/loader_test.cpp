// Libraries and programs that are loaded in unusual ways.
#include <dlfcn.h>
#include <unistd.h>

#include "tests/preload/support/quota_test.h"

namespace hbmshim::test {
namespace {

struct Opening {
  const char* name;
  const char* file;
  int flags;
};

class CudaPlugin : public QuotaWith<Opening> {
 protected:
  static constexpr int kWays = 6;

  void SetUp() override {
    Quota::SetUp();
    if (kSanitized) GTEST_SKIP() << "sanitizers refuse RTLD_DEEPBIND, and become the caller of dlopen";
    start();
    library_ = dlopen((std::string(PROGRAMS "/") + GetParam().file).c_str(), GetParam().flags);
    ASSERT_NE(library_, nullptr);
  }

  template <typename Result, typename... Arguments>
  Result call(const char* name, Arguments... arguments) const {
    return reinterpret_cast<Result (*)(Arguments...)>(dlsym(library_, name))(arguments...);
  }

  void* library_ = nullptr;
};

TEST_P(CudaPlugin, GetsThePoolsMemoryAndIsBoundByTheLimit) {
  EXPECT_TRUE(in_pool(*static_cast<CUdeviceptr*>(dlsym(library_, "plugin_first_block"))));
  for (int way = 0; way < kWays; ++way) {
    CUdeviceptr block = 0;
    EXPECT_CU_EQ(call<CUresult>("plugin_allocate", way, &block, 2 * kLimit), CUDA_ERROR_OUT_OF_MEMORY) << way;
    ASSERT_CU(call<CUresult>("plugin_allocate", way, &block, 8 * kMiB)) << way;
    EXPECT_TRUE(in_pool(block)) << way;
    EXPECT_CU(cuMemFree(block));
  }
  EXPECT_CU(call<CUresult>("plugin_free", allocate(8 * kMiB)));
}

TEST_P(CudaPlugin, BindsItsOtherSymbolsAsTheFlagSays) {
  EXPECT_EQ(call<int>("plugin_has_own_symbols"), (GetParam().flags & RTLD_DEEPBIND) != 0 ? 1 : 0);
}

INSTANTIATE_TEST_SUITE_P(
    , CudaPlugin,
    testing::Values(Opening{"Plain", "libcuda_plugin_lazy.so", RTLD_LAZY},
                    Opening{"DeepLazy", "libcuda_plugin_lazy.so", RTLD_LAZY | RTLD_DEEPBIND},
                    Opening{"DeepHardened", "libcuda_plugin_hardened.so",
                            RTLD_NOW | RTLD_DEEPBIND | RTLD_GLOBAL},
                    Opening{"DeepDependency", "libcuda_plugin_dependent.so", RTLD_LAZY | RTLD_DEEPBIND}),
    kByName);

class AddressSanitizer : public ShimTest {
 protected:
  static constexpr const char* kProgram = PROGRAMS "/sanitized_program";

  void SetUp() override {
    ShimTest::SetUp();
    if (access(kProgram, X_OK) != 0) GTEST_SKIP() << "only a plain, native build has the program";
    set({"ASAN_OPTIONS"});
  }
};

TEST_F(AddressSanitizer, StartsUnderABarePreloadAndUnderRun) {
  for (const char* options : {"ASAN_OPTIONS", "ASAN_OPTIONS=protect_shadow_gap=0"}) {
    EXPECT_EQ(output_of({kProgram}, {options}), "pool\n");
    EXPECT_EQ(output_of({COMMAND, "run", kProgram}, {kWithoutShim, options}), "pool\n");
  }
  EXPECT_EQ(output_of({COMMAND, "run", PROGRAMS "/sanitized_program_with_options"}, {kWithoutShim}),
            "pool\n");
}

TEST_F(AddressSanitizer, StillFindsAnOverrun) {
  ChildProcess program({kProgram, "overrun"}, {}, ChildProcess::Stderr::kCapture);
  EXPECT_NE(program.read_rest().find("heap-buffer-overflow"), std::string::npos);
}

}  // namespace
}  // namespace hbmshim::test
