// Prints the total, used and free MiB of each card as NVML has them, once for each way to ask. With an
// argument it calls cuInit first.
#include <cuda.h>
#include <dlfcn.h>
#include <nvml.h>
#include <stdio.h>

static int report(nvmlDevice_t card, __typeof__(nvmlDeviceGetMemoryInfo)* first,
                  __typeof__(nvmlDeviceGetMemoryInfo_v2)* second) {
  nvmlMemory_t v1;
  nvmlMemory_v2_t v2 = {.version = nvmlMemory_v2};
  if (first(card, &v1) != NVML_SUCCESS || second(card, &v2) != NVML_SUCCESS) return 0;
  printf("%llu %llu %llu\n", v1.total >> 20, v1.used >> 20, v1.free >> 20);
  printf("%llu %llu %llu\n", v2.total >> 20, (v2.used + v2.reserved) >> 20, v2.free >> 20);
  return 1;
}

int main(int argc, char** argv) {
  (void)argv;
  if ((argc > 1 && cuInit(0) != CUDA_SUCCESS) || nvmlInit() != NVML_SUCCESS) return 1;
  void* nvml = dlopen("libnvidia-ml.so.1", RTLD_LAZY);
  nvmlDevice_t card;
  for (unsigned index = 0; nvmlDeviceGetHandleByIndex(index, &card) == NVML_SUCCESS; ++index) {
    if (!report(card, nvmlDeviceGetMemoryInfo, nvmlDeviceGetMemoryInfo_v2) ||
        !report(card, dlsym(nvml, "nvmlDeviceGetMemoryInfo"), dlsym(nvml, "nvmlDeviceGetMemoryInfo_v2"))) {
      return 1;
    }
  }
  return 0;
}
