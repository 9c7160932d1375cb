#include "shim/driver/process_watch.h"

#include <dlfcn.h>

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
  if (init == nullptr || find_card == nullptr || init() != NVML_SUCCESS) return std::nullopt;

  for (const char* kind : {"GPU-", "MIG-"}) {
    if (find_card((kind + uuid_text(uuid)).c_str(), &watch.card_) == NVML_SUCCESS) return watch;
  }
  return std::nullopt;
}

bool ProcessWatch::is_alone() const { return count(compute_processes_) == 1 && count(mps_processes_) == 0; }

unsigned ProcessWatch::count(List list) const {
  unsigned processes = 0;
  if (list == nullptr) return 0;
  return list(card_, &processes, nullptr) == NVML_ERROR_INSUFFICIENT_SIZE ? processes : 0;
}

}  // namespace hbmshim::driver
