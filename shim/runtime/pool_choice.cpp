#include "shim/runtime/pool_choice.h"

#include "shim/base/log.h"
#include "shim/config/surroundings.h"
#include "shim/driver/api.h"

namespace hbmshim::runtime {
namespace {

using Kind = config::PoolSetting::Kind;

// -1 if all can.
CUdevice device_that_cannot_reach(CUdevice device, int device_count) {
  for (CUdevice other = 0; other < device_count; ++other) {
    int reachable = 0;
    if (other == device) continue;
    if (!driver::insist(driver::cuDeviceCanAccessPeer, &reachable, other, device) || reachable == 0)
      return other;
  }
  return -1;
}

}  // namespace

config::PoolSetting choose_pool(const config::PoolSetting& setting, CUdevice device, int device_count) {
  // compute-sanitizer checks bounds by the driver's allocations. Under Nsight Compute the runtime's
  // calls do not reach the pool, so a pool pointer from elsewhere could end up in the driver's free.
  for (const char* tool : {"NV_SANITIZER_INJECTION_", "NV_NSIGHT_INJECTION_"}) {
    if (!config::environment_has_prefix(tool)) continue;
    log::info("device %d runs without a pool under compute-sanitizer or Nsight Compute", device);
    return {.kind = Kind::kOff};
  }
  if (setting.kind != Kind::kAuto) return setting;

  // The driver lets any device copy to and from cuMemAlloc memory, through the host if need be. For pool
  // memory that works only between peers, and not every kind of copy has a form that gets around it.
  if (const CUdevice stranger = device_that_cannot_reach(device, device_count); stranger >= 0) {
    log::warn(
        "device %d runs without a pool: device %d has no peer access to it. To get one, hide the devices "
        "that "
        "this process does not use with CUDA_VISIBLE_DEVICES, or set HBMSHIM_POOL",
        device, stranger);
    return {.kind = Kind::kOff};
  }
  if (driver::attribute(device, CU_DEVICE_ATTRIBUTE_MPS_ENABLED) != 0) {
    log::info("device %d: the pool grows on demand, since MPS shares the card", device);
    return {.kind = Kind::kGrow};
  }
  return setting;
}

}  // namespace hbmshim::runtime
