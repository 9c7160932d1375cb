// What the dlsym, dlopen and dlmopen that the library exports need of the loader.
#pragma once

#include <link.h>

namespace hbmshim::driver {

using Dlsym = void* (*)(void* handle, const char* name);

// All work before any constructor has run, a sanitizer's included.

// glibc's own.
Dlsym glibc_dlsym() noexcept;
// The one that a program would get without this library: a later preloaded library's, or glibc's.
Dlsym next_dlsym() noexcept;

// The definition of `name` behind this library's. It is looked up once, and kept in `known`.
void* find_next(void*& known, const char* name) noexcept;

// The loaded object that the address lies in, or null.
const link_map* object_at(const void* address) noexcept;

}  // namespace hbmshim::driver

// For code that runs while a sanitizer looks up the functions it intercepts.
#ifdef __clang__  // whose no_sanitize still reports calls and atomics to ThreadSanitizer
#define HBMSHIM_BEFORE_SANITIZERS __attribute__((disable_sanitizer_instrumentation, no_sanitize("undefined")))
#else
#define HBMSHIM_BEFORE_SANITIZERS __attribute__((no_sanitize("address", "thread", "undefined")))
#endif
