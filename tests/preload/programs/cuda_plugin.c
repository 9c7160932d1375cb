// A library that reaches the driver in each way that NVIDIA's libraries do.
#include <cuda.h>
#include <dlfcn.h>

typedef CUresult (*Allocate)(CUdeviceptr*, size_t);

static Allocate volatile in_a_table = cuMemAlloc;
CUdeviceptr plugin_first_block;

__attribute__((constructor)) static void allocate_at_load(void) { cuMemAlloc(&plugin_first_block, 1 << 20); }

CUresult plugin_allocate(int way, CUdeviceptr* block, size_t bytes) {
  void* found = NULL;
  switch (way) {
    case 0:
      return cuMemAlloc(block, bytes);
    case 1:
      return in_a_table(block, bytes);
    case 2:
      found = dlsym(dlopen("libcuda.so.1", RTLD_LAZY), "cuMemAlloc_v2");
      break;
    case 3:
      found = dlsym(RTLD_DEFAULT, "cuMemAlloc_v2");
      break;
    case 4:
      found = dlsym(RTLD_NEXT, "cuMemAlloc_v2");
      break;
    default:
      cuGetProcAddress("cuMemAlloc", &found, 12000, 0, NULL);
  }
  Allocate allocate = NULL;
  *(void**)&allocate = found;
  return allocate != NULL ? allocate(block, bytes) : CUDA_ERROR_NOT_FOUND;
}

CUresult plugin_free(CUdeviceptr block) { return cuMemFree(block); }

// glibc has this name too, so RTLD_DEEPBIND decides which one the library calls.
int getpagesize(void) { return -1; }
int plugin_has_own_symbols(void) { return getpagesize() == -1; }
