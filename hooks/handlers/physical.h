// The handlers of the program's own virtual memory management.
#pragma once

#include "hooks/handlers/pool.h"
#include "shim/api/physical.h"

namespace hbmshim::hooks::handlers {

CUresult create_physical(Runtime& runtime, const auto& real, api::Handle* handle, size_t bytes,
                         const CUmemAllocationProp* properties, unsigned long long flags) {
  const auto call = [&] { return real(handle, bytes, properties, flags); };
  return flags == 0 ? api::create_physical(runtime, handle, bytes, properties, call) : call();
}

CUresult release_physical(Runtime& runtime, const auto& real, api::Handle handle) {
  return api::release_physical(runtime, handle, real);
}

CUresult retain_physical(Runtime& runtime, const auto& real, api::Handle* handle, void* address) {
  return api::retain_physical(runtime, handle, reinterpret_cast<CUdeviceptr>(address),
                              [&](CUdeviceptr at) { return real(handle, reinterpret_cast<void*>(at)); });
}

CUresult map_physical(Runtime& runtime, const auto& real, CUdeviceptr address, size_t bytes, size_t offset,
                      api::Handle handle, unsigned long long flags) {
  return api::map_physical(runtime, {address, bytes, offset}, handle,
                           [&](api::Handle own) { return real(address, bytes, offset, own, flags); });
}

CUresult unmap_physical(Runtime& runtime, const auto& real, CUdeviceptr address, size_t bytes) {
  return api::unmap_physical(runtime, address, bytes, real);
}

CUresult set_access(Runtime& runtime, const auto& real, CUdeviceptr address, size_t bytes,
                    const CUmemAccessDesc* access, size_t count) {
  return api::set_access(runtime, address, bytes, {access, access != nullptr ? count : 0},
                         [&](CUdeviceptr at) { return real(at, bytes, access, count); });
}

CUresult physical_properties(Runtime& runtime, const auto& real, CUmemAllocationProp* properties,
                             api::Handle handle) {
  return api::physical_properties(runtime, properties, handle,
                                  [&](api::Handle own) { return real(properties, own); });
}

// Argument `Index` is the handle.
template <std::size_t Index>
CUresult share_physical(Runtime& runtime, const auto& real, auto... args) {
  std::tuple all(args...);
  return api::share_physical(runtime, std::get<Index>(all), [&](api::Handle own) {
    std::get<Index>(all) = own;
    return std::apply(real, all);
  });
}

// Argument `Index` is the address, and the next one the size.
template <std::size_t Index>
CUresult share_range(Runtime& runtime, const auto& real, auto... args) {
  const std::tuple all(args...);
  api::pin_mapped_range(runtime, std::bit_cast<CUdeviceptr>(std::get<Index>(all)), std::get<Index + 1>(all));
  return on_query_address<Index>(runtime, real, args...);
}

CUresult map_into_arrays(Runtime& runtime, const auto& real, CUarrayMapInfo* list, unsigned count,
                         CUstream stream) {
  if (list == nullptr || count == 0) return real(list, count, stream);
  return api::map_into_arrays(runtime, {list, count},
                              [&](CUarrayMapInfo* own) { return real(own, count, stream); });
}

}  // namespace hbmshim::hooks::handlers
