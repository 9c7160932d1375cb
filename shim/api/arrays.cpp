#include "shim/api/arrays.h"

#include <algorithm>

#include "shim/api/retry.h"
#include "shim/api/traced.h"

namespace hbmshim::api {
namespace {

// Formats that are not listed are packed or compressed, and count as one byte an element until measured.
std::uint64_t element_bytes(const CUDA_ARRAY3D_DESCRIPTOR& shape) {
  switch (shape.Format) {
    case CU_AD_FORMAT_UNSIGNED_INT8:
    case CU_AD_FORMAT_SIGNED_INT8:
      return shape.NumChannels;
    case CU_AD_FORMAT_UNSIGNED_INT16:
    case CU_AD_FORMAT_SIGNED_INT16:
    case CU_AD_FORMAT_HALF:
      return 2 * std::uint64_t{shape.NumChannels};
    case CU_AD_FORMAT_UNSIGNED_INT32:
    case CU_AD_FORMAT_SIGNED_INT32:
    case CU_AD_FORMAT_FLOAT:
      return 4 * std::uint64_t{shape.NumChannels};
    default:
      return 1;
  }
}

// The size of the elements. The driver's tiling adds to it, by rules that it does not publish, and the rest
// is measured as overhead. 0 if the array takes no memory of its own, or is too large for the driver to
// accept.
std::uint64_t untiled_bytes(const ArrayRequest& request) {
  const CUDA_ARRAY3D_DESCRIPTOR& shape = *request.shape;
  if ((shape.Flags & (CUDA_ARRAY3D_SPARSE | CUDA_ARRAY3D_DEFERRED_MAPPING)) != 0) return 0;
  const bool layered = (shape.Flags & (CUDA_ARRAY3D_LAYERED | CUDA_ARRAY3D_CUBEMAP)) != 0;
  double total = 0;
  for (unsigned level = 0; level < std::clamp(request.levels, 1U, 32U); ++level) {
    const auto extent = [&](std::size_t full, bool halves) {
      return static_cast<double>(std::max<std::size_t>(halves ? full >> level : full, 1));
    };
    total += extent(shape.Width, true) * extent(shape.Height, true) * extent(shape.Depth, !layered);
  }
  total *= static_cast<double>(element_bytes(shape));
  return total < 0x1p48 ? static_cast<std::uint64_t>(total) : 0;
}

quota::ChargedHandles::Name name_of(const void* handle) {
  return {quota::ChargedHandles::Kind::kArray, reinterpret_cast<std::uintptr_t>(handle)};
}

const void* handle_of(const ArrayRequest& request) {
  return request.array != nullptr ? static_cast<const void*>(*request.array) : *request.mipmap;
}

trace::Key array_key(const void* handle) { return {trace::Key::Kind::kArray, name_of(handle).second}; }

Status charged_array(Runtime& runtime, const ArrayRequest& request, std::uint64_t bytes, DriverCall call) {
  Context* context = nullptr;
  HBMSHIM_TRY(runtime.find_current_context(context));
  DeviceMemory& device = runtime.device_of(*context);
  const auto keep = [&](quota::ChargedAllocation::Ref charge) {
    runtime.handles().add(name_of(handle_of(request)), std::move(charge), context);
  };
  const auto undo = [&] {
    destroy_array(runtime, handle_of(request), [&] {
      return request.array != nullptr ? driver::cuArrayDestroy(*request.array)
                                      : driver::cuMipmappedArrayDestroy(*request.mipmap);
    });
  };
  return device.quota().create_array(bytes, call, keep, undo, device);
}

}  // namespace

CUresult create_array(Runtime& runtime, const ArrayRequest& request, DriverCall call) {
  const bool complete = request.shape != nullptr && (request.array != nullptr || request.mipmap != nullptr);
  const std::uint64_t bytes = runtime.has_group_or_trace() && complete ? untiled_bytes(request) : 0;
  if (bytes == 0) return retry_on_oom(runtime, {}, call).code;
  const std::uint64_t taken = heap::rounded_size(bytes);
  const Status status = retry_on_oom(runtime, {runtime.current_device()},
                                     [&] { return charged_array(runtime, request, taken, call); });
  return traced(runtime, status, [&](bool succeeded) {
    const trace::Key key = array_key(succeeded ? handle_of(request) : nullptr);
    Outcome outcome = in_current_context(runtime, trace::Route::kArray, key.value, bytes, taken);
    outcome.key = key;
    return outcome;
  });
}

CUresult destroy_array(Runtime& runtime, const void* handle, DriverCall call) {
  DeviceMemory* device = runtime.has_group() ? runtime.current_device() : nullptr;
  const auto destroy = [&] { return runtime.handles().release(name_of(handle), call); };
  return traced_free(runtime, array_key(handle), [&] {
    return device != nullptr ? device->quota().measure_overhead(destroy, *device).code : destroy();
  });
}

}  // namespace hbmshim::api
