#include "shim/quota/own_entry.h"

#include <unistd.h>

#include <algorithm>

#include "shim/base/random.h"
#include "shim/driver/clean_up.h"
#include "shim/heap/geometry.h"
#include "shim/quota/charge.h"

namespace hbmshim::quota {

using Processes = std::vector<driver::ProcessWatch::Process>;

std::optional<std::uint64_t> bytes_of(const Processes& processes, std::int64_t pid) {
  const auto has_pid = [&](const auto& process) { return process.pid == pid; };
  if (std::count_if(processes.begin(), processes.end(), has_pid) != 1) return std::nullopt;
  return std::find_if(processes.begin(), processes.end(), has_pid)->bytes;
}

// NVML's pids may be another namespace's, where ours can be somebody else's. So the process makes itself
// known: it is the one whose figure goes up and down by a size picked at random.
std::optional<std::int64_t> find_own_pid(const driver::ProcessWatch& watch, CUdevice device,
                                         Account* account) {
  CUmemAllocationProp properties{.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                 .location = {CU_MEM_LOCATION_TYPE_DEVICE, device}};
  for (int attempt = 0; attempt < 3; ++attempt) {
    const std::uint64_t bytes = (1 + random_number().value_or(0) % 4) * heap::kPage;
    const Charge charge(account, bytes);
    const Processes before = watch.processes();
    CUmemGenericAllocationHandle marker = 0;
    if (charge.status().is_short() || driver::cuMemCreate(&marker, bytes, &properties, 0) != CUDA_SUCCESS)
      break;
    Processes marked = watch.processes();
    driver::clean_up(driver::cuMemRelease, marker);
    const Processes after = watch.processes();
    std::erase_if(marked, [&](const auto& process) {
      return !process.bytes || bytes_of(before, process.pid) != *process.bytes - bytes ||
             bytes_of(after, process.pid) != *process.bytes - bytes;
    });
    if (marked.size() == 1) return marked.front().pid;
  }
  return bytes_of(watch.processes(), getpid()) ? std::optional<std::int64_t>(getpid()) : std::nullopt;
}

}  // namespace hbmshim::quota
