// The handlers of page-locked host memory.
#pragma once

#include "hooks/handlers/pool.h"
#include "shim/api/page_locked.h"

namespace hbmshim::hooks::handlers {

CUresult allocate_page_locked(Runtime& runtime, const auto& real, void** address, size_t bytes,
                              auto... flags) {
  return api::page_lock(runtime, address, bytes, [&] { return real(address, bytes, flags...); });
}

CUresult register_page_locked(Runtime& runtime, const auto& real, void* address, size_t bytes,
                              unsigned flags) {
  return api::page_lock(runtime, &address, bytes, [&] { return real(address, bytes, flags); });
}

CUresult page_unlock(Runtime& runtime, const auto& real, void* address) {
  return api::page_unlock(runtime, address, [&] { return real(address); });
}

}  // namespace hbmshim::hooks::handlers
