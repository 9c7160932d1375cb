#include "shim/memory/window.h"

#include "shim/driver/mapping.h"

namespace hbmshim::memory {
namespace {

CUmemAllocationProp window_properties(CUdevice device) {
  CUmemAllocationProp properties{.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                 .requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
                                 .location = {CU_MEM_LOCATION_TYPE_DEVICE, device}};
  properties.allocFlags.gpuDirectRDMACapable =
      driver::attribute(device, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED) != 0 ? 1 : 0;
  return properties;
}

// Ranks in one NVLink domain that spans machines share handles of the fabric kind. A device that supports
// those still refuses them to a user without an IMEX channel.
CUresult create_window_handle(CUmemGenericAllocationHandle& handle, std::uint64_t bytes, CUdevice device) {
  const CUmemAllocationProp plain = window_properties(device);
  if (driver::attribute(device, CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_FABRIC_SUPPORTED) != 0) {
    CUmemAllocationProp fabric = plain;
    fabric.requestedHandleTypes =
        static_cast<CUmemAllocationHandleType>(plain.requestedHandleTypes | CU_MEM_HANDLE_TYPE_FABRIC);
    const CUresult result = driver::cuMemCreate(&handle, bytes, &fabric, 0);
    if (result != CUDA_ERROR_NOT_PERMITTED && result != CUDA_ERROR_NOT_SUPPORTED) return result;
  }
  return driver::cuMemCreate(&handle, bytes, &plain, 0);
}

}  // namespace

CUresult Window::granularity(CUdevice device, std::size_t& bytes) {
  const CUmemAllocationProp properties = window_properties(device);
  if (driver::attribute(device, CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED) == 0)
    return CUDA_ERROR_NOT_SUPPORTED;
  return driver::cuMemGetAllocationGranularity(&bytes, &properties, CU_MEM_ALLOC_GRANULARITY_RECOMMENDED);
}

Window::~Window() {
  close();
  if (base_ != 0) driver::clean_up(driver::cuMemAddressFree, base_, bytes_);
}

Status Window::open(quota::DeviceQuota& quota) {
  quota::Charge charge = quota.claim(bytes_);
  HBMSHIM_TRY(charge.status());
  std::vector<CUmemAccessDesc> access;
  access.reserve(devices_.size());
  for (const CUdevice device : devices_) access.push_back(driver::read_write_from(device));
  if (CUdeviceptr base = 0; base_ == 0) {
    HBMSHIM_TRY(driver::cuMemAddressReserve(&base, bytes_, 0, 0, 0));
    base_ = base;
  }
  HBMSHIM_TRY(create_window_handle(handle_, bytes_, devices_.front()));
  const CUresult result = driver::map(base_, bytes_, handle_, access);
  if (result == CUDA_SUCCESS) {
    charge_ = std::make_shared<quota::ChargedAllocation>(charge, quota::Category::kFixed, bytes_);
  } else {
    driver::clean_up(driver::cuMemRelease, handle_);
  }
  return result;
}

CUresult Window::close() {
  const std::lock_guard lock(mutex_);
  if (charge_ == nullptr) return CUDA_SUCCESS;
  const quota::Freeing freeing(charge_->account());
  HBMSHIM_TRY(driver::cuMemUnmap(base_, bytes_));
  driver::clean_up(driver::cuMemRelease, handle_);
  charge_ = nullptr;
  return CUDA_SUCCESS;
}

bool Window::outlives_owner() {
  if (close() != CUDA_SUCCESS)
    driver::retry_later([self = std::static_pointer_cast<Window>(shared_from_this())] { self->close(); });
  return true;
}

quota::ChargedAllocation::Ref Window::charge() const {
  const std::lock_guard lock(mutex_);
  return charge_;
}

}  // namespace hbmshim::memory
