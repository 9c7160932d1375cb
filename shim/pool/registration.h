// Kernel modules that pin GPU memory for another device. They refuse a range that lies in two handles, and a
// program that uses them tells the driver nothing that a hook could see in time.
#pragma once

#include <string>
#include <vector>

namespace hbmshim::pool {

// The names of those that this process can reach. `root` is put in front of every path.
std::vector<std::string> registering_modules(const std::string& root = "");

}  // namespace hbmshim::pool
