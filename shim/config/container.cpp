#include "shim/config/container.h"

#include <sys/stat.h>

#include <array>
#include <cstdint>
#include <cstdio>

namespace hbmshim::config {

// `docker exec` enters the same namespaces, and no two containers have all three in common.
std::string this_containers_group() {
  constexpr std::uint32_t kOddFactor = 0x9e3779b1;
  std::uint32_t identity = 0;
  for (const char* path : {"/proc/self/ns/mnt", "/proc/self/ns/pid", "/proc/self/ns/uts"}) {
    if (struct stat status{}; stat(path, &status) == 0) identity = (identity + status.st_ino) * kOddFactor;
  }
  std::array<char, sizeof "-12345678"> ending{};
  (void)std::snprintf(ending.data(), ending.size(), "-%08x", identity);
  return std::string(kContainerGroup) + ending.data();
}

}  // namespace hbmshim::config
