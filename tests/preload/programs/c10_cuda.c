/* The calls that PyTorch's cache makes. */
#include <cuda.h>

#include "c10.h"

static const struct TorchDevice kCard = {1, 0};

CUdeviceptr take_segment(size_t bytes) {
  CUdeviceptr segment = 0;
  for (int tries = 0; tries < 2; ++tries) {
    if (cuMemAlloc(&segment, bytes) == CUDA_SUCCESS) return segment;
  }
  report_refusal((int64_t)bytes, 1, 2, kCard);
  return 0;
}

void report(CUdeviceptr block, int64_t bytes) { report_usage((void*)block, bytes, 1, 2, kCard); }
