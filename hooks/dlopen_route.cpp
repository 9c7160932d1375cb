// Notices a library that is about to be bound to the driver itself, and has it bound to the hooks. Opening it
// is left to the dlopen or dlmopen behind ours.

#include "hooks/dlopen_route.h"

#include <dlfcn.h>
#include <link.h>

#include "shim/driver/deep_binding.h"
#include "shim/driver/submissions.h"

// Defined in trampolines.S. exports.map hides what begins with an underscore.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" [[gnu::visibility("hidden")]] char _hbmshim_dlopen, _hbmshim_dlmopen;

namespace hbmshim::hooks {
namespace {

HBMSHIM_BEFORE_SANITIZERS void note_flags(int flags) {
  driver::end_deep_binding();
  if ((flags & RTLD_NOLOAD) == 0) driver::Submissions::note_load();
  if ((flags & RTLD_DEEPBIND) != 0 && (flags & RTLD_NOLOAD) == 0) driver::expect_deep_binding();
}

// A sanitizer calls dlsym before its strcmp works.
HBMSHIM_BEFORE_SANITIZERS bool is_named(const char* name, const char* wanted) {
  for (; *name == *wanted; ++name, ++wanted) {
    if (*name == '\0') return true;
  }
  return false;
}

HBMSHIM_BEFORE_SANITIZERS void* hand_out_opener(void* /*handle*/, const char* name) {
  return is_named(name, "dlopen") ? &_hbmshim_dlopen : &_hbmshim_dlmopen;
}

}  // namespace

HBMSHIM_BEFORE_SANITIZERS driver::Dlsym route_to_opener(const char* name, const void* caller) noexcept {
  if (!is_named(name, "dlopen") && !is_named(name, "dlmopen")) return nullptr;
  const link_map* object = driver::object_at(caller);
  const link_map* next = object != nullptr ? object->l_next : nullptr;
  return next != nullptr && next->l_ld == _DYNAMIC ? hand_out_opener : nullptr;
}

extern "C" [[gnu::used, gnu::visibility("hidden")]] HBMSHIM_BEFORE_SANITIZERS void* hbmshim_route_dlopen(
    const char* /*path*/, int flags) noexcept {
  static void* next = nullptr;
  note_flags(flags);
  return driver::find_next(next, "dlopen");
}

// Another namespace gets a copy of the driver of its own, which cannot reach this one's memory.
extern "C" [[gnu::used, gnu::visibility("hidden")]] HBMSHIM_BEFORE_SANITIZERS void* hbmshim_route_dlmopen(
    Lmid_t space, const char* /*path*/, int flags) noexcept {
  static void* next = nullptr;
  if (space == LM_ID_BASE) note_flags(flags);
  return driver::find_next(next, "dlmopen");
}

// gprof's entry. The start files of every library call it, if anybody defines it, after the loader has bound
// the library and before its constructors run.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" [[gnu::visibility("default")]] HBMSHIM_BEFORE_SANITIZERS void __gmon_start__() {
  driver::Submissions::note_load();
  driver::bind_to_hooks();
}

}  // namespace hbmshim::hooks
