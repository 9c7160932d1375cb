// Notices a library that is about to be bound to the driver itself, and not to the hooks. Opening it is left
// to the dlopen or dlmopen behind ours.

#include <dlfcn.h>
#include <link.h>

#include <cstring>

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

void* next_dlopen = nullptr;

HBMSHIM_BEFORE_SANITIZERS Dl_info info_about(const void* address) {
  Dl_info object;
  object.dli_fbase = nullptr;
  dladdr(address, &object);
  return object;
}

// Nsight Compute wraps dlopen behind us, and answers for the driver's libraries with its own. It finds that
// by the address of dlopen, which is ours, and so hands out this library instead.
void* open_through_wrapper(const char* path, int flags) {
  void* const wrapper = find_next(next_dlopen, "dlopen");
  const auto open = reinterpret_cast<decltype(&dlopen)>(wrapper);
  void* const handle = open(path, flags);
  const link_map* opened = nullptr;
  if (handle == nullptr || dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void*>(&opened)) != 0 ||
      opened->l_ld != _DYNAMIC)
    return handle;
  dlclose(handle);
  return open(info_about(wrapper).dli_fname, flags);
}

// Only for these names, as a wrapper may go by the return address too.
HBMSHIM_BEFORE_SANITIZERS bool may_be_redirected(const char* path, const void* next) {
  const auto* glibc = reinterpret_cast<const void*>(driver::glibc_dlsym());
  return path != nullptr && info_about(next).dli_fbase != info_about(glibc).dli_fbase &&
         (std::strstr(path, "libcuda.so") != nullptr || std::strstr(path, "libnvoptix.so") != nullptr);
}

}  // namespace

extern "C" [[gnu::used, gnu::visibility("hidden")]] HBMSHIM_BEFORE_SANITIZERS void* hbmshim_route_dlopen(
    const char* path, int flags) noexcept {
  note_flags(flags);
  void* const next = find_next(next_dlopen, "dlopen");
  return may_be_redirected(path, next) ? reinterpret_cast<void*>(&open_through_wrapper) : next;
}

// Another namespace gets a copy of the driver of its own, which cannot reach this one's memory.
extern "C" [[gnu::used, gnu::visibility("hidden")]] HBMSHIM_BEFORE_SANITIZERS void* hbmshim_route_dlmopen(
    Lmid_t space, const char* /*path*/, int flags) noexcept {
  static void* next = nullptr;
  if (space == LM_ID_BASE) note_flags(flags);
  return find_next(next, "dlmopen");
}

}  // namespace hbmshim::hooks
