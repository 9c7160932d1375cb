// The handlers of the pool's calls. Like all handlers, they only translate arguments; shim/api decides.
#pragma once

#include <bit>
#include <tuple>
#include <type_traits>

#include "hooks/hook.h"
#include "shim/api/address_info.h"
#include "shim/api/allocate.h"
#include "shim/api/capture.h"
#include "shim/api/free.h"
#include "shim/api/ipc.h"
#include "shim/api/peers.h"
#include "shim/api/queries.h"
#include "shim/api/retry.h"
#include "shim/api/teardown.h"

namespace hbmshim::hooks::handlers {

using runtime::Runtime;

CUresult init(const auto& real, unsigned flags) {
  const CUresult result = Runtime::initialise([&] { return real(flags); });
  warn_of_unknown_variants();
  return result;
}

CUresult get_proc_address(const auto& real, const char* name, void** address, int version, auto... rest) {
  HBMSHIM_TRY(real(name, address, version, rest...));
  if (name != nullptr && address != nullptr) *address = swap_address(name, version, *address);
  return CUDA_SUCCESS;
}

CUresult pass(Runtime& /*runtime*/, const auto& real, auto... args) { return real(args...); }

CUresult retry(Runtime& runtime, const auto& real, auto... args) {
  const CUresult result = real(args...);
  if (result != CUDA_ERROR_OUT_OF_MEMORY) [[likely]]
    return result;
  return api::reclaim(runtime, {}, result, [&] { return real(args...); }).code;
}

CUresult headroom_first(Runtime& runtime, const auto& real, auto... args) {
  api::restore_headroom(runtime);
  return real(args...);
}

CUresult allocate(Runtime& runtime, const auto& real, CUdeviceptr* address, size_t bytes) {
  return api::allocate(runtime, address, bytes, [&] { return real(address, bytes); });
}

CUresult allocate_pitched(Runtime& runtime, const auto& real, CUdeviceptr* address, size_t* pitch,
                          size_t width, size_t height, unsigned element) {
  return api::allocate_pitched(runtime, address, pitch, {width, height, element},
                               [&] { return real(address, pitch, width, height, element); });
}

CUresult allocate_managed(Runtime& runtime, const auto& real, CUdeviceptr* address, size_t bytes,
                          unsigned flags) {
  return api::allocate_managed(runtime, address, bytes, [&] { return real(address, bytes, flags); });
}

CUresult free(Runtime& runtime, const auto& real, CUdeviceptr address) {
  return api::free(runtime, address, real);
}

CUresult address_range(Runtime& runtime, const auto& real, CUdeviceptr* base, size_t* bytes,
                       CUdeviceptr address) {
  return api::address_range(runtime, address, base, bytes,
                            [&](CUdeviceptr at) { return real(base, bytes, at); });
}

CUresult pointer_attribute(Runtime& runtime, const auto& real, void* value, CUpointer_attribute attribute,
                           CUdeviceptr address) {
  return api::pointer_attributes(runtime, address, 1, &attribute, &value,
                                 [&](CUdeviceptr at) { return real(value, attribute, at); });
}

CUresult pointer_attributes(Runtime& runtime, const auto& real, unsigned count,
                            CUpointer_attribute* attributes, void** values, CUdeviceptr address) {
  return api::pointer_attributes(runtime, address, count, attributes, values,
                                 [&](CUdeviceptr at) { return real(count, attributes, values, at); });
}

CUresult set_pointer_attribute(Runtime& runtime, const auto& real, const void* value,
                               CUpointer_attribute attribute, CUdeviceptr address) {
  return api::set_pointer_attribute(runtime, value, attribute, address,
                                    [&](CUdeviceptr at) { return real(value, attribute, at); });
}

// For calls that treat cuMemAlloc memory and mapped memory differently. Argument `Index` is the address.
template <std::size_t Index>
CUresult on_query_address(Runtime& runtime, const auto& real, auto... args) {
  std::tuple all(args...);
  auto& address = std::get<Index>(all);
  const auto named = std::bit_cast<CUdeviceptr>(address);
  address =
      std::bit_cast<std::remove_reference_t<decltype(address)>>(api::locate(runtime, named).query_address);
  return retry(runtime,
               [&] { return api::while_mapped(runtime, named, [&] { return std::apply(real, all); }); });
}

CUresult handle_for_range(Runtime& runtime, const auto& real, void* handle, CUdeviceptr address, size_t bytes,
                          auto... rest) {
  return api::export_dma_buf(runtime, address, bytes,
                             [&](CUdeviceptr at) { return real(handle, at, bytes, rest...); });
}

CUresult ipc_export(Runtime& runtime, const auto& real, CUipcMemHandle* handle, CUdeviceptr address) {
  return api::export_block(runtime, handle, address, [&](CUdeviceptr at) { return real(handle, at); });
}

CUresult ipc_open(Runtime& runtime, const auto& real, CUdeviceptr* address, CUipcMemHandle handle,
                  unsigned flags) {
  return api::open_block(runtime, address, handle, flags, [&] { return real(address, handle, flags); });
}

CUresult ipc_close(Runtime& runtime, const auto& real, CUdeviceptr address) {
  return api::close_block(runtime, address, real);
}

CUresult destroy_context(Runtime& runtime, const auto& real, CUcontext context) {
  return api::destroy_context(runtime, context, [&] { return real(context); });
}

// After cuCtxAttach it ends nothing, and a context that only launches would drop out of a work::Pause.
CUresult detach_context(Runtime& runtime, const auto& real, CUcontext context) {
  driver::Gate::note_bypass("calls cuCtxDetach, which does not tell whether the context lives on");
  return destroy_context(runtime, real, context);
}

CUresult release_primary_context(Runtime& runtime, const auto& real, CUdevice device) {
  return api::release_primary_context(runtime, device, [&] { return real(device); });
}

CUresult destroy_green_context(Runtime& runtime, const auto& real, CUgreenCtx context) {
  return api::destroy_green_context(runtime, [&] { return real(context); });
}

CUresult enable_peer_access(Runtime& runtime, const auto& real, CUcontext peer, unsigned flags) {
  return api::enable_peer_access(runtime, peer, [&] { return real(peer, flags); });
}

CUresult disable_peer_access(Runtime& runtime, const auto& real, CUcontext peer) {
  return api::disable_peer_access(runtime, peer, [&] { return real(peer); });
}

CUresult begin_capture(Runtime& runtime, const auto& real, CUstream stream, auto... rest) {
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  if constexpr ((std::is_same_v<decltype(rest), CUstreamCaptureMode> || ...))
    mode = std::get<CUstreamCaptureMode>(std::tuple(rest...));
  return api::begin_capture(runtime, real.resolve_stream(stream), mode,
                            [&] { return real(stream, rest...); });
}

CUresult begin_graphics_capture(Runtime& runtime, const auto& real, CUstream stream, auto parameters) {
  driver::Gate::note_bypass("captures work for a graphics API, which submits it unseen");
  return begin_capture(runtime, real, stream, parameters);
}

CUresult end_capture(Runtime& runtime, const auto& real, CUstream stream, auto... rest) {
  return api::end_capture(runtime, real.resolve_stream(stream), [&] { return real(stream, rest...); });
}

}  // namespace hbmshim::hooks::handlers
