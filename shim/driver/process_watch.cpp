#include "shim/driver/process_watch.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <string_view>

#include "shim/driver/entry.h"

namespace hbmshim::driver {
namespace {

#define HBMSHIM_NVML_API(X)                     \
  X(nvmlDeviceGetComputeRunningProcesses_v3)    \
  X(nvmlDeviceGetConfComputeMemSizeInfo)        \
  X(nvmlDeviceGetCount_v2)                      \
  X(nvmlDeviceGetGraphicsRunningProcesses_v3)   \
  X(nvmlDeviceGetHandleByIndex_v2)              \
  X(nvmlDeviceGetHandleByUUID)                  \
  X(nvmlDeviceGetIndex)                         \
  X(nvmlDeviceGetMPSComputeRunningProcesses_v3) \
  X(nvmlDeviceGetMemoryInfo_v2)                 \
  X(nvmlDeviceGetRunningProcessDetailList)      \
  X(nvmlDeviceGetUUID)                          \
  X(nvmlInit_v2)

using ListEntry = Entry<decltype(::nvmlDeviceGetComputeRunningProcesses_v3)>;

namespace nvml {
// NOLINTNEXTLINE(bugprone-macro-parentheses): it is a name being declared
#define HBMSHIM_DECLARE_NVML(name) constinit Entry<decltype(::name)> name{#name};
HBMSHIM_NVML_API(HBMSHIM_DECLARE_NVML)
// They take the same arguments, and driver 535.98 has only these.
constinit ListEntry older_list{"nvmlDeviceGetComputeRunningProcesses_v2"};
constinit ListEntry older_mps_list{"nvmlDeviceGetMPSComputeRunningProcesses_v2"};
constinit ListEntry older_graphics_list{"nvmlDeviceGetGraphicsRunningProcesses_v2"};
}  // namespace nvml

bool load_nvml() {
  void* handle = library(Library::kNvml, Load::kLoad);
  if (handle == nullptr) return false;
  if (nvml::nvmlInit_v2.found()) return true;  // it is resolved last
  nvml::older_list.resolve(handle);
  nvml::older_mps_list.resolve(handle);
  nvml::older_graphics_list.resolve(handle);
#define HBMSHIM_RESOLVE_NVML(name) nvml::name.resolve(handle);
  HBMSHIM_NVML_API(HBMSHIM_RESOLVE_NVML)
  return true;
}

std::vector<ProcessWatch::Process> list(const ListEntry& newer, const ListEntry& older, nvmlDevice_t card) {
  const ListEntry& entry = newer.found() ? newer : older;
  const std::size_t stride = newer.found() ? version_3_stride() : sizeof(nvmlProcessInfo_t);
  std::vector<ProcessWatch::Process> processes;
  for (unsigned room = 64; room <= 4096; room *= 8) {
    std::vector<nvmlProcessInfo_t> found(2 * room);  // enough for either width
    unsigned count = room;
    const nvmlReturn_t result = entry(card, &count, found.data());
    if (result == NVML_ERROR_INSUFFICIENT_SIZE) continue;
    for (unsigned i = 0; result == NVML_SUCCESS && i < std::min(count, room); ++i) {
      nvmlProcessInfo_t process{};
      std::memcpy(&process, reinterpret_cast<const char*>(found.data()) + i * stride, sizeof process);
      const std::uint64_t bytes = process.usedGpuMemory;
      const bool known = bytes != static_cast<std::uint64_t>(NVML_VALUE_NOT_AVAILABLE);
      processes.push_back({process.pid, known ? std::optional(bytes) : std::nullopt});
    }
    break;
  }
  return processes;
}

std::optional<nvmlMemory_v2_t> memory_of(nvmlDevice_t card) {
  nvmlMemory_v2_t memory{.version = nvmlMemory_v2};
  return nvml::nvmlDeviceGetMemoryInfo_v2(card, &memory) == NVML_SUCCESS ? std::optional(memory)
                                                                         : std::nullopt;
}

}  // namespace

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

CardIdentity identify(nvmlDevice_t card) {
  CardIdentity identity;
  unsigned number = 0;
  std::array<char, NVML_DEVICE_UUID_V2_BUFFER_SIZE> text{};
  if (!load_nvml()) return identity;
  if (nvml::nvmlDeviceGetIndex(card, &number) == NVML_SUCCESS) identity.index = static_cast<int>(number);
  if (nvml::nvmlDeviceGetCount_v2(&number) == NVML_SUCCESS) identity.card_count = static_cast<int>(number);
  if (nvml::nvmlDeviceGetUUID(card, text.data(), text.size()) == NVML_SUCCESS) {
    const std::string_view uuid = text.data();
    identity.uuid = uuid.substr(uuid.find('-') + 1);
  }
  return identity;
}

// Drivers 535.43 to 535.86 write a further field into each entry. They are those with confidential computing,
// but without the function that later took that field over.
std::size_t version_3_stride() {
  const bool is_wide = load_nvml() && nvml::nvmlDeviceGetConfComputeMemSizeInfo.found() &&
                       !nvml::nvmlDeviceGetRunningProcessDetailList.found();
  return sizeof(nvmlProcessInfo_t) + (is_wide ? sizeof(std::uint64_t) : 0);
}

std::optional<ProcessWatch> ProcessWatch::open(const std::string& uuid) {
  if (!load_nvml() || nvml::nvmlInit_v2() != NVML_SUCCESS) return std::nullopt;
  for (const char* kind : {"GPU-", "MIG-"}) {
    nvmlDevice_t card = nullptr;
    if (nvml::nvmlDeviceGetHandleByUUID((kind + uuid).c_str(), &card) == NVML_SUCCESS)
      return ProcessWatch(card);
  }
  return std::nullopt;
}

std::vector<ProcessWatch> ProcessWatch::open_all() {
  std::vector<ProcessWatch> watches;
  unsigned count = 0;
  if (load_nvml() && nvml::nvmlInit_v2() == NVML_SUCCESS) nvml::nvmlDeviceGetCount_v2(&count);
  for (unsigned index = 0; index < count; ++index) {
    nvmlDevice_t card = nullptr;
    if (nvml::nvmlDeviceGetHandleByIndex_v2(index, &card) == NVML_SUCCESS)
      watches.push_back(ProcessWatch(card));
  }
  return watches;
}

std::vector<ProcessWatch::Process> ProcessWatch::compute_processes() const {
  return list(nvml::nvmlDeviceGetComputeRunningProcesses_v3, nvml::older_list, card_);
}

std::vector<ProcessWatch::Process> ProcessWatch::mps_clients() const {
  return list(nvml::nvmlDeviceGetMPSComputeRunningProcesses_v3, nvml::older_mps_list, card_);
}

std::vector<ProcessWatch::Process> ProcessWatch::graphics_processes() const {
  return list(nvml::nvmlDeviceGetGraphicsRunningProcesses_v3, nvml::older_graphics_list, card_);
}

std::vector<ProcessWatch::Process> ProcessWatch::processes() const {
  std::vector<Process> clients = mps_clients();
  return clients.empty() ? compute_processes() : clients;
}

std::optional<std::uint64_t> ProcessWatch::used_bytes() const {
  const auto memory = memory_of(card_);
  return memory ? std::optional<std::uint64_t>(memory->used) : std::nullopt;
}

std::optional<std::uint64_t> ProcessWatch::total_bytes() const {
  const auto memory = memory_of(card_);
  return memory ? std::optional<std::uint64_t>(memory->total) : std::nullopt;
}

}  // namespace hbmshim::driver
