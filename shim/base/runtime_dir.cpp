#include "shim/base/runtime_dir.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>

#include "shim/base/log.h"
#include "shim/config/printable.h"

namespace hbmshim {
namespace {

Descriptor open_folder(const std::string& path, int flags, std::string& why_not) {
  int error = mkdir(path.c_str(), S_IRWXU) == 0 || errno == EEXIST ? 0 : errno;
  Descriptor folder(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC | flags));
  if (!folder) why_not = config::in_quotes(path) + ": " + log::error_text(error != 0 ? error : errno);
  return folder;
}

bool is_private(const Descriptor& folder) {
  struct stat status {};
  return fstat(folder.get(), &status) == 0 && status.st_uid == geteuid() &&
         (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

}  // namespace

Descriptor open_runtime_dir(const std::string& chosen, std::string& why_not) {
  if (!chosen.empty()) return open_folder(chosen, 0, why_not);
  for (const char* prefix : {"/dev/shm/hbmshim-", "/tmp/hbmshim-"}) {
    const std::string path = prefix + std::to_string(geteuid());
    Descriptor folder = open_folder(path, O_NOFOLLOW, why_not);
    if (!folder) continue;
    if (is_private(folder)) return folder;
    why_not = path + " is not private to this user";
  }
  return {};
}

}  // namespace hbmshim
