// Where a device's surroundings call for another pool than the setting names. The library acts on the answer,
// and `hbmshim doctor` explains it.
#pragma once

#include "shim/config/settings.h"
#include "shim/driver/cuda.h"

namespace hbmshim::pool {

struct Choice {
  enum class Reason { kAsSet, kDebugger, kAddressLimit, kNoPeerAccess, kMps, kNumaNode, kIntegrated };

  config::PoolSetting setting;
  Reason reason = Reason::kAsSet;
  CUdevice stranger = -1;  // for kNoPeerAccess: a device that cannot reach this one
};

// The most addresses that a pool may reserve. They count against `ulimit -v`, mapped or not.
std::uint64_t address_allowance();

// Needs no context.
Choice choose(const config::PoolSetting& setting, CUdevice device, int device_count);

// Ends a sentence that starts with what the pool does: "... since MPS shares the card".
const char* explanation(Choice::Reason reason);

}  // namespace hbmshim::pool
