// Defines the functions of hbmshim.h.

#include <hbmshim.h>

#include <algorithm>
#include <cstring>
#include <exception>

#include "shim/api/growable.h"
#include "shim/api/marks.h"
#include "shim/api/statistics.h"
#include "shim/api/sub_allocators.h"
#include "shim/api/windows.h"
#include "shim/base/inside_hook.h"
#include "shim/base/log.h"
#include "shim/memory/growable.h"

namespace hbmshim::c_api {
namespace {

using memory::DeviceMemory;
using runtime::Runtime;

// Far more than the structure will ever have, and far less than a wild value would overwrite.
constexpr std::size_t kLargestStats = 4096;
// No driver call that these functions make returns it.
constexpr CUresult kCannotMove = CUDA_ERROR_NOT_MAPPED_AS_ARRAY;

hbmshim_status status_of(const char* function, CUresult result) {
  switch (result) {
    case CUDA_SUCCESS:
      return HBMSHIM_SUCCESS;
    case CUDA_ERROR_NOT_INITIALIZED:
    case CUDA_ERROR_DEINITIALIZED:
      return HBMSHIM_ERROR_NOT_ACTIVE;
    case CUDA_ERROR_INVALID_VALUE:
      return HBMSHIM_ERROR_INVALID_ARGUMENT;
    case CUDA_ERROR_INVALID_CONTEXT:
    case CUDA_ERROR_CONTEXT_IS_DESTROYED:
      return HBMSHIM_ERROR_NO_CONTEXT;
    case CUDA_ERROR_OUT_OF_MEMORY:
      return HBMSHIM_ERROR_OUT_OF_MEMORY;
    case CUDA_ERROR_NOT_SUPPORTED:
      return HBMSHIM_ERROR_NOT_SUPPORTED;
    case kCannotMove:
      return HBMSHIM_ERROR_CANNOT_MOVE;
    default:
      log::warn("%s failed with %s", function, driver::error_name(result));
      return HBMSHIM_ERROR_DRIVER;
  }
}

// `body` gets the runtime, which may be null.
template <typename Body>
hbmshim_status at_any_time(const char* function, const Body& body) noexcept {
  const Uncancellable inside;
  try {
    return status_of(function, body(Runtime::active()));
  } catch (const std::exception&) {
    return HBMSHIM_ERROR_OUT_OF_MEMORY;
  }
}

template <typename Body>
hbmshim_status once_active(const char* function, const Body& body) noexcept {
  return at_any_time(function, [&](Runtime* runtime) {
    return runtime != nullptr ? body(*runtime) : CUDA_ERROR_NOT_INITIALIZED;
  });
}

CUdeviceptr address_of(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

template <typename Make>
CUresult hand_out(void** pointer, const Make& make) {
  if (pointer == nullptr) return CUDA_ERROR_INVALID_VALUE;
  CUdeviceptr address = 0;
  HBMSHIM_TRY(make(address));
  *pointer = reinterpret_cast<void*>(address);
  return CUDA_SUCCESS;
}

}  // namespace

HBMSHIM_API int hbmshim_api_version() { return HBMSHIM_API_VERSION; }

HBMSHIM_API const char* hbmshim_status_string(hbmshim_status status) { return hbmshim_phrase_(status); }

HBMSHIM_API hbmshim_status hbmshim_get_stats(int device, hbmshim_stats* stats, size_t stats_bytes) {
  return once_active(__func__, [&](Runtime& runtime) {
    DeviceMemory* found = runtime.device(device);
    if (found == nullptr || stats == nullptr || stats_bytes == 0 || stats_bytes > kLargestStats ||
        stats_bytes % sizeof(std::uint64_t) != 0)
      return CUDA_ERROR_INVALID_VALUE;
    const hbmshim_stats known = api::statistics(runtime, *found);
    std::memset(stats, 0, stats_bytes);
    std::memcpy(stats, &known, std::min(stats_bytes, sizeof known));
    return CUDA_SUCCESS;
  });
}

HBMSHIM_API hbmshim_status hbmshim_trim(int device, size_t keep_bytes, size_t* released_bytes) {
  return once_active(__func__, [&](Runtime& runtime) {
    DeviceMemory* found = runtime.device(device);
    if (found == nullptr) return CUDA_ERROR_INVALID_VALUE;
    const std::uint64_t released = api::trim(*found, keep_bytes);
    if (released_bytes != nullptr) *released_bytes = released;
    return CUDA_SUCCESS;
  });
}

HBMSHIM_API hbmshim_status hbmshim_swap_out() {
  return once_active(__func__, [](Runtime& runtime) {
    return runtime.swapper() == nullptr || runtime.swapper()->swap_out().empty() ? CUDA_SUCCESS : kCannotMove;
  });
}

HBMSHIM_API hbmshim_status hbmshim_mark(const char* name) {
  return at_any_time(__func__, [&](Runtime* runtime) { return api::mark(runtime, name); });
}

HBMSHIM_API hbmshim_status hbmshim_range_push(const char* name) {
  return at_any_time(__func__,
                     [&](Runtime* runtime) { return api::push_range(runtime, api::Marker::kProgram, name); });
}

HBMSHIM_API hbmshim_status hbmshim_range_pop() {
  return at_any_time(__func__,
                     [](Runtime* runtime) { return api::pop_range(runtime, api::Marker::kProgram); });
}

HBMSHIM_API hbmshim_status hbmshim_block_allocated(const void* block, size_t bytes) {
  return at_any_time(
      __func__, [&](Runtime* runtime) { return api::block_allocated(runtime, address_of(block), bytes); });
}

HBMSHIM_API hbmshim_status hbmshim_block_freed(const void* block) {
  return at_any_time(__func__,
                     [&](Runtime* runtime) { return api::block_freed(runtime, address_of(block)); });
}

HBMSHIM_API hbmshim_status hbmshim_growable_create(size_t max_bytes, void** buffer) {
  return once_active(__func__, [&](Runtime& runtime) {
    return hand_out(buffer,
                    [&](CUdeviceptr& base) { return api::create_growable(runtime, max_bytes, base); });
  });
}

HBMSHIM_API hbmshim_status hbmshim_growable_resize(void* buffer, size_t bytes) {
  return once_active(
      __func__, [&](Runtime& runtime) { return api::resize_growable(runtime, address_of(buffer), bytes); });
}

HBMSHIM_API hbmshim_status hbmshim_growable_size(const void* buffer, size_t* bytes, size_t* max_bytes) {
  return once_active(__func__, [&](Runtime& runtime) {
    const auto found = runtime.addresses().starting_at<memory::Growable>(address_of(buffer));
    if (found == nullptr) return CUDA_ERROR_INVALID_VALUE;
    if (bytes != nullptr) *bytes = found->size();
    if (max_bytes != nullptr) *max_bytes = found->max_bytes();
    return CUDA_SUCCESS;
  });
}

HBMSHIM_API hbmshim_status hbmshim_growable_destroy(void* buffer) {
  if (buffer == nullptr) return HBMSHIM_SUCCESS;
  return once_active(__func__,
                     [&](Runtime& runtime) { return api::destroy_growable(runtime, address_of(buffer)); });
}

HBMSHIM_API hbmshim_status hbmshim_window_alloc(size_t bytes, void** window, size_t* largest_bytes) {
  return once_active(__func__, [&](Runtime& runtime) {
    const CUresult result =
        hand_out(window, [&](CUdeviceptr& base) { return api::allocate_window(runtime, bytes, base); });
    if (result != CUDA_ERROR_OUT_OF_MEMORY || largest_bytes == nullptr) return result;
    if (api::largest_window(runtime, *largest_bytes) != CUDA_SUCCESS) *largest_bytes = 0;
    return result;
  });
}

HBMSHIM_API hbmshim_status hbmshim_window_largest(size_t* bytes) {
  return once_active(__func__, [&](Runtime& runtime) {
    return bytes != nullptr ? api::largest_window(runtime, *bytes) : CUDA_ERROR_INVALID_VALUE;
  });
}

HBMSHIM_API hbmshim_status hbmshim_window_free(void* window) {
  if (window == nullptr) return HBMSHIM_SUCCESS;
  return once_active(__func__,
                     [&](Runtime& runtime) { return api::free_window(runtime, address_of(window)); });
}

}  // namespace hbmshim::c_api
