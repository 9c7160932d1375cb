// How a size is written for people. JSON, metrics and settings have exact numbers instead.
#pragma once

#include <cstdint>
#include <string>

namespace hbmshim {

// "0 B", "512 B", "1.5 KiB", "3.0 MiB", and so on up to "16.0 EiB": to the nearest tenth, with halves rounded
// up, in the unit that keeps the figure below 1024. The program's locale has no effect.
std::string size_text(std::uint64_t bytes);

// For a column whose heading gives the unit: to the nearest whole MiB, with halves rounded up.
std::string mib_figure(std::uint64_t bytes);

}  // namespace hbmshim
