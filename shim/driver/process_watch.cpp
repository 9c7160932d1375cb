#include "shim/driver/process_watch.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "shim/driver/entry.h"

namespace hbmshim::driver {
namespace {

#define HBMSHIM_NVML_API(X)                     \
  X(nvmlDeviceGetComputeRunningProcesses_v3)    \
  X(nvmlDeviceGetCount_v2)                      \
  X(nvmlDeviceGetHandleByUUID)                  \
  X(nvmlDeviceGetIndex)                         \
  X(nvmlDeviceGetMPSComputeRunningProcesses_v3) \
  X(nvmlDeviceGetMemoryInfo_v2)                 \
  X(nvmlDeviceGetUUID)                          \
  X(nvmlInit_v2)

namespace nvml {
// NOLINTNEXTLINE(bugprone-macro-parentheses): it is a name being declared
#define HBMSHIM_DECLARE_NVML(name) constinit Entry<decltype(::name)> name{#name};
HBMSHIM_NVML_API(HBMSHIM_DECLARE_NVML)
}  // namespace nvml

bool load_nvml() {
  void* handle = library(Library::kNvml, Load::kLoad);
  if (handle == nullptr) return false;
  if (nvml::nvmlInit_v2.found()) return true;  // it is resolved last
#define HBMSHIM_RESOLVE_NVML(name) nvml::name.resolve(handle);
  HBMSHIM_NVML_API(HBMSHIM_RESOLVE_NVML)
  return true;
}

using ListEntry = decltype(nvml::nvmlDeviceGetComputeRunningProcesses_v3);

std::vector<ProcessWatch::Process> list(const ListEntry& entry, nvmlDevice_t card) {
  std::vector<ProcessWatch::Process> processes;
  for (unsigned room = 8; room <= 4096; room *= 8) {
    std::vector<nvmlProcessInfo_t> found(room);
    unsigned count = room;
    const nvmlReturn_t result = entry(card, &count, found.data());
    if (result == NVML_ERROR_INSUFFICIENT_SIZE) continue;
    for (unsigned i = 0; result == NVML_SUCCESS && i < std::min(count, room); ++i) {
      const std::uint64_t bytes = found[i].usedGpuMemory;
      const bool known = bytes != static_cast<std::uint64_t>(NVML_VALUE_NOT_AVAILABLE);
      processes.push_back({found[i].pid, known ? std::optional(bytes) : std::nullopt});
    }
    break;
  }
  return processes;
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

std::optional<ProcessWatch> ProcessWatch::open(const CUuuid& uuid) {
  if (!load_nvml() || nvml::nvmlInit_v2() != NVML_SUCCESS) return std::nullopt;
  for (const char* kind : {"GPU-", "MIG-"}) {
    nvmlDevice_t card = nullptr;
    if (nvml::nvmlDeviceGetHandleByUUID((kind + uuid_text(uuid)).c_str(), &card) == NVML_SUCCESS)
      return ProcessWatch(card);
  }
  return std::nullopt;
}

std::vector<ProcessWatch::Process> ProcessWatch::processes() const {
  std::vector<Process> clients = list(nvml::nvmlDeviceGetMPSComputeRunningProcesses_v3, card_);
  return clients.empty() ? list(nvml::nvmlDeviceGetComputeRunningProcesses_v3, card_) : clients;
}

std::optional<std::uint64_t> ProcessWatch::used_bytes() const {
  nvmlMemory_v2_t memory{.version = nvmlMemory_v2};
  if (nvml::nvmlDeviceGetMemoryInfo_v2(card_, &memory) != NVML_SUCCESS) return std::nullopt;
  return memory.used;
}

ProcessWatch::Sighting ProcessWatch::look() const {
  // Each question waits its turn behind a process that is making its context, so that one comes first.
  const auto before = list(nvml::nvmlDeviceGetComputeRunningProcesses_v3, card_);
  if (before.size() != 1 || !list(nvml::nvmlDeviceGetMPSComputeRunningProcesses_v3, card_).empty()) return {};
  // Our own figure is read on both sides of the card's, since other threads may be changing both.
  const std::uint64_t used = used_bytes().value_or(0);
  const auto after = list(nvml::nvmlDeviceGetComputeRunningProcesses_v3, card_);
  if (after.size() != 1) return {};
  const std::uint64_t own = std::max(before[0].bytes.value_or(used), after[0].bytes.value_or(used));
  return {true, used > own ? used - own : 0};
}

}  // namespace hbmshim::driver
