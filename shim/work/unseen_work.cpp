#include "shim/work/unseen_work.h"

#include <dirent.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <cstdio>
#include <memory>
#include <string_view>
#include <vector>

#include "shim/driver/gate.h"

namespace hbmshim::work {
namespace {

// Network cards, gdrcopy and GPUDirect Storage. Their libraries tell nothing: PyTorch always loads libcufile.
constexpr std::array<std::string_view, 5> kDevices = {"/dev/infiniband/uverbs", "/dev/cxi", "/dev/hfi1",
                                                      "/dev/gdrdrv", "/dev/nvidia-fs"};
// The video engines and OptiX. These come with the driver, so portable programs load them only to use them.
constexpr std::array<std::string_view, 4> kLibraries = {"libnvcuvid.so", "libnvidia-encode.so",
                                                        "libnvidia-opticalflow.so", "libnvoptix.so"};

// "self" would be the main thread, which shows nothing once it has called pthread_exit.
std::optional<std::string> find_device() {
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(opendir("/proc/thread-self/fd"), closedir);
  if (folder == nullptr) return std::nullopt;
  // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread has this DIR
  while (const dirent* entry = readdir(folder.get())) {
    std::array<char, 64> target{};
    if (readlinkat(dirfd(folder.get()), entry->d_name, target.data(), target.size() - 1) < 0) continue;
    for (const std::string_view device : kDevices) {
      if (std::string_view(target.data()).starts_with(device))
        return "the process has open " + std::string(device) + "*";
    }
  }
  return "";
}

// Not by dl_iterate_phdr, whose lock a forked child could inherit.
std::optional<std::string> find_library() {
  const std::unique_ptr<FILE, int (*)(FILE*)> maps(std::fopen("/proc/thread-self/maps", "re"), std::fclose);
  if (maps == nullptr) return std::nullopt;
  std::vector<char> line(PATH_MAX + 256);
  while (std::fgets(line.data(), static_cast<int>(line.size()), maps.get()) != nullptr) {
    const std::string_view mapping = line.data();
    for (const std::string_view library : kLibraries) {
      if (mapping.substr(mapping.rfind('/') + 1).starts_with(library))
        return "the process has loaded " + std::string(library);
    }
  }
  return "";
}

}  // namespace

std::optional<std::string> find_unseen_work() {
  if (const char* how = driver::Gate::bypass()) return std::string("the program ") + how;
  const auto device = find_device();
  return device == "" ? find_library() : device;
}

}  // namespace hbmshim::work
