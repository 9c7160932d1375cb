#include "shim/runtime/contexts.h"

#include "shim/driver/scopes.h"
#include "shim/runtime/device.h"

namespace hbmshim::runtime {

std::vector<Context*> Contexts::all() const {
  const std::lock_guard lock(mutex_);
  std::vector<Context*> contexts;
  for (const auto& [handle, context] : by_handle_) {
    if (handle == context->handle()) contexts.push_back(context);
  }
  return contexts;
}

std::vector<Context*> Contexts::on(const Device& device) const {
  std::vector<Context*> contexts = all();
  std::erase_if(contexts, [&](const Context* context) { return &context->device() != &device; });
  return contexts;
}

void Contexts::forget(const Context& ended) {
  const std::lock_guard lock(mutex_);
  std::erase_if(by_handle_, [&](const auto& entry) { return entry.second == &ended; });
  ++generation_;
}

void Contexts::forget_green_handles() {
  const std::lock_guard lock(mutex_);
  std::erase_if(by_handle_, [](const auto& entry) { return entry.first != entry.second->handle(); });
  ++generation_;
}

CUresult Contexts::look_up(CUcontext handle) {
  if (handle == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  while (true) {
    {
      const std::lock_guard lock(mutex_);
      if (const auto known = by_handle_.find(handle); known != by_handle_.end()) {
        last_ = {handle, generation_, known->second};
        return CUDA_SUCCESS;
      }
    }
    HBMSHIM_TRY(meet(handle));
  }
}

CUresult Contexts::meet(CUcontext handle) {
  const driver::RelaxedCapture relaxed;
  const driver::ScopedContext scope(handle);
  HBMSHIM_TRY(scope.status());
  CUdevice ordinal = 0;
  HBMSHIM_TRY(driver::cuCtxGetDevice(&ordinal));

  // A witness that turns out not to be needed is left to its context: freeing it would wait for the GPU.
  CUdeviceptr witness = 0;
  {
    quota::Charge charge(devices_.at(ordinal).account(), heap::kPage);
    HBMSHIM_TRY(charge ? driver::cuMemAlloc_v2(&witness, 1) : CUDA_ERROR_OUT_OF_MEMORY);
    charge.add(quota::Category::kOverhead, heap::kPage);
  }
  CUcontext owner = nullptr;  // for a green context, the primary one
  HBMSHIM_TRY(driver::cuPointerGetAttribute(&owner, CU_POINTER_ATTRIBUTE_CONTEXT, witness));
  auto record = std::make_unique<Context>(owner, devices_.at(ordinal), witness);

  std::unique_lock lock(mutex_);
  if (!by_handle_.contains(owner)) {
    records_.push_back(std::move(record));
    by_handle_.emplace(owner, records_.back().get());
  }
  by_handle_.emplace(handle, by_handle_.at(owner));
  lock.unlock();
  devices_[ordinal].context_met();
  return CUDA_SUCCESS;
}

}  // namespace hbmshim::runtime
