// Leads the CUDA runtime to the bare pool. It finds cuGetProcAddress with dlsym, and the rest with that.
#include <cstring>
#include <string_view>

#include "bare_pool.h"
#include "real.h"

namespace bare_pool {
namespace {

void replace(std::string_view name, int version, void** address);

CUresult get_address_v1(const char* name, void** address, int version, cuuint64_t flags) {
  static auto* const kReal = driver_function<decltype(get_address_v1)>("cuGetProcAddress");
  const CUresult status = kReal(name, address, version, flags);
  if (status == CUDA_SUCCESS && *address != nullptr) replace(name, version, address);
  return status;
}

CUresult get_address_v2(const char* name, void** address, int version, cuuint64_t flags,
                        CUdriverProcAddressQueryResult* found) {
  static auto* const kReal = driver_function<decltype(get_address_v2)>("cuGetProcAddress_v2");
  const CUresult status = kReal(name, address, version, flags, found);
  if (status == CUDA_SUCCESS && *address != nullptr) replace(name, version, address);
  return status;
}

void replace(std::string_view name, int version, void** address) {
  constexpr int kWidePointersSince = 3020;
  constexpr int kQueryResultSince = 12000;
  if (name == "cuGetProcAddress") {
    *address = version >= kQueryResultSince ? reinterpret_cast<void*>(&get_address_v2)
                                            : reinterpret_cast<void*>(&get_address_v1);
  } else if (name == "cuMemAlloc" && version >= kWidePointersSince) {
    *address = reinterpret_cast<void*>(&allocate);
  } else if (name == "cuMemFree" && version >= kWidePointersSince) {
    *address = reinterpret_cast<void*>(&release);
  }
}

}  // namespace
}  // namespace bare_pool

// The last line must compile to a jump: glibc resolves RTLD_NEXT from the return address.
extern "C" [[gnu::visibility("default")]] void* dlsym(void* handle, const char* name) noexcept {
  if (std::strcmp(name, "cuGetProcAddress_v2") == 0)
    return reinterpret_cast<void*>(&bare_pool::get_address_v2);
  return bare_pool::real_dlsym()(handle, name);
}
