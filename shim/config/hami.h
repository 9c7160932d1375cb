// The variables of HAMi-core, so that the library can take its place in a container.
#pragma once

#include <string>

#include "shim/config/settings.h"

namespace hbmshim::config {

// Takes the limit from CUDA_DEVICE_MEMORY_LIMIT and CUDA_DEVICE_MEMORY_LIMIT_<n> unless HBMSHIM_LIMIT is set,
// and says whether it did. Warns of the variables that have no effect.
bool apply_hami_variables(Loaded& loaded);

// The folder of the file that CUDA_DEVICE_MEMORY_SHARED_CACHE names. Empty if it is unset.
std::string hami_folder();

}  // namespace hbmshim::config
