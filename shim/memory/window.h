// A communication window: one physical handle behind addresses of its own, made as NCCL makes its buffers.
#pragma once

#include <vector>

#include "shim/memory/region.h"

namespace hbmshim::memory {

class Window : public Region {
 public:
  static constexpr Kind kKind = kWindow;

  // What the size of a window on the device is rounded to. CUDA_ERROR_NOT_SUPPORTED if it can have none.
  static CUresult granularity(CUdevice device, std::size_t& bytes);

  // It will be open to `devices`, of which the first is the owner's.
  Window(work::Context& owner, std::uint64_t bytes, std::vector<CUdevice> devices)
      : Region(kKind, &owner, 0, bytes), devices_(std::move(devices)) {}
  ~Window() override;

  // Takes the memory. It may be tried again after a failure.
  Status open(quota::DeviceQuota& quota);
  // Lets go of the memory, unless that has been done. The addresses stay reserved. The memory stays charged
  // for as long as NCCL holds a handle from cuMemRetainAllocationHandle.
  CUresult close();
  bool outlives_owner() override;

  quota::ChargedAllocation::Ref charge() const override;
  bool is_open() const { return charge() != nullptr; }
  const std::vector<CUdevice>& devices() const { return devices_; }

 private:
  const std::vector<CUdevice> devices_;
  CUmemGenericAllocationHandle handle_ = 0;
  mutable Ranked<Rank::kRegion> mutex_;  // for closing, and so for charge_
};

}  // namespace hbmshim::memory
