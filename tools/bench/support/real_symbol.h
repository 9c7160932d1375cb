// A library's own function, whatever is preloaded.
#pragma once

#include <dlfcn.h>

#include <string>

#include "support/check.h"

namespace support {

// The shim replaces dlsym as well, so the way to the library's function starts at glibc's.
template <typename Function>
Function* real_symbol(const char* library_name, const char* name) {
  void* glibc = dlopen("libdl.so.2", RTLD_NOW);
  void* library = dlopen(library_name, RTLD_NOW);
  CHECK(glibc != nullptr && library != nullptr);
  for (const char* version : {"GLIBC_2.34", "GLIBC_2.17", "GLIBC_2.2.5"}) {
    if (const auto lookup = reinterpret_cast<decltype(&dlsym)>(dlvsym(glibc, "dlsym", version))) {
      void* address = lookup(library, name);
      if (address == nullptr) fail(std::string(library_name) + " lacks " + name);
      return reinterpret_cast<Function*>(address);
    }
  }
  fail("glibc's dlsym was not found");
}

}  // namespace support
