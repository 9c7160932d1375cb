#include "shim/pool/choice.h"

#include <sys/resource.h>

#include "shim/config/surroundings.h"
#include "shim/driver/clean_up.h"

namespace hbmshim::pool {
namespace {

// -1 if all can.
CUdevice device_that_cannot_reach(CUdevice device, int device_count) {
  for (CUdevice other = 0; other < device_count; ++other) {
    int reachable = 0;
    if (other == device) continue;
    if (!driver::logged(driver::cuDeviceCanAccessPeer, &reachable, other, device) || reachable == 0)
      return other;
  }
  return -1;
}

}  // namespace

std::uint64_t address_allowance() {
  rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
  getrlimit(RLIMIT_AS, &limit);
  return limit.rlim_cur / 8;
}

Choice choose(const config::PoolSetting& setting, CUdevice device, int device_count) {
  using Kind = config::PoolSetting::Kind;
  using Reason = Choice::Reason;
  constexpr config::PoolSetting kOff{.kind = Kind::kOff};
  constexpr config::PoolSetting kGrow{.kind = Kind::kGrow};

  // compute-sanitizer checks bounds by the driver's allocations. Under Nsight Compute the runtime's
  // calls do not reach the pool, so a pool pointer from elsewhere could end up in the driver's free.
  for (const char* tool : {"NV_SANITIZER_INJECTION_", "NV_NSIGHT_INJECTION_"}) {
    if (config::environment_has_prefix(tool)) return {kOff, Reason::kDebugger};
  }
  if (setting.kind != Kind::kAuto) return {setting};

  // Nothing tells how much of its addresses the program needs, so only a limit far above the cards is shared.
  std::size_t card_bytes = 0;
  driver::cuDeviceTotalMem_v2(&card_bytes, device);
  if (address_allowance() / device_count < 16 * card_bytes) return {kOff, Reason::kAddressLimit};

  // The driver lets any device copy to and from cuMemAlloc memory, through the host if need be. For pool
  // memory that works only between peers, and not every kind of copy has a form that gets around it.
  if (const CUdevice stranger = device_that_cannot_reach(device, device_count); stranger >= 0) {
    return {kOff, Reason::kNoPeerAccess, stranger};
  }
  if (driver::attribute(device, CU_DEVICE_ATTRIBUTE_MPS_ENABLED) != 0) return {kGrow, Reason::kMps};
  // The kernel uses such memory for malloc and the page cache, and cannot ask the pool for any of it.
  if (driver::attribute(device, CU_DEVICE_ATTRIBUTE_NUMA_CONFIG) == CU_DEVICE_NUMA_CONFIG_NUMA_NODE) {
    return {kGrow, Reason::kNumaNode};
  }
  if (driver::attribute(device, CU_DEVICE_ATTRIBUTE_INTEGRATED) != 0) return {kGrow, Reason::kIntegrated};
  return {setting};
}

const char* explanation(Choice::Reason reason) {
  switch (reason) {
    case Choice::Reason::kAsSet:
      break;
    case Choice::Reason::kDebugger:
      return "under compute-sanitizer or Nsight Compute";
    case Choice::Reason::kAddressLimit:
      return "since ulimit -v leaves the process no addresses to spare";
    case Choice::Reason::kNoPeerAccess:
      return "since another visible device has no peer access to this one";
    case Choice::Reason::kMps:
      return "since MPS shares the card";
    case Choice::Reason::kNumaNode:
      return "since in NUMA mode the card's memory is also the system's";
    case Choice::Reason::kIntegrated:
      return "since an integrated GPU uses the system's memory";
  }
  return "as the settings say";
}

}  // namespace hbmshim::pool
