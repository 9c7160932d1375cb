// The handlers of calls that the driver serves, and that the quota counts.
#pragma once

#include "hooks/handlers/pool.h"
#include "shim/api/arrays.h"
#include "shim/api/card_size.h"
#include "shim/api/graphs.h"
#include "shim/api/overhead.h"

namespace hbmshim::hooks::handlers {

CUresult memory_info(Runtime& runtime, const auto& real, size_t* free_bytes, size_t* total_bytes) {
  return api::memory_info(runtime, free_bytes, total_bytes, [&] { return real(free_bytes, total_bytes); });
}

CUresult total_memory(Runtime& runtime, const auto& real, size_t* bytes, CUdevice device) {
  return api::total_memory(runtime, bytes, device, [&] { return real(bytes, device); });
}

// In every version, the device comes last.
CUresult create_context(Runtime& runtime, const auto& real, CUcontext* context, auto... rest) {
  const CUdevice device = std::get<sizeof...(rest) - 1>(std::tuple(rest...));
  return api::create_context(runtime, context, device, [&] { return real(context, rest...); });
}

CUresult retain_primary_context(Runtime& runtime, const auto& real, CUcontext* context, CUdevice device) {
  return api::retain_primary_context(runtime, context, device, [&] { return real(context, device); });
}

CUresult create_green_context(Runtime& runtime, const auto& real, CUgreenCtx* context,
                              CUdevResourceDesc resources, CUdevice device, unsigned flags) {
  return api::retry_on_oom(runtime, {runtime.device(device)},
                           [&] { return real(context, resources, device, flags); })
      .code;
}

CUresult adds_overhead(Runtime& runtime, const auto& real, auto... args) {
  return api::adds_overhead(runtime, [&] { return real(args...); });
}

// The handle is the last argument, or is followed by a name.
CUresult look_up_code(Runtime& runtime, const auto& real, auto... args) {
  const std::tuple all(args...);
  constexpr std::size_t kLast = sizeof...(args) - 1;
  api::Repeatable what{&real, std::get<kLast>(all)};
  if constexpr (std::is_same_v<std::tuple_element_t<kLast, std::tuple<decltype(args)...>>, const char*>)
    what = {&real, std::get<kLast - 1>(all), std::get<kLast>(all)};
  return api::adds_overhead_once(runtime, what, [&] { return real(args...); });
}

CUresult unload_code(Runtime& runtime, const auto& real, auto code) {
  const driver::Gate::Exemption exemption;
  const CUresult result = adds_overhead(runtime, real, code);
  if (runtime.has_group()) runtime.small_stacks().forget_all();
  return result;
}

CUresult set_limit(Runtime& runtime, const auto& real, CUlimit limit, size_t value) {
  return api::set_context_limit(runtime, limit, value, [&] { return real(limit, value); });
}

CUresult launch_kernel(Runtime& runtime, const auto& real, auto... args) {
  const std::tuple all(args...);
  CUfunction function = std::get<CUfunction>(all);
  if (!runtime.has_group() || (runtime.small_stacks().has(function) && !runtime.estimates_overhead()))
      [[likely]]
    return retry(runtime, real, args...);
  CUstream stream = nullptr;
  if constexpr ((std::is_same_v<decltype(args), CUstream> || ...)) {
    stream = std::get<CUstream>(all);
  } else if (const auto* config = std::get<const CUlaunchConfig*>(all)) {
    stream = config->hStream;
  }
  return api::launch_kernel(runtime, function, real.resolve_stream(stream), [&] { return real(args...); });
}

CUresult create_array(Runtime& runtime, const auto& real, CUarray* array, const CUDA_ARRAY_DESCRIPTOR* flat) {
  const auto call = [&] { return real(array, flat); };
  if (flat == nullptr) return call();
  const CUDA_ARRAY3D_DESCRIPTOR shape{flat->Width, flat->Height, 0, flat->Format, flat->NumChannels, 0};
  return api::create_array(runtime, {.shape = &shape, .array = array}, call);
}

CUresult create_array_3d(Runtime& runtime, const auto& real, CUarray* array,
                         const CUDA_ARRAY3D_DESCRIPTOR* shape) {
  return api::create_array(runtime, {.shape = shape, .array = array}, [&] { return real(array, shape); });
}

CUresult create_mipmap(Runtime& runtime, const auto& real, CUmipmappedArray* mipmap,
                       const CUDA_ARRAY3D_DESCRIPTOR* shape, unsigned levels) {
  return api::create_array(runtime, {.shape = shape, .levels = levels, .mipmap = mipmap},
                           [&] { return real(mipmap, shape, levels); });
}

CUresult destroy_array(Runtime& runtime, const auto& real, auto handle) {
  return api::destroy_array(runtime, handle, [&] { return real(handle); });
}

CUresult instantiate_graph(Runtime& runtime, const auto& real, CUgraphExec* executable, CUgraph graph,
                           auto... rest) {
  return api::instantiate_graph(runtime, executable, graph, false,
                                [&] { return real(executable, graph, rest...); });
}

CUresult instantiate_graph_with(Runtime& runtime, const auto& real, CUgraphExec* executable, CUgraph graph,
                                CUDA_GRAPH_INSTANTIATE_PARAMS* params) {
  const bool uploads = params != nullptr && (params->flags & CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD) != 0;
  return api::instantiate_graph(runtime, executable, graph, uploads,
                                [&] { return real(executable, graph, params); });
}

CUresult destroy_graph(Runtime& runtime, const auto& real, CUgraphExec executable) {
  return api::destroy_graph(runtime, executable, [&] { return real(executable); });
}

CUresult upload_graph(Runtime& runtime, const auto& real, CUgraphExec executable, CUstream stream) {
  return api::upload_graph(runtime, executable, real.resolve_stream(stream),
                           [&] { return real(executable, stream); });
}

CUresult launch_graph(Runtime& runtime, const auto& real, CUgraphExec executable, CUstream stream) {
  return api::launch_graph(runtime, executable, real.resolve_stream(stream),
                           [&] { return real(executable, stream); });
}

}  // namespace hbmshim::hooks::handlers
