// The handlers of the calls that steer managed memory, which are only recorded.
#pragma once

#include "hooks/handlers/quota.h"
#include "shim/api/managed.h"

namespace hbmshim::hooks::handlers {

// The older forms take a device, or CU_DEVICE_CPU.
inline std::int32_t place_of(CUdevice device) { return device >= 0 ? device : trace::kHost; }
inline std::int32_t place_of(const CUmemLocation& location) {
  return driver::device_at(location) >= 0 ? driver::device_at(location) : trace::kHost;
}

CUresult prefetch(Runtime& runtime, const auto& real, CUdeviceptr address, size_t bytes, auto to,
                  auto... rest) {
  HBMSHIM_TRY(real(address, bytes, to, rest...));
  api::record_hints(runtime, 1, [&](size_t) {
    return trace::Hint{
        .kind = trace::HintKind::kPrefetch, .location = place_of(to), .address = address, .bytes = bytes};
  });
  return CUDA_SUCCESS;
}

CUresult advise(Runtime& runtime, const auto& real, CUdeviceptr address, size_t bytes, CUmem_advise advice,
                auto to) {
  HBMSHIM_TRY(real(address, bytes, advice, to));
  api::record_hints(runtime, 1, [&](size_t) {
    return trace::Hint{.kind = trace::HintKind::kAdvise,
                       .advice = advice,
                       .location = place_of(to),
                       .address = address,
                       .bytes = bytes};
  });
  return CUDA_SUCCESS;
}

// Location n is for the ranges from firsts[n] on.
template <trace::HintKind Kind>
CUresult prefetch_batch(Runtime& runtime, const auto& real, CUdeviceptr* addresses, size_t* sizes,
                        size_t count, CUmemLocation* locations, size_t* firsts, size_t location_count,
                        auto... rest) {
  HBMSHIM_TRY(real(addresses, sizes, count, locations, firsts, location_count, rest...));
  if (location_count == 0) return CUDA_SUCCESS;
  size_t location = 0;
  api::record_hints(runtime, count, [&](size_t index) {
    while (location + 1 < location_count && firsts[location + 1] <= index) ++location;
    return trace::Hint{.kind = Kind,
                       .location = place_of(locations[location]),
                       .address = addresses[index],
                       .bytes = sizes[index]};
  });
  return CUDA_SUCCESS;
}

CUresult discard_batch(Runtime& runtime, const auto& real, CUdeviceptr* addresses, size_t* sizes,
                       size_t count, auto... rest) {
  HBMSHIM_TRY(real(addresses, sizes, count, rest...));
  api::record_hints(runtime, count, [&](size_t index) {
    return trace::Hint{.kind = trace::HintKind::kDiscard, .address = addresses[index], .bytes = sizes[index]};
  });
  return CUDA_SUCCESS;
}

// The caller may ask for the address alone, or for the size alone.
CUresult find_symbol(Runtime& runtime, const auto& real, CUdeviceptr* address, size_t* bytes, auto module,
                     const char* name) {
  if (runtime.uvm() == nullptr || address == nullptr)
    return look_up_code(runtime, real, address, bytes, module, name);
  size_t own_bytes = 0;
  if (bytes == nullptr) bytes = &own_bytes;
  HBMSHIM_TRY(look_up_code(runtime, real, address, bytes, module, name));
  runtime.uvm()->note_symbol(name, *address, *bytes);
  return CUDA_SUCCESS;
}

}  // namespace hbmshim::hooks::handlers
