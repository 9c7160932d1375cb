// The driver functions that the library calls on its own account: driver::cuMemCreate(...) is the real one.
#pragma once

#include "shim/driver/entry.h"

// X(name, required)
#define HBMSHIM_DRIVER_API(X)             \
  X(cuArrayDestroy, true)                 \
  X(cuCtxDestroy_v2, true)                \
  X(cuCtxDisablePeerAccess, true)         \
  X(cuCtxGetCurrent, true)                \
  X(cuCtxGetDevice, true)                 \
  X(cuCtxGetLimit, true)                  \
  X(cuCtxPopCurrent_v2, true)             \
  X(cuCtxPushCurrent_v2, true)            \
  X(cuCtxRecordEvent, false)              \
  X(cuCtxSetCurrent, true)                \
  X(cuCtxSynchronize, true)               \
  X(cuDeviceCanAccessPeer, true)          \
  X(cuDeviceGetAttribute, true)           \
  X(cuDeviceGetCount, true)               \
  X(cuDeviceGetDefaultMemPool, false)     \
  X(cuDeviceGetGraphMemAttribute, false)  \
  X(cuDeviceGetMemPool, false)            \
  X(cuDeviceGetName, true)                \
  X(cuDeviceGetUuid_v2, true)             \
  X(cuDeviceGraphMemTrim, false)          \
  X(cuDevicePrimaryCtxGetState, true)     \
  X(cuDevicePrimaryCtxRelease_v2, true)   \
  X(cuDevicePrimaryCtxRetain, true)       \
  X(cuDeviceTotalMem_v2, true)            \
  X(cuDriverGetVersion, true)             \
  X(cuEventCreate, true)                  \
  X(cuEventDestroy_v2, true)              \
  X(cuEventQuery, true)                   \
  X(cuEventRecord, true)                  \
  X(cuEventSynchronize, true)             \
  X(cuFuncGetAttribute, true)             \
  X(cuGetErrorName, true)                 \
  X(cuGraphChildGraphNodeGetGraph, false) \
  X(cuGraphGetNodes, false)               \
  X(cuGraphKernelNodeGetParams_v2, false) \
  X(cuGraphMemAllocNodeGetParams, false)  \
  X(cuGraphMemFreeNodeGetParams, false)   \
  X(cuGraphNodeGetType, false)            \
  X(cuGraphExecDestroy, false)            \
  X(cuGraphUpload, false)                 \
  X(cuKernelGetAttribute, false)          \
  X(cuLaunchKernel, true)                 \
  X(cuLinkAddData_v2, true)               \
  X(cuLinkComplete, true)                 \
  X(cuLinkCreate_v2, true)                \
  X(cuLinkDestroy, true)                  \
  X(cuMemAddressFree, true)               \
  X(cuMemAddressReserve, true)            \
  X(cuMemAlloc_v2, true)                  \
  X(cuMemCreate, true)                    \
  X(cuMemExportToShareableHandle, true)   \
  X(cuMemFreeAsync, false)                \
  X(cuMemFree_v2, true)                   \
  X(cuMemGetAllocationGranularity, true)  \
  X(cuMemGetInfo_v2, true)                \
  X(cuMemHostRegister_v2, true)           \
  X(cuMemHostUnregister, true)            \
  X(cuMemImportFromShareableHandle, true) \
  X(cuMemMap, true)                       \
  X(cuMemPoolGetAccess, false)            \
  X(cuMemPoolGetAttribute, false)         \
  X(cuMemPoolTrimTo, false)               \
  X(cuMemRelease, true)                   \
  X(cuMemRetainAllocationHandle, false)   \
  X(cuMemSetAccess, true)                 \
  X(cuMemUnmap, true)                     \
  X(cuMemcpy3DPeer, true)                 \
  X(cuMemcpy3DPeerAsync, true)            \
  X(cuMemcpyDtoDAsync_v2, true)           \
  X(cuMemcpyDtoHAsync_v2, true)           \
  X(cuMemcpyHtoDAsync_v2, true)           \
  X(cuMemcpyPeer, true)                   \
  X(cuMemcpyPeerAsync, true)              \
  X(cuMemsetD8Async, true)                \
  X(cuMipmappedArrayDestroy, false)       \
  X(cuModuleGetFunction, true)            \
  X(cuModuleLoadData, true)               \
  X(cuPointerGetAttribute, true)          \
  X(cuPointerGetAttributes, true)         \
  X(cuStreamCreate, true)                 \
  X(cuStreamDestroy_v2, true)             \
  X(cuStreamGetCtx, true)                 \
  X(cuStreamGetFlags, true)               \
  X(cuStreamIsCapturing, true)            \
  X(cuStreamQuery, true)                  \
  X(cuStreamSynchronize, true)            \
  X(cuStreamWaitEvent, true)              \
  X(cuThreadExchangeStreamCaptureMode, true)

namespace hbmshim::driver {

// NOLINTNEXTLINE(bugprone-macro-parentheses): it is a name being declared
#define HBMSHIM_DECLARE_ENTRY(name, required) inline constinit Entry<decltype(::name)> name{#name};
HBMSHIM_DRIVER_API(HBMSHIM_DECLARE_ENTRY)
#undef HBMSHIM_DECLARE_ENTRY

void resolve_api(void* library) noexcept;

// The first required function that the driver lacks, or null.
const char* missing_function() noexcept;

const char* error_name(CUresult result) noexcept;

// 0 for an attribute that the driver does not know.
int attribute(CUdevice device, CUdevice_attribute which) noexcept;

// The NUMA node that is closest to the device, as cuMemCreate wants it: 0 on a machine without NUMA.
int host_node(CUdevice device) noexcept;

}  // namespace hbmshim::driver

// Returns the result of `call`, a CUresult or a Status, from the enclosing function, unless it is
// CUDA_SUCCESS.
#define HBMSHIM_TRY(call)                                                     \
  do {                                                                        \
    if (const auto failure = (call); failure != CUDA_SUCCESS) return failure; \
  } while (false)
