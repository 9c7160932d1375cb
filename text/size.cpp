#include "text/size.h"

namespace hbmshim {

std::string size_text(std::uint64_t bytes) {
  constexpr std::uint64_t kStep = 1024;
  if (bytes < kStep) return std::to_string(bytes) + " B";

  // The unit is chosen after rounding, so that 1023.96 MiB is 1.0 GiB. No size reaches 1024 EiB.
  const char* prefix = "KMGTPE";
  for (std::uint64_t unit = kStep;; unit *= kStep, ++prefix) {
    // Only the remainder is scaled before the division, since ten times the size could overflow.
    const std::uint64_t tenths = bytes / unit * 10 + (bytes % unit * 10 + unit / 2) / unit;
    if (tenths < kStep * 10) {
      return std::to_string(tenths / 10) + "." + std::to_string(tenths % 10) + " " + *prefix + "iB";
    }
  }
}

std::string mib_figure(std::uint64_t bytes) { return std::to_string(((bytes >> 19) + 1) / 2); }

}  // namespace hbmshim
