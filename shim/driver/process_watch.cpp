#include "shim/driver/process_watch.h"

#include <dlfcn.h>

#include <algorithm>
#include <string_view>

#include "shim/driver/loader.h"

#define HBMSHIM_NVML(library, name) reinterpret_cast<decltype(&(name))>(glibc_dlsym()(library, #name))

namespace hbmshim::driver {

std::string uuid_text(const CUuuid& uuid) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text;
  for (std::size_t i = 0; i < sizeof uuid.bytes; ++i) {
    if (i == 4 || i == 6 || i == 8 || i == 10) text += '-';
    const auto byte = static_cast<unsigned char>(uuid.bytes[i]);
    text += kDigits[byte / 16];
    text += kDigits[byte % 16];
  }
  return text;
}

std::optional<ProcessWatch> ProcessWatch::open(const CUuuid& uuid) {
  void* library = dlopen("libnvidia-ml.so.1", RTLD_LAZY | RTLD_LOCAL);
  if (library == nullptr) return std::nullopt;
  const auto init = HBMSHIM_NVML(library, nvmlInit_v2);
  const auto find_card = HBMSHIM_NVML(library, nvmlDeviceGetHandleByUUID);
  ProcessWatch watch;
  watch.compute_processes_ = HBMSHIM_NVML(library, nvmlDeviceGetComputeRunningProcesses_v3);
  watch.mps_processes_ = HBMSHIM_NVML(library, nvmlDeviceGetMPSComputeRunningProcesses_v3);
  watch.memory_info_ = HBMSHIM_NVML(library, nvmlDeviceGetMemoryInfo_v2);
  if (init == nullptr || find_card == nullptr || watch.compute_processes_ == nullptr ||
      init() != NVML_SUCCESS)
    return std::nullopt;

  for (const char* kind : {"GPU-", "MIG-"}) {
    if (find_card((kind + uuid_text(uuid)).c_str(), &watch.card_) == NVML_SUCCESS) return watch;
  }
  return std::nullopt;
}

ProcessWatch::Sighting ProcessWatch::look() const {
  unsigned mps_clients = 0;
  if (mps_processes_ != nullptr &&
      mps_processes_(card_, &mps_clients, nullptr) == NVML_ERROR_INSUFFICIENT_SIZE)
    return {};

  // Our own figure is read on both sides of the card's, since other threads may be changing both.
  const auto before = only_process_bytes();
  nvmlMemory_v2_t memory{.version = nvmlMemory_v2};
  if (memory_info_ == nullptr || memory_info_(card_, &memory) != NVML_SUCCESS) memory.used = 0;
  const auto after = only_process_bytes();
  if (!before || !after) return {};
  const std::uint64_t own = std::max(*before, *after);  // all ones where NVML has no figure
  return {true, memory.used > own ? memory.used - own : 0};
}

std::optional<std::uint64_t> ProcessWatch::only_process_bytes() const {
  unsigned count = 1;
  nvmlProcessInfo_t process{};
  if (compute_processes_(card_, &count, &process) != NVML_SUCCESS || count != 1) return std::nullopt;
  return process.usedGpuMemory;
}

}  // namespace hbmshim::driver
