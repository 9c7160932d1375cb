#include "shim/api/page_locked.h"

#include "shim/api/traced.h"

namespace hbmshim::api {

CUresult page_lock(Runtime& runtime, void* const* address, std::size_t bytes, DriverCall call) {
  const CUresult result = call();
  if (bytes == 0) return result;  // it succeeds, with a null pointer
  return traced(runtime, result, [&](bool succeeded) {
    const auto at = succeeded ? reinterpret_cast<std::uintptr_t>(*address) : 0;
    Outcome outcome = in_current_context(runtime, trace::Route::kPinnedHost, at, bytes, bytes);
    outcome.allocation.device = trace::kHost;
    return outcome;
  });
}

CUresult page_unlock(Runtime& runtime, const void* address, DriverCall call) {
  return traced_free(runtime, key_of(reinterpret_cast<std::uintptr_t>(address)), call);
}

}  // namespace hbmshim::api
