#include "shim/driver/api.h"

#include <algorithm>
#include <initializer_list>

namespace hbmshim::driver {

void resolve_api(void* library) noexcept {
#define HBMSHIM_RESOLVE(name, required) name.resolve(library);
  HBMSHIM_DRIVER_API(HBMSHIM_RESOLVE)
}

const char* missing_function() noexcept {
#define HBMSHIM_REQUIRE(function, required) (required) ? &(function) : static_cast<const Symbol*>(nullptr),
  for (const Symbol* symbol : {HBMSHIM_DRIVER_API(HBMSHIM_REQUIRE)}) {
    if (symbol != nullptr && !symbol->found()) return symbol->name();
  }
  return nullptr;
}

const char* error_name(CUresult result) noexcept {
  const char* name = nullptr;
  return cuGetErrorName(result, &name) == CUDA_SUCCESS ? name : "an unknown error";
}

int attribute(CUdevice device, CUdevice_attribute which) noexcept {
  int value = 0;
  return cuDeviceGetAttribute(&value, which, device) == CUDA_SUCCESS ? value : 0;
}

int host_node(CUdevice device) noexcept {
  return std::max(attribute(device, CU_DEVICE_ATTRIBUTE_HOST_NUMA_ID), 0);
}

}  // namespace hbmshim::driver
