// How a program reaches the hooks, and that nothing else about the loader changes.
#include <dlfcn.h>
#include <unistd.h>

#include <fstream>
#include <map>
#include <set>

#include "tests/preload/support/hooks.h"
#include "tests/preload/support/shim_test.h"

namespace hbmshim::test {
namespace {

using Interception = ShimTest;
using FirstGetProcAddress = CUresult (*)(const char*, void**, int, cuuint64_t);

std::string home_of(void* address) {
  Dl_info info{};
  return dladdr(address, &info) != 0 ? info.dli_fname : "";
}

void* driver_handle() { return dlopen("libcuda.so.1", RTLD_LAZY); }

void* proc_address(const char* name, int version, cuuint64_t flags = 0,
                   decltype(&cuGetProcAddress) ask = cuGetProcAddress) {
  void* address = nullptr;
  MUST(ask(name, &address, version, flags, nullptr));
  return address;
}

TEST_F(Interception, LinkingAndDlsymGiveOneAddress) {
  for (const auto& [name, address] : linked_hooks()) {
    const bool in_driver = driver_symbol(name) != nullptr;
    if (in_driver) {
      EXPECT_EQ(home_of(address), SHIM) << name;
    }
    for (void* handle : {driver_handle(), RTLD_DEFAULT, RTLD_NEXT}) {
      EXPECT_EQ(dlsym(handle, name), in_driver ? address : nullptr) << name;
    }
  }
}

TEST_F(Interception, GetProcAddressGivesTheHookOfTheDriversAnswer) {
  start({"CUDASIM_DRIVER_VERSION=13050"});
  const auto ask_driver = reinterpret_cast<decltype(&cuGetProcAddress)>(driver_symbol("cuGetProcAddress_v2"));
  const auto ask_first = reinterpret_cast<FirstGetProcAddress>(proc_address("cuGetProcAddress", 11030));
  std::map<void*, void*> hook_of;
  std::set<std::string> unreached;
  std::map<void*, std::string> name_of;
  for (const auto& [name, address] : linked_hooks()) {
    if (driver_symbol(name) == nullptr) continue;
    hook_of[driver_symbol(name)] = address;
    unreached.insert(name_of[address] = name);
  }
  ASSERT_GT(unreached.size(), 100U);

  for (const auto& [address, symbol] : name_of) {
    const std::string name = symbol.substr(0, symbol.find('_'));
    for (const int version :
         {2000, 3020, 4000, 7000, 10000, 10010, 11000, 11030, 11040, 12000, 12050, 13000, 13050}) {
      for (const cuuint64_t flags : {CU_GET_PROC_ADDRESS_DEFAULT, CU_GET_PROC_ADDRESS_LEGACY_STREAM,
                                     CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM}) {
        void* real = proc_address(name.c_str(), version, flags, ask_driver);
        void* expected = hook_of.contains(real) ? hook_of[real] : real;
        void* by_first_abi = nullptr;
        ask_first(name.c_str(), &by_first_abi, version, flags);
        EXPECT_EQ(by_first_abi, expected) << name << " " << version << " " << flags;
        EXPECT_EQ(proc_address(name.c_str(), version, flags), expected) << name << " " << version;
        if (expected == address) unreached.erase(symbol);
      }
    }
  }
  EXPECT_EQ(unreached, std::set<std::string>());
  EXPECT_EQ(logged(), 0U);
}

TEST_F(Interception, OtherFunctionsAreTheDriversOwn) {
  start();
  for (const char* name : {"cuDeviceGet", "cuEventQuery", "cuStreamQuery"}) {
    void* real = driver_symbol(name);
    ASSERT_NE(real, nullptr);
    EXPECT_EQ(dlsym(driver_handle(), name), real) << name;
    EXPECT_EQ(dlsym(RTLD_DEFAULT, name), real) << name;
    EXPECT_EQ(proc_address(name, 12000), real) << name;
  }
  EXPECT_EQ(proc_address("", 12000), nullptr);
  EXPECT_EQ(proc_address("cuNoSuchThing", 12000), nullptr);
}

TEST_F(Interception, WarnsOnceOfANewerVariantAndNotBeforeInit) {
  cudasim_offer_newer_variant("cuMemAlloc", 14000);
  cudasim_offer_newer_variant("cuEventQuery", 14000);
  testing::internal::CaptureStderr();
  EXPECT_NE(home_of(proc_address("cuMemAlloc", 14000)), SHIM);
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
  EXPECT_EQ(logged(), 0U);

  start();
  EXPECT_EQ(logged("cuMemAlloc (CUDA 14.0)"), 1U);
  proc_address("cuMemAlloc", 14010);
  proc_address("cuEventQuery", 14000);
  ASSERT_CU(cuInit(0));
  EXPECT_EQ(logged(), 1U);
}

struct Company {
  const char* name;
  const char* before;
  const char* after;
};
using Lookups = ShimTestWith<Company>;

TEST_P(Lookups, AreAsWithoutTheShim) {
  const std::string before = std::string("LD_PRELOAD=") + GetParam().before + " ";
  using Command = std::vector<std::string>;
  for (const Command& command : {Command{PROBE, "lookups"}, Command{PROBE, "load-driver", "lookups"}}) {
    const std::string plain = output_of(command, {before + GetParam().after});
    EXPECT_NE(plain.find("plugin default plugin_lookup: libplugin.so, no error"), std::string::npos) << plain;
    EXPECT_EQ(output_of(command, {before + SHIM " " + GetParam().after}), plain) << command[1];
  }
}

TEST_P(Lookups, LeadToThePool) {
  Puppet puppet({std::string("LD_PRELOAD=") + GetParam().before + " " SHIM " " + GetParam().after});
  puppet.run("start");
  const uint64_t block = puppet.run("allocate", {4 * kMiB});
  EXPECT_TRUE(puppet.run("in_pool", {block}));
  if (std::string(GetParam().before) == ALLOC_WRAPPER) {
    EXPECT_CU(puppet.attempt("export", {block + 6 * kMiB})) << "the wrapper doubles the size";
  }
}

INSTANTIATE_TEST_SUITE_P(, Lookups,
                         testing::Values(Company{"Alone", "", ""},
                                         Company{"DlsymWrapperFirst", DLSYM_WRAPPER, ""},
                                         Company{"DlsymWrapperLast", "", DLSYM_WRAPPER},
                                         Company{"AllocWrapperFirst", ALLOC_WRAPPER, ""},
                                         Company{"AllocWrapperLast", "", ALLOC_WRAPPER}),
                         kByName);

TEST_F(Interception, AToolThatWrapsDlopenStillAnswersForTheDriver) {
  if (kSanitized) GTEST_SKIP() << "a sanitizer wraps dlopen too";
  for (const char* preload : {DLOPEN_WRAPPER, SHIM " " DLOPEN_WRAPPER, DLOPEN_WRAPPER " " SHIM}) {
    EXPECT_EQ(output_of({PROBE, "who-is-the-driver"}, {std::string("LD_PRELOAD=") + preload}),
              "libdlopen_wrapper.so\n")
        << preload;
  }
}

TEST_F(Interception, AToolThatWrapsDlopenInFrontOfTheShimPassesItsCallsOn) {
  EXPECT_EQ(output_of({PROBE, "who-follows-the-wrapper"}, {"LD_PRELOAD=" DLOPEN_WRAPPER " " SHIM}),
            "libhbmshim.so\n");
}

TEST_F(Interception, WithoutADriverHooksAnswerAsTheStubLibrary) {
  const std::string stub = std::to_string(CUDA_ERROR_STUB_LIBRARY);
  EXPECT_EQ(output_of({PROBE, "call-hooks"}, {hiding("libcuda.so.1")}), stub + " " + stub + "\n");
}

TEST_F(Interception, LeavesNoTraceBeforeInit) {
  set({"HBMSHIM_LOG=trace", "HBMSHIM_POOL=unreadable", "HBMSHIM_UNKNOWN=1"});
  const std::vector<std::string> command = {PROBE, "footprint", "look-up-driver-functions", "footprint"};
  EXPECT_EQ(output_of(command), output_of(command, {kWithoutShim}));
  EXPECT_NE(access(path("log").c_str(), F_OK), 0);
  EXPECT_NE(access(path("run").c_str(), F_OK), 0);
}

TEST_F(Interception, LsIsUnchanged) {
  if (kSanitized) GTEST_SKIP() << "a sanitized library needs a sanitized program";
  set({hiding("libcuda.so.1")});
  const std::vector<std::string> command = {"ls", "-l", path("")};
  EXPECT_EQ(output_of(command), output_of(command, {kWithoutShim}));
}

TEST_F(Interception, NeedsOnlyGlibc) {
  if (kSanitized) GTEST_SKIP() << "a sanitized library needs the sanitizer's";
  size_t needed = 0;
  for (const std::string& line : lines_of(output_of({READELF, "--dynamic", SHIM}, {kWithoutShim}))) {
    if (line.find("NEEDED") == std::string::npos) continue;
    ++needed;
    const std::string name = line.substr(line.find('[') + 1);
    const std::set<std::string> glibc = {"libc", "libm", "libdl", "libpthread", "librt"};
    EXPECT_TRUE(name.starts_with("ld-linux") || glibc.contains(name.substr(0, name.find('.')))) << line;
  }
  EXPECT_GT(needed, 0U);
}

TEST_F(Interception, ExportsTheTableTheHeaderAndDlsym) {
  std::set<std::string> expected = {"dlmopen@GLIBC_2.34", "dlopen@GLIBC_2.34", "dlsym",
                                    "__asan_default_options@@HBMSHIM_NONE", "__gmon_start__@@HBMSHIM_NONE"};
#if defined(__x86_64__)
  expected.insert({"dlmopen@GLIBC_2.3.4", "dlopen@GLIBC_2.2.5"});
#else
  expected.insert({"dlmopen@GLIBC_2.17", "dlopen@GLIBC_2.17"});
#endif
  expected.insert("InitializeInjectionNvtx2");
  for (const LinkedHook& hook : linked_hooks()) expected.insert(hook.name);
#define CUPTI_HOOK(symbol, parameters, arguments) expected.insert(#symbol);
#include "hooks/cupti.def"
  std::ifstream header(HEADER);
  for (std::string line; std::getline(header, line);) {
    if (!line.starts_with("HBMSHIM_API ")) continue;
    line.resize(line.find('('));
    expected.insert(line.substr(line.rfind(' ') + 1));
  }
  for (const std::string& line : lines_of(output_of({NM, "-D", "--defined-only", SHIM}, {kWithoutShim}))) {
    if (line.find(" A ") != std::string::npos) continue;  // the name of a version
    EXPECT_EQ(expected.erase(line.substr(line.rfind(' ') + 1)), 1U) << line;
  }
  EXPECT_EQ(expected, std::set<std::string>());
}

TEST_F(Interception, ALibraryAllocatesWhileItIsLoaded) {
  set({"HBMSHIM_POOL=auto"});
  void* library = dlopen(ALLOCATING_LIBRARY, RTLD_NOW);
  ASSERT_NE(library, nullptr);
  EXPECT_TRUE(in_pool(*static_cast<CUdeviceptr*>(dlsym(library, "library_block"))));
  EXPECT_GT(settled_pool(), 900 * kMiB);
  const size_t before = reported_free();
  ASSERT_EQ(dlclose(library), 0);
  EXPECT_EQ(reported_free(), before + 256 * kMiB);
}

}  // namespace
}  // namespace hbmshim::test
