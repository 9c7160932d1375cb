// Decides who answers a dlsym. Nearly always that is the dlsym behind ours. The exceptions concern NVIDIA's
// names: the driver's function becomes its hook or a thunk, and a hook is not found where the driver's would
// not be.

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <link.h>

#include "hooks/cupti_hooks.h"
#include "hooks/dlopen_route.h"
#include "hooks/hook.h"
#include "hooks/thunks.h"
#include "shim/driver/deep_binding.h"
#include "shim/driver/loader.h"

namespace hbmshim::hooks {
namespace {

using driver::object_at;

// The definition in `object` or in one of its dependencies, if any.
const void* definition_for(const link_map* object, const Hook& hook) {
  const bool is_library = object != nullptr && object->l_name[0] != '\0';
  void* handle = is_library ? dlopen(object->l_name, RTLD_LAZY | RTLD_NOLOAD) : nullptr;
  if (handle == nullptr) return nullptr;
  const void* found = driver::glibc_dlsym()(handle, hook.real->name());
  dlclose(handle);
  return found;
}

bool comes_before_hook(const link_map* caller, const Hook& hook) {
  const link_map* object = object_at(hook.exported)->l_prev;
  while (object != nullptr && object != caller) object = object->l_prev;
  return object != nullptr;
}

// Whether a lookup by RTLD_NEXT from `caller` comes to this library before any other definition.
bool next_is_hook(const link_map* caller, const Hook& hook) {
  if (!comes_before_hook(caller, hook)) return false;
  const link_map* self = object_at(hook.exported);
  for (const link_map* object = caller->l_next; object != self; object = object->l_next) {
    const void* found = definition_for(object, hook);
    if (found != nullptr && found != hook.exported) return false;
  }
  return true;
}

// Answers as if this library were not there. When nothing is found, this sets dlerror.
void* look_past_hook(void* handle, const char* name) {
  void* found = driver::glibc_dlsym()(RTLD_NEXT, name);
  // Before glibc 2.36, RTLD_NEXT fails without an error, and Python's ctypes crashes if there is none.
  if (found == nullptr && handle != RTLD_NEXT)
    driver::glibc_dlsym()(dlopen(LIBC_SO, RTLD_LAZY | RTLD_NOLOAD), name);
  return found;
}

// The lookup is the last one, and cannot fail, so it clears dlerror.
void* hand_out_hook(void* /*handle*/, const char* name) {
  driver::glibc_dlsym()(RTLD_DEFAULT, name);
  return find_hook(name)->exported;
}

void* hand_out_thunk(void* handle, const char* name) {
  return thunk_for(name, driver::glibc_dlsym()(handle, name));
}

// For a name that is not plain, where no hook is handed out.
driver::Dlsym route_past_gate(void* handle, const char* name) {
  void* library = driver::library(driver::Library::kCuda, driver::Load::kIfLoaded);
  const void* own = library != nullptr ? driver::glibc_dlsym()(library, name) : nullptr;
  if (own == nullptr) return driver::next_dlsym();
  const void* found = handle == RTLD_NEXT ? nullptr : driver::glibc_dlsym()(handle, name);
  if (found == own) return hand_out_thunk;
  // These depend on the caller's scope, so only the dlsym behind ours can answer.
  if (found == nullptr && (handle == RTLD_NEXT || handle == RTLD_DEFAULT))
    driver::Gate::note_bypass("has looked up the driver's own functions with RTLD_NEXT or RTLD_DEFAULT");
  return driver::next_dlsym();
}

bool needs_gate(const char* name) {
  return driver::is_driver_name(name) && driver::class_of(name) != driver::Class::kPlain;
}

driver::Dlsym route_hooked(void* handle, const Hook& hook, const void* caller_address) {
  const bool backed = attach(hook.library, driver::Load::kIfLoaded) && hook.real->found();
  const link_map* caller = object_at(caller_address);
  const char* name = hook.real->name();
  const void* found = handle == RTLD_NEXT ? nullptr : driver::glibc_dlsym()(handle, name);

  // A library that is linked with the driver can find that ahead of the hook: by RTLD_NEXT if it comes after
  // this one, as UCX does, and by RTLD_DEFAULT if it was opened with RTLD_DEEPBIND.
  const bool may_pass_hook = handle == RTLD_NEXT ? !comes_before_hook(caller, hook) : found == hook.exported;
  if (may_pass_hook && hook.real->is_at(definition_for(caller, hook))) return hand_out_hook;

  if (handle == RTLD_NEXT ? next_is_hook(caller, hook) : found == hook.exported) {
    // A library can see a driver that is not in the global scope, and nothing tells whether it does.
    const bool has_local_scope = handle == RTLD_DEFAULT && caller != nullptr && caller->l_prev != nullptr;
    const bool visible = backed && (has_local_scope || look_past_hook(handle, name) != nullptr);
    return visible ? driver::next_dlsym() : look_past_hook;
  }
  if (handle != RTLD_DEFAULT && hook.real->is_at(found)) return hand_out_hook;
  const bool leads_to_hook = handle == RTLD_NEXT && comes_before_hook(caller, hook);
  return needs_gate(name) && !leads_to_hook ? route_past_gate(handle, name) : driver::next_dlsym();
}

}  // namespace

// Runs before any constructor, and from inside allocators and sanitizers. Until the name is known to be
// NVIDIA's, it calls nothing that they intercept.
extern "C" [[gnu::used, gnu::visibility("hidden")]] HBMSHIM_BEFORE_SANITIZERS driver::Dlsym
hbmshim_route_dlsym(void* handle, const char* name, void* /*third*/, const void* caller) noexcept {
  driver::end_deep_binding();
  if (name == nullptr) return driver::next_dlsym();
  if (const driver::Dlsym opener = handle == RTLD_NEXT ? route_to_opener(name, caller) : nullptr)
    return opener;
  const bool is_cuda = name[0] == 'c' && name[1] == 'u' && name[2] >= 'A' && name[2] <= 'Z';
  const bool is_nvml = name[0] == 'n' && name[1] == 'v' && name[2] == 'm' && name[3] == 'l';
  const bool is_cupti =
      name[0] == 'c' && name[1] == 'u' && name[2] == 'p' && name[3] == 't' && name[4] == 'i';
  if (is_cupti && is_lone_cupti_hook(handle, name, caller)) return look_past_hook;
  const Hook* hook = is_cuda || is_nvml ? find_hook(name) : nullptr;
  if (hook != nullptr) return route_hooked(handle, *hook, caller);
  return is_cuda && needs_gate(name) ? route_past_gate(handle, name) : driver::next_dlsym();
}

}  // namespace hbmshim::hooks
