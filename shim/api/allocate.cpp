#include "shim/api/allocate.h"

#include "shim/api/retry.h"
#include "shim/api/traced.h"
#include "shim/base/inside_hook.h"

namespace hbmshim::api {
namespace {

using memory::Grant;
using memory::Margin;
using memory::Region;
using Preference = memory::Request::Preference;

bool pool_is_off(const Runtime& runtime) {
  return runtime.settings().pool.kind == config::PoolSetting::Kind::kOff;
}

// The current context, if the pool may serve this request.
[[gnu::always_inline]] inline Context* context_for(Runtime& runtime, std::size_t bytes) {
  const auto& largest = runtime.settings().native_above;
  if (bytes == 0 || (largest && bytes > *largest) || pool_is_off(runtime)) {
    return nullptr;
  }
  return runtime.current_context();
}

[[gnu::noinline]] Status attempt_in_driver(Runtime& runtime, DeviceMemory* guarded,
                                           const CUdeviceptr* address, std::size_t bytes, DriverCall call) {
  if (guarded != nullptr) HBMSHIM_TRY(guarded->check_spill_margin(bytes));
  return allocate_in_driver(runtime, Region::kDriverBlock, address, bytes, call);
}

// For a request that the pool may not serve. `asked` is the context whose pool could not, if any.
[[gnu::noinline]] Grant bypass_pool(Runtime& runtime, Context* asked, const CUdeviceptr* address,
                                    std::size_t bytes, DriverCall call) {
  const bool may_spill = runtime.settings().spill > 0 && address != nullptr && bytes > 0;
  Grant grant;
  if (Context* owner = may_spill ? runtime.current_context() : nullptr) {
    DeviceMemory& device = runtime.device_of(*owner);
    // For a small block, looking at the margin would take longer than cuMemAlloc does.
    const bool looks = bytes > heap::kSmallLimit && !runtime.captures().any();
    grant = device.allocate({Preference::kDriverOnly, bytes, owner}, [&](Margin margin) {
      return attempt_in_driver(runtime, looks && margin == Margin::kKeep ? &device : nullptr, address, bytes,
                               call);
    });
    note_refusal(runtime, grant.status, bytes);
  } else {
    grant.status = retry_on_oom(runtime, {runtime.current_device(), bytes},
                                [&] { return attempt_in_driver(runtime, nullptr, address, bytes, call); });
  }
  if (grant.status == CUDA_SUCCESS && asked != nullptr) asked->set_faulted(false);
  return grant;
}

Grant serve_miss(Runtime& runtime, Context* context, const CUdeviceptr* address, std::size_t bytes,
                 DriverCall call) {
  if (address != nullptr && prepare_for_swap(runtime)) context = context_for(runtime, bytes);
  DeviceMemory* device =
      context != nullptr && context->can_use_pool() ? &runtime.device_of(*context) : nullptr;
  if (device == nullptr || device->open_pool() == nullptr || bytes > device->largest_block()) [[unlikely]]
    return bypass_pool(runtime, context, address, bytes, call);
  const bool capturing = runtime.captures().any();
  const bool is_forbidden = capturing && !runtime.captures().allow_allocation();
  // A hit was not tried beside a capture.
  if (const CUdeviceptr hit = capturing && !is_forbidden ? device->take_mapped(bytes, *context) : 0; hit != 0)
    return {CUDA_SUCCESS, Grant::Source::kPool, hit};
  const Grant grant = device->allocate(
      {is_forbidden ? Preference::kDriverFirst : Preference::kPoolFirst, bytes, context}, [&](Margin margin) {
        return attempt_in_driver(runtime, !capturing && margin == Margin::kKeep ? device : nullptr, address,
                                 bytes, call);
      });
  if (grant.status.is_short()) [[unlikely]]
    note_refusal(runtime, grant.status, bytes);
  return grant;
}

[[gnu::noinline]] CUresult clear(Runtime& runtime, CUdeviceptr address, std::size_t bytes) {
  pool::Pool& pool = *runtime.addresses().pool_containing(address);
  const auto live = pool.find(address);
  const CUresult result = live ? work::owner_of(*live).clear(address, bytes) : CUDA_SUCCESS;
  if (result == CUDA_SUCCESS) return result;
  if (const auto block = pool.retire(address)) pool.release(*block);
  return result;
}

// For a miss, in which `hit` is 0, and for a hit that has to be cleared or traced.
[[gnu::noinline]] CUresult finish(Runtime& runtime, CUdeviceptr hit, Context* context, CUdeviceptr* address,
                                  std::size_t bytes, DriverCall call) {
  InsideHook::defer_cancellation();
  Grant grant = hit != 0 ? Grant{CUDA_SUCCESS, Grant::Source::kPool, hit}
                         : serve_miss(runtime, context, address, bytes, call);
  if (grant.address != 0) {
    if (runtime.settings().zero) grant.status = clear(runtime, grant.address, bytes);
    if (grant.status == CUDA_SUCCESS) *address = grant.address;
  }
  return traced(runtime, grant.status, [&](bool succeeded) {
    if (succeeded && grant.source == Grant::Source::kSpill)
      return spill_outcome(runtime, grant.address, bytes);
    const bool pooled = succeeded ? grant.source == Grant::Source::kPool : context != nullptr;
    return in_current_context(runtime, pooled ? trace::Route::kPool : trace::Route::kDriver,
                              succeeded ? *address : 0, bytes, heap::rounded_size(bytes));
  });
}

// Inlined: beside the runtime's own code, each call within a hit costs about one per cent.
[[gnu::always_inline]] inline CUresult allocate_in(Runtime& runtime, Context* context, CUdeviceptr* address,
                                                   std::size_t bytes, DriverCall call) {
  const bool may_hit = context != nullptr && context->can_use_pool() && !runtime.captures().any();
  const CUdeviceptr hit = may_hit ? runtime.device_of(*context).take_mapped(bytes, *context) : 0;
  if (hit == 0 || runtime.settings().zero || runtime.recorder() != nullptr) [[unlikely]]
    return finish(runtime, hit, context, address, bytes, call);
  *address = hit;
  return CUDA_SUCCESS;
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
  const DeviceMemory* device = valid ? runtime.current_device() : nullptr;
  if (device == nullptr || rows.width_bytes > device->card().bytes) return call();
  const std::size_t row_bytes = round_up(rows.width_bytes, device->card().pitch_alignment);
  std::size_t bytes = 0;
  if (__builtin_mul_overflow(row_bytes, rows.height, &bytes) || bytes == 0) return call();

  // Set first, so that the driver's own pitch stands if the driver serves the request.
  *pitch = row_bytes;
  return allocate_in(runtime, context_for(runtime, bytes), address, bytes, call);
}

Status allocate_in_driver(Runtime& runtime, Region::Kind kind, const CUdeviceptr* address, std::size_t bytes,
                          DriverCall call) {
  if (address == nullptr || bytes == 0) return call();
  const auto at_home = [&] { return driver::Gate::keeps_off_card() ? CUDA_ERROR_OUT_OF_MEMORY : call(); };
  Context* context = nullptr;
  quota::ChargedAllocation::Ref charge;
  if (runtime.has_group()) {
    HBMSHIM_TRY(runtime.find_current_context(context));
    const auto category = kind == Region::kManaged ? quota::Category::kManaged : quota::Category::kFixed;
    HBMSHIM_TRY(runtime.device_of(*context).quota().allocate(address, bytes, category, at_home, charge));
  } else {
    HBMSHIM_TRY(at_home());
    if (kind != Region::kManaged || pool_is_off(runtime)) return CUDA_SUCCESS;  // nobody needs to know of it
    context = runtime.current_context();
  }
  runtime.addresses().add(std::make_shared<Region>(kind, context, *address, bytes, std::move(charge)));
  return CUDA_SUCCESS;
}

CUresult allocate_managed(Runtime& runtime, const CUdeviceptr* address, std::size_t bytes, DriverCall call) {
  const Status status = retry_on_oom(
      runtime, {}, [&] { return allocate_in_driver(runtime, Region::kManaged, address, bytes, call); });
  HBMSHIM_TRY(traced(runtime, status, [&](bool succeeded) {
    return in_current_context(runtime, trace::Route::kManaged, succeeded ? *address : 0, bytes, bytes);
  }));
  // Its pages can migrate to any device, and their faults queue behind the mapping of chunks.
  for (const auto& device : runtime.devices()) {
    if (device->pool() != nullptr) device->pool()->hold_off();
    device->give_back_surplus();
  }
  return CUDA_SUCCESS;
}

}  // namespace hbmshim::api
