#include "tests/support/driver.h"

#include <dlfcn.h>

namespace hbmshim::test {

bool on_simulator() {
  void* driver = dlopen("libcuda.so.1", RTLD_LAZY);
  return driver != nullptr && dlsym(driver, "cudasim_reset") != nullptr;
}

const char* error_name(CUresult result) {
  const char* name = nullptr;
  return cuGetErrorName(result, &name) == CUDA_SUCCESS ? name : "an unknown error";
}

}  // namespace hbmshim::test
