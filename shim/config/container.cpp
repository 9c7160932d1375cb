#include "shim/config/container.h"

#include <sys/stat.h>

#include <array>
#include <cstdint>
#include <cstdio>

namespace hbmshim::config {
namespace {

// `docker exec` enters the same namespaces, and no two containers have all three in common.
std::string container_id() {
  constexpr std::uint32_t kOddFactor = 0x9e3779b1;
  std::uint32_t identity = 0;
  for (const char* path : {"/proc/self/ns/mnt", "/proc/self/ns/pid", "/proc/self/ns/uts"}) {
    if (struct stat status{}; stat(path, &status) == 0) identity = (identity + status.st_ino) * kOddFactor;
  }
  std::array<char, sizeof "12345678"> digits{};
  (void)std::snprintf(digits.data(), digits.size(), "%08x", identity);
  return digits.data();
}

}  // namespace

std::string this_containers_group() { return std::string(kContainerGroup) + "-" + container_id(); }

std::string for_this_container(std::string group) {
  if (group.ends_with(kContainerMark))
    group.replace(group.size() - kContainerMark.size(), kContainerMark.size(), "-" + container_id());
  return group;
}

}  // namespace hbmshim::config
