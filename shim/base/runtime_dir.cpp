#include "shim/base/runtime_dir.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>

#include "shim/base/log.h"
#include "shim/config/printable.h"

namespace hbmshim {
namespace {

enum class IfMissing { kCreate, kLeave };

Descriptor open_folder(const std::string& path, int flags, IfMissing if_missing, std::string& why_not) {
  const bool create = if_missing == IfMissing::kCreate;
  const int error = !create || mkdir(path.c_str(), S_IRWXU) == 0 || errno == EEXIST ? 0 : errno;
  Descriptor folder(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC | flags));
  if (!folder && (create || errno != ENOENT)) {
    const std::string cause = log::error_text(error != 0 ? error : errno);
    why_not = config::in_quotes(path) + ": " + cause;
  }
  return folder;
}

bool is_private(const Descriptor& folder) {
  struct stat status {};
  return fstat(folder.get(), &status) == 0 && status.st_uid == geteuid() &&
         (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

Descriptor open_chosen_or_default(const std::string& chosen, IfMissing if_missing, std::string& why_not) {
  if (!chosen.empty()) return open_folder(chosen, 0, if_missing, why_not);
  for (const char* prefix : {"/dev/shm/hbmshim-", "/tmp/hbmshim-"}) {
    const std::string path = prefix + std::to_string(geteuid());
    Descriptor folder = open_folder(path, O_NOFOLLOW, if_missing, why_not);
    if (!folder) continue;
    if (is_private(folder)) return folder;
    why_not = path + " is not private to this user";
  }
  return {};
}

}  // namespace

Descriptor open_runtime_dir(const std::string& chosen, std::string& why_not) {
  return open_chosen_or_default(chosen, IfMissing::kCreate, why_not);
}

Descriptor find_runtime_dir(const std::string& chosen, std::string& why_not) {
  why_not.clear();
  return open_chosen_or_default(chosen, IfMissing::kLeave, why_not);
}

}  // namespace hbmshim
