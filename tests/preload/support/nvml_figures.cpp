#include "tests/preload/support/nvml_figures.h"

#include <dlfcn.h>

#include <array>
#include <stdexcept>
#include <string>

#include "shim/driver/nvml.h"

namespace hbmshim::test {
namespace {

template <typename Result = nvmlReturn_t, typename... Args>
Result call_nvml(const std::string& name, Args... args) {
  static void* const library = dlopen("libnvidia-ml.so.1", RTLD_LAZY);
  const auto function = reinterpret_cast<Result (*)(Args...)>(dlsym(library, name.c_str()));
  return function != nullptr ? function(args...) : static_cast<Result>(NVML_ERROR_FUNCTION_NOT_FOUND);
}

nvmlDevice_t first_nvml_card() {
  nvmlDevice_t card = nullptr;
  if (call_nvml("nvmlInit_v2") != NVML_SUCCESS ||
      call_nvml("nvmlDeviceGetHandleByIndex_v2", 0U, &card) != NVML_SUCCESS)
    throw std::runtime_error("NVML has no card");
  return card;
}

constexpr unsigned kRoomInList = 16;

template <typename Entry>
void add_figure(const Entry* entries, unsigned count, uint64_t pid, std::vector<uint64_t>& figures) {
  for (unsigned i = 0; i < count; ++i) {
    if (entries[i].pid == pid) figures.push_back(entries[i].usedGpuMemory);
  }
}

template <typename Entry>
void read_list(const std::string& name, uint64_t pid, std::vector<uint64_t>& figures) {
  std::array<Entry, kRoomInList> entries{};
  unsigned count = kRoomInList;
  if (call_nvml(name, first_nvml_card(), &count, entries.data()) == NVML_SUCCESS)
    add_figure(entries.data(), count, pid, figures);
}

}  // namespace

std::vector<uint64_t> nvml_used() {
  nvmlMemory_t first{};
  nvmlMemory_v2_t second{.version = nvmlMemory_v2};
  call_nvml("nvmlDeviceGetMemoryInfo", first_nvml_card(), &first);
  call_nvml("nvmlDeviceGetMemoryInfo_v2", first_nvml_card(), &second);
  return {first.used, second.used};
}

std::vector<uint64_t> nvml_used_by(uint64_t pid) {
  std::vector<uint64_t> figures;
  std::array<nvmlProcessDetail_v1_t, kRoomInList> details{};
  bool has_details = false;
  for (const unsigned mode : {0, 1, 2}) {
    nvmlProcessDetailList_t list{nvmlProcessDetailList_v1, mode, kRoomInList, details.data()};
    has_details =
        call_nvml("nvmlDeviceGetRunningProcessDetailList", first_nvml_card(), &list) == NVML_SUCCESS;
    if (has_details) add_figure(details.data(), list.numProcArrayEntries, pid, figures);
  }
  for (const char* kind : {"Compute", "Graphics", "MPSCompute"}) {
    const std::string name = std::string("nvmlDeviceGet") + kind + "RunningProcesses";
    read_list<nvmlProcessInfo_v1_t>(name, pid, figures);
    read_list<nvmlProcessInfo_v2_t>(name + "_v2", pid, figures);
    // The one simulated driver without that list is the one whose entries have grown.
    (has_details ? read_list<nvmlProcessInfo_t> : read_list<nvmlProcessDetail_v1_t>)(name + "_v3", pid,
                                                                                     figures);
  }
  return figures;
}

unsigned nvml_lists_read() { return call_nvml<unsigned>("nvmlsim_lists_read"); }

}  // namespace hbmshim::test
