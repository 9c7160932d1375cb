#include "shim/work/unseen_work.h"

#include <dirent.h>
#include <unistd.h>

#include <array>

#include <link.h>
#include <memory>
#include <string_view>

#include "shim/base/loaded_objects.h"
#include "shim/base/timeouts.h"
#include "shim/driver/deep_binding.h"
#include "shim/driver/gate.h"
#include "shim/driver/unhooked_imports.h"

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

std::string find_library() {
  std::string found;
  for_each_loaded_object(LoaderWalk(), [&](const dl_phdr_info& object) {
    const std::string_view path = object.dlpi_name;
    for (const std::string_view library : kLibraries) {
      if (path.substr(path.rfind('/') + 1).starts_with(library))
        found = "the process has loaded " + std::string(library);
    }
    return found.empty();
  });
  return found;
}

std::string find_way_past_hooks() {
  if (const char* how = driver::Gate::bypass()) return std::string("the program ") + how;
  if (driver::may_have_deep_bound_library())
    return "the program has opened a library with RTLD_DEEPBIND whose calls are not seen";
  if (const std::string name = driver::find_unhooked_import(); !name.empty())
    return "the program is linked with " + name + ", which this hbmshim does not know";
  return find_library();
}

// The loader sets this for debuggers, while it maps a library and those that it needs.
[[gnu::no_sanitize("thread")]] bool is_loading() { return _r_debug.r_state != r_debug::RT_CONSISTENT; }

}  // namespace

std::string find_unseen_calls() {
  std::string found = find_way_past_hooks();
  if (!found.empty()) driver::Submissions::note_unseen();
  return found;
}

bool check_loaded_libraries() {
  using driver::Submissions;
  static constinit std::atomic<std::uint64_t> loads_before = 0;
  static constinit std::atomic<Clock::time_point> changed_at{};
  if (Submissions::are_all_seen() || Submissions::has_unseen()) return true;
  const std::uint64_t loads = Submissions::loads();
  if (loads_before.exchange(loads) != loads) changed_at = Clock::now();
  if (Clock::now() - changed_at.load() < timeouts::kAfterLoading || is_loading()) return false;
  if (find_unseen_calls().empty()) Submissions::note_checked(loads);
  return true;
}

std::optional<std::string> find_unseen_work() {
  const std::string calls = find_unseen_calls();
  return calls.empty() ? find_device() : calls;
}

}  // namespace hbmshim::work
