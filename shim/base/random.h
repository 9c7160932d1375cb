// Numbers that another process cannot guess or happen to share.
#pragma once

#include <sys/random.h>

#include <cerrno>
#include <cstdint>
#include <optional>

namespace hbmshim {

inline std::optional<std::uint64_t> random_number() {
  std::uint64_t value = 0;
  while (getrandom(&value, sizeof value, 0) < 0) {
    if (errno != EINTR) return std::nullopt;
  }
  return value;
}

}  // namespace hbmshim
