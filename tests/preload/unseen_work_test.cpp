// Memory stays where it is once the program can give the GPU work that does not pass the gate.
#include <dlfcn.h>

#include <thread>

#include "tests/preload/support/shim_test.h"

namespace hbmshim::test {
namespace {

constexpr const char* kCardWithLargeChunks = "CUDASIM_DEVICES=16G";

// Whether a block can be had that takes the holes of a full pool.
bool gets_holes(const std::vector<CUdeviceptr>& blocks) {
  for (size_t i = 0; i < blocks.size(); i += 2) MUST(cuMemFree(blocks[i]));
  return try_allocate(128 * kMiB) == CUDA_SUCCESS;
}

void* from_driver(const char* name) { return dlsym(dlopen("libcuda.so.1", RTLD_LAZY), name); }

void* newer_variant(const char* name) {
  cudasim_offer_newer_variant(name, 14000);
  void* address = nullptr;
  MUST(cuGetProcAddress(name, &address, 14000, 0, nullptr));
  return address;
}

void call(void* function) {
  EXPECT_CU_EQ(reinterpret_cast<CUresult (*)()>(function)(), CUDA_ERROR_NOT_SUPPORTED);
}

void open_deeply(const std::string& way) {
  EXPECT_NE(dlopen((PROGRAMS "/libcuda_plugin_" + way + ".so").c_str(), RTLD_NOW | RTLD_DEEPBIND), nullptr);
}

struct Deed {
  const char* name;
  void (*run)();
  const char* reason;  // null if it is harmless
};

constexpr Deed kDeeds[] = {
    {"LooksUpUnknownNames",
     [] {
       EXPECT_NE(from_driver("cuWorkOfTomorrow"), nullptr);
       EXPECT_NE(newer_variant("cuLaunchKernel"), nullptr);
     },
     nullptr},
    {"CallsANewerPlainFunction", [] { call(newer_variant("cuEventQuery")); }, nullptr},
    {"OpensALibrary", [] { EXPECT_NE(dlopen(PLUGIN, RTLD_NOW), nullptr); }, nullptr},
    {"CallsANewerLaunch", [] { call(newer_variant("cuLaunchKernel")); }, "calls cuLaunchKernel in a form"},
    {"CallsAnUnknownSymbol",
     [] {
       const auto work = reinterpret_cast<double (*)(int, int, int, int, int, int, int, int, int, double)>(
           from_driver("cuWorkOfTomorrow"));
       EXPECT_EQ(work(1, 2, 3, 4, 5, 6, 7, 8, 9, 0.5), 123456789 * 0.5);
       EXPECT_EQ(reinterpret_cast<void*>(work), dlsym(RTLD_DEFAULT, "cuWorkOfTomorrow"));
     },
     "calls cuWorkOfTomorrow in a form"},
    {"IsLinkedWithAnUnknownSymbol", [] { EXPECT_NE(dlopen(LINKED_WITH_NEWER, RTLD_LAZY), nullptr); },
     "is linked with cuWorkOfTomorrow"},
    {"LooksPastTheHooks",
     [] {
       const auto look_up =
           reinterpret_cast<void* (*)(void*, const char*)>(dlsym(dlopen(PLUGIN, RTLD_NOW), "plugin_lookup"));
       look_up(RTLD_NEXT, "cuLaunchKernel");
     },
     "RTLD_NEXT"},
    {"OpensALibraryWithDeepBinding", [] { open_deeply("lazy"); }, nullptr},
    {"OpensOneTwiceAndThenNone",
     [] {
       EXPECT_NE(dlopen(PLUGIN, RTLD_LAZY), nullptr);
       open_deeply("lazy");
       open_deeply("lazy");
       std::thread([] {
         EXPECT_EQ(dlopen(PROGRAMS "/missing.so", RTLD_NOW | RTLD_DEEPBIND), nullptr);
       }).join();
       EXPECT_NE(dlopen(PROGRAMS "/libframe_200.so", RTLD_LAZY), nullptr);
     },
     nullptr},
    {"OpensOneThatCannotBeBoundAnew", [] { open_deeply("bare"); }, "RTLD_DEEPBIND"},
    {"OpensItAndThenManyOthers",
     [] {
       open_deeply("bare");
       for (int i = 0; i < 30; ++i) dlclose(dlopen(PLUGIN, RTLD_LAZY));
     },
     "RTLD_DEEPBIND"},
    {"OpensItPlainlyAfterAnother",
     [] {
       open_deeply("lazy");
       EXPECT_NE(dlopen(PROGRAMS "/libcuda_plugin_bare.so", RTLD_LAZY), nullptr);
     },
     nullptr},
    {"OpensItThroughDlmopen",
     [] {
       EXPECT_NE(dlmopen(LM_ID_BASE, PROGRAMS "/libcuda_plugin_bare.so", RTLD_NOW | RTLD_DEEPBIND), nullptr);
     },
     "RTLD_DEEPBIND"},
    {"LoadsAVideoEngine", [] { EXPECT_NE(dlopen(VIDEO_LIBRARY, RTLD_NOW), nullptr); }, "libnvcuvid.so"},
};

using AProgramThat = ShimTestWith<Deed>;

TEST_P(AProgramThat, MovesOnlyIfAllItsWorkIsSeen) {
  const Deed& deed = GetParam();
  const std::string_view name = deed.name;
  if (kSanitized && name.starts_with("Opens") && name != "OpensALibrary")
    GTEST_SKIP() << "sanitizers refuse RTLD_DEEPBIND";
  start({kCardWithLargeChunks});
  const std::vector<CUdeviceptr> blocks = allocate_all(2 * kMiB);
  deed.run();
  EXPECT_EQ(gets_holes(blocks), deed.reason == nullptr);
  EXPECT_EQ(logged("cannot take back"), deed.reason != nullptr ? 1U : 0U);
  if (deed.reason != nullptr) {
    EXPECT_GE(logged(deed.reason), 1U);
  }
}

INSTANTIATE_TEST_SUITE_P(, AProgramThat, testing::ValuesIn(kDeeds), kByName);

using UnseenWork = ShimTest;

TEST_F(UnseenWork, LargerBlocksComeFromTheDriverSoThatNothingIsStranded) {
  call(newer_variant("cuLaunchKernel"));
  start({kCardWithLargeChunks});
  EXPECT_TRUE(in_pool(allocate(4096)));
  const std::vector<CUdeviceptr> blocks = allocate_all(2 * kMiB);
  EXPECT_FALSE(in_pool(blocks.front()));
  EXPECT_TRUE(gets_holes(blocks));
}

TEST_F(UnseenWork, DlopenStillSearchesFromItsCaller) {
  if (kSanitized) GTEST_SKIP() << "a sanitizer's own dlopen becomes the caller";
  const auto open = reinterpret_cast<void* (*)(const char*)>(dlsym(dlopen(PLUGIN, RTLD_NOW), "plugin_open"));
  void* beside_plugin = open("$ORIGIN/libnvcuvid.so");
  EXPECT_NE(beside_plugin, nullptr);
  EXPECT_EQ(beside_plugin, dlopen(VIDEO_LIBRARY, RTLD_NOW));
}

}  // namespace
}  // namespace hbmshim::test
