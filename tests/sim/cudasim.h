// Control of the simulated driver, for tests. The functions are exported by its libcuda.so.1, act on the
// calling process only, and may be called from any thread, before cuInit too.
//
// Environment, read by cuInit and nvmlInit:
//   CUDASIM_DEVICES=16G,16G       the cards (default: one of 16G; at most 16)
//   CUDA_VISIBLE_DEVICES          indexes or UUIDs, as with the real driver; NVML keeps the physical order
//   CUDASIM_STATE=file            processes that name one file share the cards
//   CUDASIM_DRIVER_VERSION=12020  another driver (default 13000, up to 13050); those in old_drivers.cmake
//   lack exports CUDASIM_NO_VMM=1, CUDASIM_NO_PEER=1, CUDASIM_NO_RDMA=1   cards without that feature
//   CUDASIM_LYING_LINKS=1         cards claim to be peers, but work that goes over the link faults
//   CUDASIM_NO_HOST_VMM=1         cuMemCreate takes no host location. Else it takes the node nearest device 0
//   CUDASIM_NO_NUMA=1             it takes the host, but no node of it
//   CUDASIM_MPS=1                 the process is an MPS client
//   CUDASIM_EXIT_WAITS=1          exit waits for the calls in flight. Else they abort the process
//   CUDASIM_ATTRIBUTES=100=1,130=1   device attributes, by number; they change nothing but the answer
//   CUDASIM_CONTEXT_BYTES=64M     what a context costs; a card has an SM for each 4 MiB of it, and at least 8
//   CUDASIM_RESERVED_BYTES=1G     taken on each card, by no process
//   CUDASIM_QUERY_PROGRESS=8      the n-th query of a pending event or stream runs its work; 0 means never
//   CUDASIM_NVML_PID_OFFSET=1     NVML adds this to each pid, as if it saw another namespace's
//   CUDASIM_NVML_UNLISTED=144M    NVML shows so much more as used, by no process, as it shows managed pages
//   CUDASIM_NVML_NO_FIGURES=1     NVML lists processes without their memory
//   CUDASIM_NVML_GRAPHICS=1       NVML also lists each process among those that draw
//   CUDASIM_NVML_MIG=1, CUDASIM_NVML_C2C=1, CUDASIM_NVML_LINKS=18, CUDASIM_NVML_VIRTUALIZATION=2
//                                 NVML shows MIG instances, a coherent link to the CPU, NVLinks, a vGPU
//
// Card i has the UUID GPU-51d0000i-0000-4000-8000-00000000000i, with i as one hexadecimal digit.
//
// A `function` below is an entry point's name without version or stream suffix ("cuMemAlloc" stands for
// cuMemAlloc_v2, "cuLaunchKernel" for cuLaunchKernel_ptsz too); a suffix is accepted and ignored. NULL stands
// for any function but cuGetErrorName and cuGetErrorString. An unknown name aborts the process.
#pragma once

#include <cuda.h>

#ifdef __cplusplus
extern "C" {
#endif

// The nth next call (1 is the very next) returns `error` and has no other effect.
void cudasim_fail_once(const char* function, unsigned nth, CUresult error);
// The same for the nth next call and every later one, until cudasim_reset.
void cudasim_fail_from(const char* function, unsigned nth, CUresult error);
// The same for the next `count` calls.
void cudasim_fail_next(const char* function, unsigned count, CUresult error);
// How many calls were made to fail since the last cudasim_reset.
unsigned cudasim_faults_fired(void);
// The name of the last of them, or NULL.
const char* cudasim_last_fault(void);

// Calls since the last cudasim_reset, failed ones included.
unsigned long long cudasim_calls(const char* function);

// Each later call sleeps before it does anything.
void cudasim_delay(const char* function, unsigned milliseconds);
// Each later call waits, before it does anything, until cudasim_unblock or cudasim_reset.
void cudasim_block(const char* function);
void cudasim_unblock(const char* function);
// Returns 1 as soon as a call is held by cudasim_block, or 0 when the time is up.
int cudasim_wait_until_blocked(const char* function, unsigned timeout_milliseconds);

// From `cuda_version` on, cuGetProcAddress answers for `function` with an address that no export has, as a
// future driver would. Calling that address returns CUDA_ERROR_NOT_SUPPORTED.
void cudasim_offer_newer_variant(const char* function, int cuda_version);

// An export that cuda.h does not have, with arguments in every kind of register and on the stack. Returns the
// number that has those digits, times `scale`.
double cuWorkOfTomorrow(int a, int b, int c, int d, int e, int f, int g, int h, int i, double scale);

// Forgets all faults, delays, blocks, newer variants and call counts.
void cudasim_reset(void);

struct CudasimLive {
  size_t handles;            // VMM allocations that the process still holds, by a handle or by a mapping
  size_t mappings;           // made by cuMemMap
  size_t reservations;       // made by cuMemAddressReserve
  size_t streams;            // default streams are not counted
  size_t events;             //
  size_t native_blocks;      // made by cuMemAlloc or cuMemAllocPitch
  size_t contexts;           // active primary contexts included
  size_t pending_work;       // stream operations that have not run yet
  size_t handle_bytes;       // the size of `handles`
  size_t host_handle_bytes;  // the part of that which lies on the host
  size_t reserved_bytes;     // the size of `reservations`
};
struct CudasimLive cudasim_live(void);

// What a card, by its physical index, really holds: for this process, and for all. These need no cuInit.
size_t cudasim_process_bytes(int card);
size_t cudasim_card_bytes(int card);
// The most that it has held at any instant. Exact only as long as no process has ended with memory on it.
size_t cudasim_card_peak(int card);

// 1 if cuMemMap put memory behind the address.
int cudasim_is_vmm(CUdeviceptr address);
// 1 if that memory lies on the host.
int cudasim_is_on_host(CUdeviceptr address);
// 1 if nvidia-peermem or gdrcopy could register the range: it must lie in one allocation of a card.
int cudasim_can_register(CUdeviceptr address, size_t bytes);

#ifdef __cplusplus
}
#endif
