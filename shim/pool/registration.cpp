#include "shim/pool/registration.h"

#include <fcntl.h>

#include <algorithm>
#include <array>

#include "shim/base/descriptor.h"

namespace hbmshim::pool {
namespace {

struct Module {
  const char* name;
  const char* sign;    // a path that shows it to be loaded
  const char* folder;  // of the devices through which it is used
  const char* device;  // the start of their names
};

constexpr std::array<Module, 6> kModules = {{
    {"nvidia-peermem", "/sys/module/nvidia_peermem", "/dev/infiniband/", "uverbs"},
    {"nv_peer_mem", "/sys/module/nv_peer_mem", "/dev/infiniband/", "uverbs"},
    {"efa_nv_peermem", "/sys/module/efa_nv_peermem", "/dev/infiniband/", "uverbs"},
    {"Slingshot", "/dev", "/dev/", "cxi"},
    {"gdrcopy", "/dev", "/dev/", "gdrdrv"},
    {"GPUDirect Storage", "/dev", "/dev/", "nvidia-fs"},
}};

}  // namespace

std::vector<std::string> registering_modules(const std::string& root) {
  std::vector<std::string> found;
  for (const Module& module : kModules) {
    const std::string folder = root + module.folder;
    const auto may_open = [&](const std::string& name) {
      return faccessat(AT_FDCWD, (folder + name).c_str(), R_OK | W_OK, AT_EACCESS) == 0;
    };
    if (access((root + module.sign).c_str(), F_OK) == 0 &&
        std::ranges::any_of(names_in(AT_FDCWD, folder, module.device), may_open))
      found.emplace_back(module.name);
  }
  return found;
}

}  // namespace hbmshim::pool
