#include "shim/api/allocate.h"

#include "shim/api/backlog.h"
#include "shim/api/charged.h"
#include "shim/api/retry.h"
#include "shim/api/spill.h"
#include "shim/api/traced.h"

namespace hbmshim::api {
namespace {

bool pool_is_off(const Runtime& runtime) {
  return runtime.settings().pool.kind == config::PoolSetting::Kind::kOff;
}

// The current context, if the pool may serve this request.
Context* context_for(Runtime& runtime, std::size_t bytes) {
  const auto& native_above = runtime.settings().native_above;
  if (bytes == 0 || (native_above && bytes > *native_above) || pool_is_off(runtime)) {
    return nullptr;
  }
  return runtime.contexts().current();
}

CUresult driver_block(Runtime& runtime, Device& device, const CUdeviceptr* address, std::size_t bytes,
                      bool keep_reserve, DriverCall call) {
  if (keep_reserve) HBMSHIM_TRY(check_reserve(device, bytes));
  return charged_block(runtime, address, bytes, call);
}

// Each of the next three leaves `block` 0 if the driver served the request.
[[gnu::noinline]] CUresult forward(Runtime& runtime, Context* context, std::size_t bytes,
                                   const CUdeviceptr* address, CUdeviceptr& block, DriverCall call) {
  const bool may_spill = runtime.settings().spill > 0 && address != nullptr && bytes > 0;
  Context* owner = may_spill ? runtime.contexts().current() : nullptr;
  // For a small block, looking at the reserve would take longer than the driver does.
  const bool look = bytes > heap::kSmallLimit && !runtime.captures().any();
  const CUresult result = owner != nullptr
                              ? with_spill(runtime, *owner, bytes, block,
                                           [&](bool keep_reserve) {
                                             return driver_block(runtime, owner->device(), address, bytes,
                                                                 keep_reserve && look, call);
                                           })
                              : retry_on_oom(runtime, {runtime.current_device(), bytes},
                                             [&] { return charged_block(runtime, address, bytes, call); });
  if (result == CUDA_SUCCESS && context != nullptr) context->set_faulted(false);
  return result;
}

// The driver can use the last bytes of a card, less than a chunk.
[[gnu::noinline]] CUresult allocate_after_miss(Runtime& runtime, Context& context, std::size_t bytes,
                                               const CUdeviceptr* address, CUdeviceptr& block,
                                               DriverCall call) {
  block = allocate_from_backlog(context, bytes);
  if (block != 0) return CUDA_SUCCESS;
  Device& device = context.device();
  device.reap();
  return with_spill(runtime, context, bytes, block, [&](bool keep_reserve) {
    block = device.pool()->map_and_allocate(bytes, &context);
    return block != 0 ? CUDA_SUCCESS : driver_block(runtime, device, address, bytes, keep_reserve, call);
  });
}

// Only the driver knows whether the thread may allocate now, and it must invalidate the capture if not. If
// all that it lacks is memory, the pool may still have a hole that fits.
[[gnu::noinline]] CUresult allocate_during_capture(Runtime& runtime, Context& context, std::size_t bytes,
                                                   const CUdeviceptr* address, CUdeviceptr& block,
                                                   DriverCall call) {
  return with_spill(runtime, context, bytes, block, [&](bool /*keep_reserve*/) {
    const CUresult result = charged_block(runtime, address, bytes, call);
    if (result == CUDA_ERROR_OUT_OF_MEMORY)
      block = context.device().pool()->map_and_allocate(bytes, &context);
    return block != 0 ? CUDA_SUCCESS : result;
  });
}

[[gnu::noinline]] CUresult clear(Runtime& runtime, CUdeviceptr address, std::size_t bytes) {
  pool::Pool& pool = *runtime.pool_containing(address);
  const auto live = pool.find(address);
  const CUresult result = live ? static_cast<Context*>(live->owner)->clear(address, bytes) : CUDA_SUCCESS;
  if (result == CUDA_SUCCESS) return result;
  if (const auto block = pool.retire(address)) pool.release(*block);
  return result;
}

CUresult serve(Runtime& runtime, Context* context, CUdeviceptr* address, std::size_t bytes, DriverCall call) {
  const bool fits = context != nullptr && context->can_use_pool() && bytes <= context->device().card_bytes();
  pool::Pool* pool = fits ? context->device().open_pool() : nullptr;
  const bool capturing = runtime.captures().any();
  CUdeviceptr block = pool == nullptr || capturing ? 0 : pool->allocate(bytes, context);
  if (block == 0) {
    const auto slow_path = capturing ? allocate_during_capture : allocate_after_miss;
    const CUresult result = pool != nullptr ? slow_path(runtime, *context, bytes, address, block, call)
                                            : forward(runtime, context, bytes, address, block, call);
    if (block == 0) return result;
  }
  if (runtime.settings().zero) HBMSHIM_TRY(clear(runtime, block, bytes));
  *address = block;
  return CUDA_SUCCESS;
}

[[gnu::noinline]] Outcome block_outcome(Runtime& runtime, CUdeviceptr address, std::size_t bytes,
                                        bool pool_was_asked) {
  const bool pooled = address != 0 ? runtime.pool_containing(address) != nullptr : pool_was_asked;
  Outcome outcome = in_current_context(runtime, pooled ? trace::Route::kPool : trace::Route::kDriver, address,
                                       bytes, heap::rounded_size(bytes));
  note_spill(runtime, outcome.allocation);
  return outcome;
}

CUresult allocate_in(Runtime& runtime, Context* context, CUdeviceptr* address, std::size_t bytes,
                     DriverCall call) {
  return traced(runtime, serve(runtime, context, address, bytes, call), [&](bool succeeded) {
    return block_outcome(runtime, succeeded ? *address : 0, bytes, context != nullptr);
  });
}

}  // namespace

CUresult allocate(Runtime& runtime, CUdeviceptr* address, std::size_t bytes, DriverCall call) {
  return allocate_in(runtime, address != nullptr ? context_for(runtime, bytes) : nullptr, address, bytes,
                     call);
}

CUresult allocate_pitched(Runtime& runtime, CUdeviceptr* address, std::size_t* pitch, const Rows& rows,
                          DriverCall call) {
  const bool valid = address != nullptr && pitch != nullptr &&
                     (rows.element_bytes == 4 || rows.element_bytes == 8 || rows.element_bytes == 16);
  const Device* device = valid ? runtime.current_device() : nullptr;
  if (device == nullptr || rows.width_bytes > device->card_bytes()) return call();
  const std::size_t row_bytes = round_up(rows.width_bytes, device->pitch_alignment());
  std::size_t bytes = 0;
  if (__builtin_mul_overflow(row_bytes, rows.height, &bytes) || bytes == 0) return call();

  // Set first, so that the driver's own pitch stands if the driver serves the request.
  *pitch = row_bytes;
  return allocate_in(runtime, context_for(runtime, bytes), address, bytes, call);
}

CUresult allocate_managed(Runtime& runtime, const CUdeviceptr* address, std::size_t bytes, DriverCall call) {
  const CUresult result =
      retry_on_oom(runtime, {}, [&] { return charged_managed(runtime, address, bytes, call); });
  HBMSHIM_TRY(traced(runtime, result, [&](bool succeeded) {
    return in_current_context(runtime, trace::Route::kManaged, succeeded ? *address : 0, bytes, bytes);
  }));
  if (pool_is_off(runtime)) return CUDA_SUCCESS;
  runtime.managed().add(*address, {bytes, runtime.contexts().current()});
  // Its pages can migrate to any device, and their faults queue behind the mapping of chunks.
  for (Device& device : runtime.devices()) {
    if (device.pool() != nullptr) device.pool()->hold_off();
    give_back_surplus(runtime, device);
  }
  return CUDA_SUCCESS;
}

}  // namespace hbmshim::api
