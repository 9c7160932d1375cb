#include "shim/driver/entry.h"

#include <dlfcn.h>

#include "shim/driver/loader.h"

namespace hbmshim::driver {

void* library(Library which, Load load) noexcept {
  static constinit std::atomic<void*> cuda = nullptr;
  static constinit std::atomic<void*> nvml = nullptr;
  std::atomic<void*>& handle = which == Library::kCuda ? cuda : nvml;
  void* found = handle.load(std::memory_order_acquire);
  if (found == nullptr) {
    found = dlopen(which == Library::kCuda ? "libcuda.so.1" : "libnvidia-ml.so.1",
                   RTLD_LAZY | RTLD_LOCAL | (load == Load::kIfLoaded ? RTLD_NOLOAD : 0));
    if (found != nullptr) handle.store(found, std::memory_order_release);
  }
  return found;
}

void Symbol::resolve(void* library) noexcept {
  address_.store(glibc_dlsym()(library, name_), std::memory_order_release);
}

}  // namespace hbmshim::driver
