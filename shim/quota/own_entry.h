// Finds this process in NVML's list.
#pragma once

#include "shim/driver/process_watch.h"
#include "shim/quota/account.h"

namespace hbmshim::quota {

// Nothing unless exactly one entry has the pid, and has a figure.
std::optional<std::uint64_t> bytes_of(const std::vector<driver::ProcessWatch::Process>& processes,
                                      std::int64_t pid);

// It takes a few MiB for a moment, which are charged if there is an `account`.
std::optional<std::int64_t> find_own_pid(const driver::ProcessWatch& watch, CUdevice device,
                                         Account* account);

}  // namespace hbmshim::quota
