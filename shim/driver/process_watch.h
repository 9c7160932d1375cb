// Asks NVML who else is on a card.
#pragma once

#include <nvml.h>

#include <cstdint>
#include <optional>
#include <string>

#include "shim/driver/cuda.h"

namespace hbmshim::driver {

// 8-4-4-4-12 hexadecimal digits.
std::string uuid_text(const CUuuid& uuid);

class ProcessWatch {
 public:
  // Loads NVML, so no lock may be held. Nothing if NVML is missing or does not know the card.
  static std::optional<ProcessWatch> open(const CUuuid& uuid);

  struct Sighting {
    // Exactly one process has a context, and there is no MPS client. Processes are counted and not matched
    // by pid, which may be another namespace's. The caller must have a context itself.
    bool listed_alone = false;
    // In use on the card, but not by that process: managed pages, a display, or a process that a container
    // hides from the list.
    std::uint64_t unexplained_bytes = 0;
  };

  Sighting look() const;

 private:
  using List = decltype(&nvmlDeviceGetComputeRunningProcesses_v3);

  std::optional<std::uint64_t> only_process_bytes() const;

  nvmlDevice_t card_ = nullptr;
  List compute_processes_ = nullptr;
  List mps_processes_ = nullptr;
  decltype(&nvmlDeviceGetMemoryInfo_v2) memory_info_ = nullptr;
};

}  // namespace hbmshim::driver
