// What NVML tells this process of the first card, asked through dlsym as pynvml does.
#pragma once

#include <cstdint>
#include <vector>

namespace hbmshim::test {

// The used memory, by each version of the call.
std::vector<uint64_t> nvml_used();
// A process's memory, by each version of each list that has it.
std::vector<uint64_t> nvml_used_by(uint64_t pid);
// By the program and the library together.
unsigned nvml_lists_read();

}  // namespace hbmshim::test
