// The thread that maps a pool ahead of need, and gives it back when somebody else needs the memory.
#pragma once

#include "shim/memory/device_memory.h"

namespace hbmshim::memory {

// It also keeps the device's quota up to date, with or without a pool. The thread lasts until the process
// exits. False if it cannot be started.
bool start_keeper(DeviceMemory& device, const work::Contexts& contexts, const AddressMap& addresses);

}  // namespace hbmshim::memory
