// The kernel of shim/swap/digest.h.
#pragma once

#include "tests/sim/work.h"

namespace cudasim {

Work digest_pages(CUdeviceptr pages, CUdeviceptr key, CUdeviceptr digests, size_t count);

}  // namespace cudasim
