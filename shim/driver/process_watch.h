// Asks NVML who else is on a card.
#pragma once

#include <nvml.h>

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

  // Whether NVML lists exactly one process with a context, and no MPS client. Processes are counted and not
  // matched by pid, which may be another namespace's. The caller has a context itself, so an empty list
  // means that NVML cannot see.
  bool is_alone() const;

 private:
  using List = decltype(&nvmlDeviceGetComputeRunningProcesses_v3);

  unsigned count(List list) const;

  nvmlDevice_t card_ = nullptr;
  List compute_processes_ = nullptr;
  List mps_processes_ = nullptr;
};

}  // namespace hbmshim::driver
