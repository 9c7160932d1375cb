// cuda.h with every entry point under its exported name: cuMemAlloc_v2 is not called cuMemAlloc here, and the
// per-thread-stream variants are declared beside the legacy ones. The library includes cuda.h only this way.
#pragma once

#define __CUDA_API_VERSION_INTERNAL  // NOLINT: NVIDIA's switch, under NVIDIA's name
#include <cuda.h>

#include "shim/driver/newer_cuda.h"
