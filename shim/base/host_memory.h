// How much host memory this process can page-lock without the kernel ending it, or anybody else, for that.
#pragma once

#include <cstdint>
#include <string>

namespace hbmshim {

struct HostRoom {
  std::uint64_t bytes = 0;
  std::string bound;  // what allows no more, for a message
};

// The least of what the machine, its NUMA node `node`, and each of the process's cgroups have left. Clean
// page cache counts as left, and swap does not. Each keeps a sixteenth of its size, up to 4 GiB, for the
// program's own use. 0 if the machine's figure cannot be read. `root` is put in front of every path.
//
// `page_locked` is what the GPU's driver holds for the process already. A driver need not charge that to the
// cgroup, and 580 does not, so what the cgroup's kernel memory cannot include is added to its use.
HostRoom host_room(int node, std::uint64_t page_locked, const std::string& root = "");

}  // namespace hbmshim
