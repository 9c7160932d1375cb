// The handlers of page-locked host memory.
#pragma once

#include "hooks/handlers/pool.h"
#include "shim/api/pinned.h"

namespace hbmshim::hooks::handlers {

CUresult allocate_pinned(Runtime& runtime, const auto& real, void** address, size_t bytes, auto... flags) {
  return api::pin(runtime, address, bytes, [&] { return real(address, bytes, flags...); });
}

CUresult register_pinned(Runtime& runtime, const auto& real, void* address, size_t bytes, unsigned flags) {
  return api::pin(runtime, &address, bytes, [&] { return real(address, bytes, flags); });
}

CUresult unpin(Runtime& runtime, const auto& real, void* address) {
  return api::unpin(runtime, address, [&] { return real(address); });
}

}  // namespace hbmshim::hooks::handlers
