// Where a device's surroundings call for another pool than the setting names.
#pragma once

#include "shim/config/settings.h"
#include "shim/driver/cuda.h"

namespace hbmshim::runtime {

// Logs the reason for any change.
config::PoolSetting choose_pool(const config::PoolSetting& setting, CUdevice device, int device_count);

}  // namespace hbmshim::runtime
