// Every function that the simulated libcuda exports. The exports, the declarations of the functions behind
// them, cuGetProcAddress and the control API are all expanded from this table.
//
//   X(name, suffix, first CUDA version, parameter count, function in cudasim::api)
//   S(the same, suffix of the variant for the per-thread default stream)
#pragma once

// clang-format off
// These work before cuInit, in a forked child and after exit.
#define CUDASIM_UNGATED_ENTRY_POINTS(X) \
  X(cuGetErrorName, , 6000, 2, get_error_name) \
  X(cuGetErrorString, , 6000, 2, get_error_string) \
  X(cuInit, , 2000, 1, init) \
  X(cuDriverGetVersion, , 2020, 1, driver_get_version) \
  X(cuGetProcAddress, , 11030, 4, get_proc_address) \
  X(cuGetProcAddress, _v2, 12000, 5, get_proc_address_v2)

#define CUDASIM_GATED_ENTRY_POINTS(X, S) \
  X(cuDeviceGet, , 2000, 2, device_get) \
  X(cuDeviceGetCount, , 2000, 1, device_get_count) \
  X(cuDeviceGetName, , 2000, 3, device_get_name) \
  X(cuDeviceGetUuid, , 9020, 2, device_get_uuid) \
  X(cuDeviceGetUuid, _v2, 11040, 2, device_get_uuid) \
  X(cuDeviceTotalMem, _v2, 3020, 2, device_total_mem) \
  X(cuDeviceGetAttribute, , 2000, 3, device_get_attribute) \
  X(cuDeviceCanAccessPeer, , 4000, 3, device_can_access_peer) \
  X(cuDevicePrimaryCtxRetain, , 7000, 2, primary_retain) \
  X(cuDevicePrimaryCtxRelease, , 7000, 1, primary_release) \
  X(cuDevicePrimaryCtxRelease, _v2, 11000, 1, primary_release) \
  X(cuDevicePrimaryCtxReset, , 7000, 1, primary_reset) \
  X(cuDevicePrimaryCtxReset, _v2, 11000, 1, primary_reset) \
  X(cuDevicePrimaryCtxGetState, , 7000, 3, primary_get_state) \
  X(cuCtxCreate, _v2, 3020, 3, ctx_create) \
  X(cuCtxCreate, _v3, 11040, 5, ctx_create_v3) \
  X(cuCtxCreate, _v4, 12050, 4, ctx_create_v4) \
  X(cuCtxDestroy, , 2000, 1, ctx_destroy) \
  X(cuCtxDestroy, _v2, 4000, 1, ctx_destroy) \
  X(cuCtxPushCurrent, _v2, 4000, 1, ctx_push) \
  X(cuCtxPopCurrent, _v2, 4000, 1, ctx_pop) \
  X(cuCtxSetCurrent, , 4000, 1, ctx_set_current) \
  X(cuCtxGetCurrent, , 4000, 1, ctx_get_current) \
  X(cuCtxGetDevice, , 2000, 1, ctx_get_device) \
  X(cuCtxGetDevice, _v2, 13000, 2, ctx_get_device_v2) \
  X(cuCtxGetId, , 12000, 2, ctx_get_id) \
  X(cuCtxSynchronize, , 2000, 0, ctx_synchronize) \
  X(cuCtxSynchronize, _v2, 13000, 1, ctx_synchronize_v2) \
  X(cuCtxSetLimit, , 3010, 2, ctx_set_limit) \
  X(cuCtxGetLimit, , 3010, 2, ctx_get_limit) \
  X(cuCtxEnablePeerAccess, , 4000, 2, ctx_enable_peer_access) \
  X(cuCtxDisablePeerAccess, , 4000, 1, ctx_disable_peer_access) \
  X(cuCtxRecordEvent, , 12050, 2, ctx_record_event) \
  X(cuCtxWaitEvent, , 12050, 2, ctx_wait_event) \
  X(cuDeviceGetDevResource, , 12040, 3, device_get_resource) \
  X(cuDevSmResourceSplitByCount, , 12040, 6, resource_split) \
  X(cuDevResourceGenerateDesc, , 12040, 3, resource_describe) \
  X(cuGreenCtxCreate, , 12040, 4, green_create) \
  X(cuGreenCtxDestroy, , 12040, 1, green_destroy) \
  X(cuCtxFromGreenCtx, , 12040, 2, ctx_from_green) \
  X(cuGreenCtxRecordEvent, , 12040, 2, green_record_event) \
  X(cuGreenCtxStreamCreate, , 12050, 4, green_stream_create) \
  X(cuMemAlloc, , 2000, 2, mem_alloc_32) \
  X(cuMemAlloc, _v2, 3020, 2, mem_alloc) \
  X(cuMemAllocPitch, _v2, 3020, 5, mem_alloc_pitch) \
  X(cuMemFree, _v2, 3020, 1, mem_free) \
  X(cuMemGetInfo, _v2, 3020, 2, mem_get_info) \
  X(cuMemGetAddressRange, _v2, 3020, 3, mem_get_address_range) \
  X(cuMemAllocManaged, , 6000, 3, mem_alloc_managed) \
  S(cuMemPrefetchAsync, , 8000, 4, prefetch, _ptsz) \
  S(cuMemPrefetchAsync, _v2, 12020, 5, prefetch_v2, _ptsz) \
  S(cuMemPrefetchBatchAsync, , 13000, 8, prefetch_batch, _ptsz) \
  S(cuMemDiscardAndPrefetchBatchAsync, , 13000, 8, prefetch_batch, _ptsz) \
  S(cuMemDiscardBatchAsync, , 13000, 5, discard_batch, _ptsz) \
  X(cuMemAdvise, , 8000, 4, advise) \
  X(cuMemAdvise, _v2, 12020, 4, advise_v2) \
  X(cuMemAllocHost, _v2, 3020, 2, mem_alloc_host) \
  X(cuMemHostAlloc, , 2020, 3, mem_host_alloc) \
  X(cuMemHostGetDevicePointer, _v2, 3020, 3, mem_host_get_device_pointer) \
  X(cuMemHostRegister, _v2, 6050, 3, mem_host_register) \
  X(cuMemHostUnregister, , 4000, 1, mem_host_unregister) \
  X(cuMemFreeHost, , 2000, 1, mem_free_host) \
  X(cuArrayCreate, _v2, 3020, 2, array_create) \
  X(cuArray3DCreate, _v2, 3020, 2, array_3d_create) \
  X(cuArrayDestroy, , 2000, 1, array_destroy) \
  X(cuMipmappedArrayCreate, , 5000, 3, mipmap_create) \
  X(cuMipmappedArrayDestroy, , 5000, 1, mipmap_destroy) \
  S(cuMemAllocAsync, , 11020, 3, mem_alloc_async, _ptsz) \
  S(cuMemAllocFromPoolAsync, , 11020, 4, mem_alloc_from_pool, _ptsz) \
  S(cuMemFreeAsync, , 11020, 2, mem_free_async, _ptsz) \
  X(cuDeviceGetDefaultMemPool, , 11020, 2, device_get_default_pool) \
  X(cuDeviceGetMemPool, , 11020, 2, device_get_pool) \
  X(cuDeviceSetMemPool, , 11020, 2, device_set_pool) \
  X(cuMemGetDefaultMemPool, , 13000, 3, mem_get_default_pool) \
  X(cuMemGetMemPool, , 13000, 3, mem_get_pool) \
  X(cuMemSetMemPool, , 13000, 3, mem_set_pool) \
  X(cuMemPoolCreate, , 11020, 2, pool_create) \
  X(cuMemPoolDestroy, , 11020, 1, pool_destroy) \
  X(cuMemPoolTrimTo, , 11020, 2, pool_trim) \
  X(cuMemPoolSetAttribute, , 11020, 3, pool_set_attribute) \
  X(cuMemPoolGetAttribute, , 11020, 3, pool_get_attribute) \
  X(cuMemPoolSetAccess, , 11020, 3, pool_set_access) \
  X(cuMemPoolGetAccess, , 11020, 3, pool_get_access) \
  X(cuMemPoolExportPointer, , 11020, 2, pool_export_pointer) \
  X(cuMemGetAllocationGranularity, , 10020, 3, mem_get_granularity) \
  X(cuMemAddressReserve, , 10020, 5, mem_address_reserve) \
  X(cuMemAddressFree, , 10020, 2, mem_address_free) \
  X(cuMemCreate, , 10020, 4, mem_create) \
  X(cuMemRelease, , 10020, 1, mem_release) \
  X(cuMemMap, , 10020, 5, mem_map) \
  X(cuMemUnmap, , 10020, 2, mem_unmap) \
  X(cuMemSetAccess, , 10020, 4, mem_set_access) \
  X(cuMemGetAccess, , 10020, 3, mem_get_access) \
  X(cuMemRetainAllocationHandle, , 11000, 2, mem_retain_handle) \
  X(cuMemGetAllocationPropertiesFromHandle, , 10020, 2, mem_get_properties) \
  X(cuMemExportToShareableHandle, , 10020, 4, mem_export) \
  X(cuMemImportFromShareableHandle, , 10020, 3, mem_import) \
  X(cuMemGetHandleForAddressRange, , 11070, 5, mem_get_range_handle) \
  X(cuMulticastBindAddr, _v2, 13010, 6, multicast_bind_address) \
  X(cuPointerGetAttribute, , 4000, 3, pointer_get_attribute) \
  X(cuPointerGetAttributes, , 7000, 4, pointer_get_attributes) \
  X(cuPointerSetAttribute, , 6000, 3, pointer_set_attribute) \
  X(cuIpcGetMemHandle, , 4010, 2, ipc_get) \
  X(cuIpcOpenMemHandle, , 4010, 3, ipc_open) \
  X(cuIpcOpenMemHandle, _v2, 11000, 3, ipc_open) \
  X(cuIpcCloseMemHandle, , 4010, 1, ipc_close) \
  S(cuMemcpy, , 4000, 3, copy, _ptds) \
  S(cuMemcpyAsync, , 4000, 4, copy_async, _ptsz) \
  S(cuMemcpyWithAttributesAsync, , 13020, 5, copy_with_attributes, _ptsz) \
  S(cuMemcpy3DWithAttributesAsync, , 13020, 3, copy_3d_with_attributes, _ptsz) \
  S(cuMemcpyHtoD, _v2, 3020, 3, copy_to_device, _ptds) \
  S(cuMemcpyHtoDAsync, _v2, 3020, 4, copy_to_device_async, _ptsz) \
  S(cuMemcpyDtoH, _v2, 3020, 3, copy_to_host, _ptds) \
  S(cuMemcpyDtoHAsync, _v2, 3020, 4, copy_to_host_async, _ptsz) \
  S(cuMemcpyDtoD, _v2, 3020, 3, copy, _ptds) \
  S(cuMemcpyDtoDAsync, _v2, 3020, 4, copy_async, _ptsz) \
  S(cuMemcpyPeer, , 4000, 5, copy_peer, _ptds) \
  S(cuMemcpyPeerAsync, , 4000, 6, copy_peer_async, _ptsz) \
  S(cuMemcpy2D, _v2, 3020, 1, copy_2d, _ptds) \
  S(cuMemcpy2DUnaligned, _v2, 3020, 1, copy_2d, _ptds) \
  S(cuMemcpy2DAsync, _v2, 3020, 2, copy_2d_async, _ptsz) \
  S(cuMemcpy3D, _v2, 3020, 1, copy_3d, _ptds) \
  S(cuMemcpy3DAsync, _v2, 3020, 2, copy_3d_async, _ptsz) \
  S(cuMemcpy3DPeer, , 4000, 1, copy_3d_peer, _ptds) \
  S(cuMemcpy3DPeerAsync, , 4000, 2, copy_3d_peer_async, _ptsz) \
  S(cuMemsetD8, _v2, 3020, 3, set_8, _ptds) \
  S(cuMemsetD16, _v2, 3020, 3, set_16, _ptds) \
  S(cuMemsetD32, _v2, 3020, 3, set_32, _ptds) \
  S(cuMemsetD8Async, , 3020, 4, set_8_async, _ptsz) \
  S(cuMemsetD16Async, , 3020, 4, set_16_async, _ptsz) \
  S(cuMemsetD32Async, , 3020, 4, set_32_async, _ptsz) \
  S(cuMemsetD2D8, _v2, 3020, 5, set_2d_8, _ptds) \
  S(cuMemsetD2D16, _v2, 3020, 5, set_2d_16, _ptds) \
  S(cuMemsetD2D32, _v2, 3020, 5, set_2d_32, _ptds) \
  S(cuMemsetD2D8Async, , 3020, 6, set_2d_8_async, _ptsz) \
  S(cuMemsetD2D16Async, , 3020, 6, set_2d_16_async, _ptsz) \
  S(cuMemsetD2D32Async, , 3020, 6, set_2d_32_async, _ptsz) \
  X(cuStreamCreate, , 2000, 2, stream_create) \
  X(cuStreamCreateWithPriority, , 5050, 3, stream_create_with_priority) \
  X(cuStreamDestroy, , 2000, 1, stream_destroy) \
  X(cuStreamDestroy, _v2, 4000, 1, stream_destroy) \
  S(cuStreamSynchronize, , 2000, 1, stream_synchronize, _ptsz) \
  S(cuStreamQuery, , 2000, 1, stream_query, _ptsz) \
  S(cuStreamGetCtx, , 9020, 2, stream_get_ctx, _ptsz) \
  S(cuStreamGetCtx, _v2, 12050, 3, stream_get_ctx_v2, _ptsz) \
  S(cuStreamGetFlags, , 5050, 2, stream_get_flags, _ptsz) \
  S(cuStreamWaitEvent, , 3020, 3, stream_wait_event, _ptsz) \
  X(cuEventCreate, , 2000, 2, event_create) \
  X(cuEventDestroy, _v2, 4000, 1, event_destroy) \
  S(cuEventRecord, , 2000, 2, event_record, _ptsz) \
  S(cuEventRecordWithFlags, , 11010, 3, event_record_with_flags, _ptsz) \
  X(cuEventQuery, , 2000, 1, event_query) \
  X(cuEventSynchronize, , 2000, 1, event_synchronize) \
  S(cuStreamBeginCapture, , 10000, 1, begin_modeless_capture, _ptsz) \
  S(cuStreamBeginCapture, _v2, 10010, 2, begin_capture, _ptsz) \
  S(cuStreamBeginCaptureToGraph, , 12030, 6, begin_capture_to_graph, _ptsz) \
  S(cuStreamBeginRecaptureToGraph, , 13030, 5, begin_recapture, _ptsz) \
  S(cuStreamBeginCaptureToCig, , 13010, 2, begin_graphics_capture, _ptsz) \
  S(cuStreamEndCaptureToCig, , 13010, 1, end_graphics_capture, _ptsz) \
  S(cuStreamEndCapture, , 10000, 2, end_capture, _ptsz) \
  S(cuStreamIsCapturing, , 10000, 2, is_capturing, _ptsz) \
  X(cuThreadExchangeStreamCaptureMode, , 10010, 1, exchange_capture_mode) \
  X(cuGraphCreate, , 10000, 2, graph_create) \
  X(cuGraphDestroy, , 10000, 1, graph_destroy) \
  X(cuGraphInstantiateWithFlags, , 11040, 3, graph_instantiate) \
  S(cuGraphInstantiateWithParams, , 12000, 3, graph_instantiate_with, _ptsz) \
  X(cuGraphExecDestroy, , 10000, 1, graph_exec_destroy) \
  X(cuGraphGetNodes, , 10000, 3, graph_get_nodes) \
  X(cuGraphNodeGetType, , 10000, 2, node_get_type) \
  X(cuGraphAddMemAllocNode, , 11040, 5, graph_add_allocation) \
  X(cuGraphAddMemFreeNode, , 11040, 5, graph_add_free) \
  X(cuGraphMemFreeNodeGetParams, , 11040, 2, node_get_free) \
  X(cuGraphMemAllocNodeGetParams, , 11040, 2, node_get_allocation) \
  X(cuDeviceGetGraphMemAttribute, , 11040, 3, graph_memory_attribute) \
  X(cuDeviceGraphMemTrim, , 11040, 1, graph_memory_trim) \
  S(cuGraphUpload, , 11010, 2, graph_upload, _ptsz) \
  S(cuGraphLaunch, , 10000, 2, graph_launch, _ptsz) \
  X(cuLinkCreate, _v2, 6050, 4, link_create) \
  X(cuLinkAddData, _v2, 6050, 8, link_add_data) \
  X(cuLinkComplete, , 5050, 3, link_complete) \
  X(cuLinkDestroy, , 5050, 1, link_destroy) \
  X(cuModuleLoadData, , 2000, 2, module_load) \
  X(cuModuleUnload, , 2000, 1, module_unload) \
  X(cuModuleGetFunction, , 2000, 3, module_get_function) \
  X(cuModuleGetGlobal, _v2, 3020, 4, module_get_global) \
  X(cuFuncGetAttribute, , 2020, 3, function_get_attribute) \
  S(cuLaunchKernel, , 4000, 11, launch_kernel, _ptsz) \
  S(cuLaunchKernelEx, , 11060, 4, launch_kernel_ex, _ptsz) \
  S(cuLaunchHostFunc, , 10000, 3, launch_host_func, _ptsz)
// clang-format on
