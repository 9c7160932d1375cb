#include "tools/hbmshim/cdi_meeting_place.h"

#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <cerrno>
#include <filesystem>
#include <system_error>

#include "shim/base/runtime_dir.h"
#include "shim/config/printable.h"
#include "shim/config/text_file.h"
#include "tools/hbmshim/failure.h"
#include "tools/hbmshim/report.h"

namespace hbmshim::command {
namespace {

constexpr const char* kBootList = "/etc/tmpfiles.d/hbmshim.conf";

bool is_made_at_boot(const std::string& place) {
  const std::string list = config::read_text_file(kBootList).text;
  for (std::size_t at = list.find(place); at != std::string::npos; at = list.find(place, at + 1)) {
    if (list.find_first_of(" \t\"", at + place.size()) == at + place.size()) return true;
  }
  return false;
}

// The root of a mount comes back with the mount.
bool is_lost_at_reboot(const std::string& place) {
  struct statfs file_system {};
  struct stat own {};
  struct stat parent {};
  return statfs(place.c_str(), &file_system) == 0 && file_system.f_type == TMPFS_MAGIC &&
         stat(place.c_str(), &own) == 0 && stat((place + "/..").c_str(), &parent) == 0 &&
         own.st_dev == parent.st_dev && !is_made_at_boot(place);
}

}  // namespace

std::string find_meeting_place(const config::Settings& settings) {
  const std::string path = std::filesystem::absolute(meeting_place(settings.runtime_dir));
  return path.substr(0, path.find_last_not_of('/') + 1);
}

void prepare_meeting_place(const std::string& place) {
  const std::string shown = config::printable(place);
  int error = LastingFolder(place, true).restore();
  struct stat status {};
  if (error == 0 && stat(place.c_str(), &status) != 0) error = errno;
  if (error == 0 && !S_ISDIR(status.st_mode)) error = ENOTDIR;
  if (error != 0)
    throw Failure("cannot make the meeting place " + shown + ": " + std::generic_category().message(error));

  if ((status.st_mode & S_IRWXO) != S_IRWXO) {
    report_warning("not all users can use the meeting place " + shown +
                   ", and CUDA would not start for the others in a container; chmod 1777 mends that");
  }
  if (place == "/dev/shm" || place == "/tmp") {
    report_warning("the containers get all of this machine's " + shown +
                   ", its meeting place; runtime_dir in /etc/hbmshim.conf names a folder for that alone");
  } else if (is_lost_at_reboot(place)) {
    report_warning("no container can start once a reboot has removed " + shown + "; add the line 'd \"" +
                   shown + "\" 1777 root root' to " + kBootList);
  }
}

}  // namespace hbmshim::command
