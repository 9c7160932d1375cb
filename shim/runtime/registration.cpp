// Tells each part of the Runtime of a context's first use, and of its end.
#include "shim/base/inside_hook.h"
#include "shim/driver/scopes.h"
#include "shim/runtime/runtime.h"

namespace hbmshim::runtime {
namespace {

// The context must be current. A witness that turns out not to be needed is left to it: cuMemFree would wait
// for the GPU.
Status make_record(memory::DeviceMemory& device, std::unique_ptr<work::Context>& record) {
  CUdeviceptr witness = 0;
  {
    quota::Charge charge = device.quota().claim(heap::kPage);
    HBMSHIM_TRY(charge.status());
    HBMSHIM_TRY(driver::cuMemAlloc_v2(&witness, 1));
    charge.add(quota::Category::kOverhead, heap::kPage);
  }
  CUcontext owner = nullptr;  // for a green context, the primary one
  std::uint64_t id = 0;
  HBMSHIM_TRY(driver::cuPointerGetAttribute(&owner, CU_POINTER_ATTRIBUTE_CONTEXT, witness));
  HBMSHIM_TRY(driver::cuPointerGetAttribute(&id, CU_POINTER_ATTRIBUTE_BUFFER_ID, witness));
  record = std::make_unique<work::Context>(owner, device.ordinal(), witness, id);
  return CUDA_SUCCESS;
}

}  // namespace

[[gnu::noinline]] Status Runtime::register_context(CUcontext handle, work::Context*& context) {
  InsideHook::defer_cancellation();
  if (handle == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  const driver::RelaxedCapture relaxed;
  const driver::ScopedContext scope(handle);
  HBMSHIM_TRY(scope.status());
  CUdevice ordinal = 0;
  HBMSHIM_TRY(driver::cuCtxGetDevice(&ordinal));
  memory::DeviceMemory& device = *devices_.at(ordinal);
  std::unique_ptr<work::Context> record;
  HBMSHIM_TRY(make_record(device, record));

  context = &contexts_.add(handle, std::move(record));
  if (uvm_ != nullptr) uvm_->context_registered();
  device.context_registered();
  if (device.quota().is_estimated()) estimates_overhead_ = true;
  return CUDA_SUCCESS;
}

void Runtime::context_ended(const work::Context& ended) {
  if (recorder_ != nullptr) recorder_->owner_ended(&ended);
  if (uvm_ != nullptr) uvm_->router().owner_ended(&ended);
  contexts_.forget(ended);
  small_stacks_.forget_all();
  captures_.context_ended(ended);
  stream_caches_.context_ended(ended);
  for (const auto& device : devices_) device->streams().context_ended(ended);
  imports_.context_ended(ended);
  addresses_.context_ended(ended);  // before the pool's blocks go, as a growable buffer has some
  handles_.context_ended(&ended);
  device_of(ended).context_ended(ended);
}

}  // namespace hbmshim::runtime
