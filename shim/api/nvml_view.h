// NVML's figures as a job sees them, also in a process that never calls cuInit. They leave out what pools
// hold and do not use, and never show less than is in use.
#pragma once

#include <map>

#include "shim/base/function_ref.h"
#include "shim/driver/nvml.h"

namespace hbmshim::api {

struct CardMemory {
  std::uint64_t total = 0;
  std::uint64_t reserved = 0;
  std::uint64_t used = 0;
  std::uint64_t free = 0;
};

// `read` is the program's call. It fills `memory`, which is then changed.
nvmlReturn_t view_card(nvmlDevice_t card, CardMemory& memory, FunctionRef<nvmlReturn_t()> read);

// The same for a list of processes. `unused` gets what to take off, by NVML's pid.
using UnusedByPid = std::map<std::int64_t, std::uint64_t>;
nvmlReturn_t view_processes(nvmlDevice_t card, UnusedByPid& unused, FunctionRef<nvmlReturn_t()> read);

}  // namespace hbmshim::api
