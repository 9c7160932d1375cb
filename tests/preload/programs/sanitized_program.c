// Built with AddressSanitizer. Says whether its block is the pool's, and with an argument, overruns a buffer.
#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/sim/cudasim.h"

#ifdef OWN_OPTIONS
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
const char* __asan_default_options(void) { return "protect_shadow_gap=0"; }
#endif

int main(int argc, char** argv) {
  CUcontext context = NULL;
  CUdeviceptr block = 0;
  if (cuInit(0) != CUDA_SUCCESS || cuDevicePrimaryCtxRetain(&context, 0) != CUDA_SUCCESS ||
      cuCtxSetCurrent(context) != CUDA_SUCCESS || cuMemAlloc(&block, 4 << 20) != CUDA_SUCCESS)
    return 2;
  char* one_byte = malloc(1);
  one_byte[argc - 1] = argv[0][0];
  free(one_byte);
  puts(cudasim_is_vmm(block) ? "pool" : "driver");
  return 0;
}
