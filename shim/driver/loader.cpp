#include "shim/driver/loader.h"

#include <dlfcn.h>

namespace hbmshim::driver {
namespace {

// The first version of dlsym on each architecture, which every glibc still has.
#if defined(__x86_64__)
constexpr const char* kDlsymVersion = "GLIBC_2.2.5";
#elif defined(__aarch64__)
constexpr const char* kDlsymVersion = "GLIBC_2.17";
#else
#error "hbmshim supports x86-64 and AArch64"
#endif

// Racing threads store the same values. Built-in atomics, since std::atomic's members are instrumented.
void* glibc_address = nullptr;
void* next_address = nullptr;

}  // namespace

HBMSHIM_BEFORE_SANITIZERS Dlsym glibc_dlsym() noexcept {
  void* address = __atomic_load_n(&glibc_address, __ATOMIC_RELAXED);
  if (address == nullptr) {
    address = dlvsym(RTLD_NEXT, "dlsym", kDlsymVersion);
    __atomic_store_n(&glibc_address, address, __ATOMIC_RELAXED);
  }
  return reinterpret_cast<Dlsym>(address);
}

HBMSHIM_BEFORE_SANITIZERS void* find_next(void*& known, const char* name) noexcept {
  void* function = __atomic_load_n(&known, __ATOMIC_RELAXED);
  if (function == nullptr) {
    function = glibc_dlsym()(RTLD_NEXT, name);
    __atomic_store_n(&known, function, __ATOMIC_RELAXED);
  }
  return function;
}

HBMSHIM_BEFORE_SANITIZERS Dlsym next_dlsym() noexcept {
  return reinterpret_cast<Dlsym>(find_next(next_address, "dlsym"));
}

HBMSHIM_BEFORE_SANITIZERS const link_map* object_at(const void* address) noexcept {
  Dl_info info;  // not cleared, which could call a sanitizer's memset
  void* object = nullptr;
  return dladdr1(address, &info, &object, RTLD_DL_LINKMAP) != 0 ? static_cast<link_map*>(object) : nullptr;
}

}  // namespace hbmshim::driver
