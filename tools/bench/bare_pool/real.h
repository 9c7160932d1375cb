// The functions behind the ones that the bare pool replaces.
#pragma once

#include <dlfcn.h>

#include <cstdlib>
#include <initializer_list>

namespace bare_pool {

inline decltype(&dlsym) real_dlsym() {
  static void* const kAddress = [] {
    for (const char* version : {"GLIBC_2.34", "GLIBC_2.17", "GLIBC_2.2.5"}) {
      if (void* address = dlvsym(RTLD_NEXT, "dlsym", version)) return address;
    }
    std::abort();
  }();
  return reinterpret_cast<decltype(&dlsym)>(kAddress);
}

template <typename Function>
Function* driver_function(const char* name) {
  return reinterpret_cast<Function*>(real_dlsym()(dlopen("libcuda.so.1", RTLD_NOW), name));
}

}  // namespace bare_pool
