// What never changes about a visible device.
#pragma once

#include <cstdint>
#include <vector>

#include "shim/driver/cuda.h"

namespace hbmshim::driver {

struct Card {
  CUdevice ordinal = 0;
  int device_count = 0;  // in the process
  CUuuid uuid{};
  std::uint64_t bytes = 0;
  std::uint64_t pitch_alignment = 512;  // of cuMemAllocPitch

  // This device, and then those for which cuDeviceCanAccessPeer says that they reach it.
  CUresult reached_by(std::vector<CUdevice>& devices) const;
};

// By ordinal.
CUresult list_cards(std::vector<Card>& cards);

}  // namespace hbmshim::driver
