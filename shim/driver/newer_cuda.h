// What CUDA 13.1 to 13.5 added and the library hooks, so that it builds with the headers of 13.0 too. With
// newer headers these are second declarations, which the compiler holds to the first.
#pragma once

#include <cuda.h>

// NOLINTBEGIN(readability-identifier-naming,readability-redundant-declaration,performance-enum-size):
// NVIDIA's
#if CUDA_VERSION < 13030
enum CUgraphRecaptureStatus : unsigned;
#endif
#if CUDA_VERSION < 13050
enum CUtensorMapAllocClass : unsigned;
#endif

#define HBMSHIM_WITH_PTSZ(name, ...) \
  CUresult name(__VA_ARGS__);        \
  CUresult name##_ptsz(__VA_ARGS__)

extern "C" {
HBMSHIM_WITH_PTSZ(cuFabricCpyBatchAsync, size_t, struct CUDA_FABRIC_COPY_BATCH_OP_st*, unsigned long long,
                  CUstream);
HBMSHIM_WITH_PTSZ(cuLaunchHostFunc_v2, CUstream, CUhostFn, void*, unsigned);
HBMSHIM_WITH_PTSZ(cuMemcpyWithAttributesAsync, CUdeviceptr, CUdeviceptr, size_t, CUmemcpyAttributes*,
                  CUstream);
HBMSHIM_WITH_PTSZ(cuMemcpy3DWithAttributesAsync, CUDA_MEMCPY3D_BATCH_OP*, unsigned long long, CUstream);
HBMSHIM_WITH_PTSZ(cuStreamBeginCaptureToCig, CUstream, struct CUstreamCigCaptureParams_st*);
HBMSHIM_WITH_PTSZ(cuStreamEndCaptureToCig, CUstream);
HBMSHIM_WITH_PTSZ(cuStreamBeginRecaptureToGraph, CUstream, CUstreamCaptureMode, CUgraph,
                  CUresult (*)(void*, CUgraphNode, const CUgraphNodeParams*, const CUgraphNodeParams*,
                               CUgraphRecaptureStatus),
                  void*);
CUresult cuGraphAddNode_v3(CUgraphNode*, CUgraph, const CUgraphNode*, const CUgraphEdgeData*, size_t,
                           CUgraphNodeParams*);
CUresult cuGraphNodeSetParams_v2(CUgraphNode, CUgraphNodeParams*);
CUresult cuLogicalEndpointBindAddr(cuuint32_t, CUdevice, cuuint64_t, void*, cuuint64_t, unsigned long long);
CUresult cuLogicalEndpointBindMem(cuuint32_t, CUdevice, cuuint64_t, CUmemGenericAllocationHandle, cuuint64_t,
                                  cuuint64_t, unsigned long long);
CUresult cuMulticastBindAddr_v2(CUmemGenericAllocationHandle, CUdevice, size_t, CUdeviceptr, size_t,
                                unsigned long long);
CUresult cuMulticastBindMem_v2(CUmemGenericAllocationHandle, CUdevice, size_t, CUmemGenericAllocationHandle,
                               size_t, size_t, unsigned long long);
CUresult cuTensorMapSetAllocationClass(CUtensorMap*, CUtensorMapAllocClass, CUtensorMapAllocClass*);
}
// NOLINTEND(readability-identifier-naming,readability-redundant-declaration,performance-enum-size)

#undef HBMSHIM_WITH_PTSZ

namespace hbmshim::driver {

// CU_MEM_LOCATION_TYPE_DEVICE_LOCALITY_DOMAIN: a part of a device, whose ordinal is the first byte of the id.
inline constexpr auto kLocalityDomain = static_cast<CUmemLocationType>(6);

// Negative for a location that is on no device.
constexpr CUdevice device_at(const CUmemLocation& location) {
  if (location.type == kLocalityDomain) return location.id & 0xff;
  return location.type == CU_MEM_LOCATION_TYPE_DEVICE ? location.id : -1;
}

}  // namespace hbmshim::driver
