#include "shim/driver/api.h"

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

unsigned long long buffer_id(CUdeviceptr address) noexcept {
  unsigned long long id = 0;
  // Asked twice before the answer is no: callers conclude from it that the allocation is gone.
  return insist(cuPointerGetAttribute, &id, CU_POINTER_ATTRIBUTE_BUFFER_ID, address) ? id : 0;
}

}  // namespace hbmshim::driver
