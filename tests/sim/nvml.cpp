// The simulated libnvidia-ml.so.1.
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <nvml.h>

#include <atomic>
#include <cstdlib>
#include <cstring>

#include "tests/sim/nvml_bridge.h"

namespace {

std::atomic<int> initialisations{0};
std::atomic<unsigned> lists_read{0};

// A device's handle is the address of its element.
std::array<char, 16> handles;

size_t index_of(nvmlDevice_t device) {
  return reinterpret_cast<size_t>(device) - reinterpret_cast<size_t>(handles.data());
}

template <typename Answer>
nvmlReturn_t with_card(nvmlDevice_t device, const void* result, Answer answer) {
  if (initialisations == 0) return NVML_ERROR_UNINITIALIZED;
  const size_t index = index_of(device);
  if (index >= cudasim_card_count() || result == nullptr) return NVML_ERROR_INVALID_ARGUMENT;
  CudasimCard card{};
  cudasim_describe_card(index, &card);
  return answer(card);
}

#ifdef CUDASIM_WIDE_PROCESS_ENTRIES
using Version3Entry = nvmlProcessDetail_v1_t;
#else
using Version3Entry = nvmlProcessInfo_t;
#endif

enum class List { kCompute, kGraphics, kMpsClients };

// Under MPS the clients are listed apart, and the ordinary list would show only the server.
template <typename Entry>
nvmlReturn_t list_processes(nvmlDevice_t device, List which, unsigned* count, Entry* list) {
  return with_card(device, count, [&](CudasimCard& card) {
    constexpr unsigned kNoInstance = 0xffffffff;
    const unsigned room = *count;
    ++lists_read;
    const bool draws =
        std::getenv("CUDASIM_NVML_GRAPHICS") != nullptr;  // NOLINT(concurrency-mt-unsafe): only read
    if (which == List::kGraphics ? draws : card.mps == (which == List::kMpsClients))
      cudasim_add_users(index_of(device), &card);
    *count = card.user_count;
    if (*count > room) return NVML_ERROR_INSUFFICIENT_SIZE;
    if (*count != 0 && list == nullptr) return NVML_ERROR_INVALID_ARGUMENT;
    for (unsigned i = 0; i < *count; ++i) {
      const size_t bytes =
          card.has_figures ? card.users[i].bytes : static_cast<size_t>(NVML_VALUE_NOT_AVAILABLE);
      list[i] = {card.users[i].pid, bytes};
      if constexpr (requires { list->gpuInstanceId; })
        list[i].gpuInstanceId = list[i].computeInstanceId = kNoInstance;
    }
    return NVML_SUCCESS;
  });
}

}  // namespace

nvmlReturn_t nvmlInit_v2() { return nvmlInitWithFlags(0); }

nvmlReturn_t nvmlInitWithFlags(unsigned /*flags*/) {
  ++initialisations;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlShutdown() {
  int count = initialisations;
  while (count > 0 && !initialisations.compare_exchange_weak(count, count - 1)) {
  }
  return count > 0 ? NVML_SUCCESS : NVML_ERROR_UNINITIALIZED;
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned* count) {
  if (initialisations == 0) return NVML_ERROR_UNINITIALIZED;
  if (count == nullptr) return NVML_ERROR_INVALID_ARGUMENT;
  *count = cudasim_card_count();
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t* device) {
  if (initialisations == 0) return NVML_ERROR_UNINITIALIZED;
  if (index >= cudasim_card_count() || device == nullptr) return NVML_ERROR_INVALID_ARGUMENT;
  *device = reinterpret_cast<nvmlDevice_t>(&handles[index]);
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByUUID(const char* uuid, nvmlDevice_t* device) {
  if (initialisations == 0) return NVML_ERROR_UNINITIALIZED;
  if (uuid == nullptr) return NVML_ERROR_INVALID_ARGUMENT;
  for (unsigned index = 0; index < cudasim_card_count(); ++index) {
    CudasimCard card{};
    cudasim_describe_card(index, &card);
    if (std::strcmp(card.uuid.data(), uuid) == 0) return nvmlDeviceGetHandleByIndex_v2(index, device);
  }
  return NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlDeviceGetIndex(nvmlDevice_t device, unsigned* index) {
  return with_card(device, index, [&](const CudasimCard&) {
    *index = index_of(device);
    return NVML_SUCCESS;
  });
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char* uuid, unsigned length) {
  return with_card(device, uuid, [&](const CudasimCard& card) {
    const size_t needed = std::strlen(card.uuid.data()) + 1;
    if (length < needed) return NVML_ERROR_INSUFFICIENT_SIZE;
    std::memcpy(uuid, card.uuid.data(), needed);
    return NVML_SUCCESS;
  });
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t* memory) {
  return with_card(device, memory, [&](CudasimCard& card) {
    cudasim_add_users(index_of(device), &card);
    *memory = {card.total_bytes, card.total_bytes - card.used_bytes, card.used_bytes};
    return NVML_SUCCESS;
  });
}

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t* memory) {
  return with_card(device, memory, [&](CudasimCard& card) {
    cudasim_add_users(index_of(device), &card);
    if (memory->version != nvmlMemory_v2) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    *memory = {memory->version, card.total_bytes, 0, card.total_bytes - card.used_bytes, card.used_bytes};
    return NVML_SUCCESS;
  });
}

#define CUDASIM_LISTS(name, which)                                                           \
  nvmlReturn_t name(nvmlDevice_t device, unsigned* count, nvmlProcessInfo_v1_t* list) {      \
    return list_processes(device, which, count, list);                                       \
  }                                                                                          \
  nvmlReturn_t name##_v2(nvmlDevice_t device, unsigned* count, nvmlProcessInfo_v2_t* list) { \
    return list_processes(device, which, count, list);                                       \
  }                                                                                          \
  nvmlReturn_t name##_v3(nvmlDevice_t device, unsigned* count, nvmlProcessInfo_t* list) {    \
    return list_processes(device, which, count, reinterpret_cast<Version3Entry*>(list));     \
  }

CUDASIM_LISTS(nvmlDeviceGetComputeRunningProcesses, List::kCompute)
CUDASIM_LISTS(nvmlDeviceGetGraphicsRunningProcesses, List::kGraphics)
CUDASIM_LISTS(nvmlDeviceGetMPSComputeRunningProcesses, List::kMpsClients)

// How many lists of processes this process has asked for.
extern "C" [[gnu::visibility("default")]] unsigned nvmlsim_lists_read() { return lists_read; }

#ifdef CUDASIM_WIDE_PROCESS_ENTRIES
nvmlReturn_t nvmlDeviceGetConfComputeMemSizeInfo(nvmlDevice_t /*device*/,
                                                 nvmlConfComputeMemSizeInfo_t* /*sizes*/) {
  return NVML_ERROR_NOT_SUPPORTED;
}
#else
nvmlReturn_t nvmlDeviceGetRunningProcessDetailList(nvmlDevice_t device, nvmlProcessDetailList_t* list) {
  if (list == nullptr || list->mode > static_cast<unsigned>(List::kMpsClients))
    return NVML_ERROR_INVALID_ARGUMENT;
  if (list->version != nvmlProcessDetailList_v1) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
  return list_processes(device, static_cast<List>(list->mode), &list->numProcArrayEntries, list->procArray);
}
#endif
