// Notices a library that is about to be bound to the driver itself, and not to the hooks. Opening it is left
// to the dlopen or dlmopen behind ours.

#include <dlfcn.h>

#include "shim/driver/gate.h"
#include "shim/driver/loader.h"

namespace hbmshim::hooks {
namespace {

// Racing threads store the same values. Built-in atomics, since std::atomic's members are instrumented.
HBMSHIM_BEFORE_SANITIZERS void* find_next(void*& known, const char* name) {
  void* function = __atomic_load_n(&known, __ATOMIC_RELAXED);
  if (function == nullptr) {
    function = driver::glibc_dlsym()(RTLD_NEXT, name);
    __atomic_store_n(&known, function, __ATOMIC_RELAXED);
  }
  return function;
}

HBMSHIM_BEFORE_SANITIZERS void note_flags(int flags) {
  if ((flags & RTLD_DEEPBIND) != 0 && (flags & RTLD_NOLOAD) == 0)
    driver::Gate::note_bypass("has opened a library with RTLD_DEEPBIND, whose calls are not seen");
}

}  // namespace

extern "C" [[gnu::used, gnu::visibility("hidden")]] HBMSHIM_BEFORE_SANITIZERS void* hbmshim_route_dlopen(
    const char* /*path*/, int flags) noexcept {
  static void* next = nullptr;
  note_flags(flags);
  return find_next(next, "dlopen");
}

// Another namespace gets a copy of the driver of its own, which cannot reach this one's memory.
extern "C" [[gnu::used, gnu::visibility("hidden")]] HBMSHIM_BEFORE_SANITIZERS void* hbmshim_route_dlmopen(
    Lmid_t space, const char* /*path*/, int flags) noexcept {
  static void* next = nullptr;
  if (space == LM_ID_BASE) note_flags(flags);
  return find_next(next, "dlmopen");
}

}  // namespace hbmshim::hooks
