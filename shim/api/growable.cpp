#include "shim/api/growable.h"

#include "shim/api/free.h"
#include "shim/api/retry.h"
#include "shim/api/traced.h"
#include "shim/driver/scopes.h"
#include "shim/memory/growable.h"

namespace hbmshim::api {
namespace {

using memory::Growable;

CUresult grow(Runtime& runtime, Growable& buffer, std::size_t bytes) {
  Context& owner = *buffer.owner();
  DeviceMemory& device = runtime.device_of(owner);
  const driver::ScopedContext scope(owner.handle());
  HBMSHIM_TRY(scope.status());
  const auto prepare = [&](CUdeviceptr address, std::uint64_t count) {
    return runtime.settings().zero ? owner.clear(address, count) : CUDA_SUCCESS;
  };
  const std::uint64_t chunk_bytes = device.pool()->geometry().chunk_bytes;
  const std::uint64_t missing = saturating_sub(round_up(bytes, chunk_bytes), buffer.held_bytes());
  Growable::Changed added;
  const Status result =
      retry_on_oom(runtime, {&device, missing}, [&] { return buffer.grow(bytes, prepare, added); });

  const auto record = [&](CUdeviceptr address, std::uint64_t size) {
    traced(runtime, result, [&](bool /*succeeded*/) {
      return in_current_context(runtime, trace::Route::kGrowable, address, size, size);
    });
  };
  if (result != CUDA_SUCCESS) record(0, missing);
  for (const CUdeviceptr chunk : added) record(chunk, chunk_bytes);
  return result.code;
}

CUresult shrink(Runtime& runtime, Growable& buffer, std::size_t bytes) {
  if (bytes >= buffer.size()) return CUDA_SUCCESS;
  {
    const driver::RelaxedCapture relaxed;
    HBMSHIM_TRY(wait_as_free_does(runtime, *buffer.owner(), driver::cuMemFree_v2));
  }
  trace::Recorder* recorder = runtime.recorder();
  const std::uint64_t allocations = recorder != nullptr ? recorder->allocations() : 0;
  Growable::Changed removed;
  HBMSHIM_TRY(buffer.shrink(bytes, removed));
  if (recorder == nullptr) return CUDA_SUCCESS;
  for (const CUdeviceptr chunk : removed) recorder->freed(key_of(chunk), allocations);
  return CUDA_SUCCESS;
}

}  // namespace

CUresult create_growable(Runtime& runtime, std::size_t max_bytes, CUdeviceptr& base) {
  Context* context = nullptr;
  HBMSHIM_TRY(register_current_context(runtime, context).code);
  DeviceMemory& device = runtime.device_of(*context);
  if (max_bytes == 0 || max_bytes > device.card().bytes) return CUDA_ERROR_INVALID_VALUE;
  HBMSHIM_TRY(open_pool(runtime, device).code);
  const auto buffer = std::make_shared<Growable>(*device.pool(), *context, max_bytes);
  HBMSHIM_TRY(buffer->reserve_addresses());
  runtime.addresses().add(buffer);
  base = buffer->base();
  return CUDA_SUCCESS;
}

CUresult resize_growable(Runtime& runtime, CUdeviceptr base, std::size_t bytes) {
  const auto buffer = runtime.addresses().starting_at<Growable>(base);
  if (buffer == nullptr || bytes > buffer->max_bytes()) return CUDA_ERROR_INVALID_VALUE;
  if (buffer->is_closed()) return CUDA_ERROR_CONTEXT_IS_DESTROYED;
  return bytes > buffer->size() ? grow(runtime, *buffer, bytes) : shrink(runtime, *buffer, bytes);
}

CUresult destroy_growable(Runtime& runtime, CUdeviceptr base) {
  const auto buffer = runtime.addresses().starting_at<Growable>(base);
  if (buffer == nullptr) return CUDA_ERROR_INVALID_VALUE;
  HBMSHIM_TRY(shrink(runtime, *buffer, 0));
  buffer->close();
  return runtime.addresses().remove(*buffer) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

}  // namespace hbmshim::api
