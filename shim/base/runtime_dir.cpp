#include "shim/base/runtime_dir.h"

#include <fcntl.h>
#include <sys/statvfs.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <set>

#include "shim/base/log.h"
#include "shim/base/units.h"
#include "shim/config/printable.h"

namespace hbmshim {
namespace {

constexpr std::string_view kUserMark = "%u";
constexpr const char* kUsersFolder = "/hbmshim-%u";
constexpr std::size_t kMostFolders = 16;  // of one user
constexpr int kMostNumbers = 1 << 18;

// Who must own a folder for it to be used.
enum class Owner { kAnybody, kUserAlone, kUserOrRoot };

struct Candidate {
  std::string path;
  Owner owner;
};

bool names_user(const std::string& path) { return path.find(kUserMark) != std::string::npos; }

std::string for_user(std::string path, uid_t user) {
  for (std::size_t at = path.find(kUserMark); at != std::string::npos; at = path.find(kUserMark, at))
    path.replace(at, kUserMark.size(), std::to_string(user));
  return path;
}

// The folder and the rest, around the last slash before `end`.
std::pair<std::string, std::string> split_before(const std::string& path, std::size_t end) {
  const std::size_t slash = path.rfind('/', end);
  if (slash == std::string::npos) return {".", path.substr(0, end)};
  return {path.substr(0, std::max<std::size_t>(slash, 1)), path.substr(slash + 1, end - slash - 1)};
}

// It goes by the size and not by what is free, so that all processes come to the same order.
std::array<std::string, 2> default_places() {
  constexpr std::uint64_t kRoomForLedgers = 4 * kMiB;
  struct statvfs shm {};
  const bool known = statvfs("/dev/shm", &shm) == 0;
  // A tmpfs without a limit has no blocks.
  const bool small = shm.f_blocks != 0 && shm.f_blocks * shm.f_frsize < kRoomForLedgers;
  if (known && small) return {"/tmp", "/dev/shm"};
  return {"/dev/shm", "/tmp"};
}

bool is_open_to_all(const std::string& path) {
  struct stat status {};
  return stat(path.c_str(), &status) == 0 && (status.st_mode & S_IWOTH) != 0 &&
         access(path.c_str(), W_OK) == 0;
}

// Each has the mark for the uid.
std::vector<std::string> users_folders(const std::string& runtime_dir) {
  if (!runtime_dir.empty()) return {names_user(runtime_dir) ? runtime_dir : runtime_dir + kUsersFolder};
  const auto places = default_places();
  return {places[0] + kUsersFolder, places[1] + kUsersFolder};
}

std::vector<Candidate> candidates(const Home& home) {
  const std::string& chosen = home.runtime_dir;
  // Containers share /dev/shm under --ipc=host, and their /tmp is their own.
  if (home.is_shared && chosen.empty()) return {{"/tmp", Owner::kAnybody}, {"/dev/shm", Owner::kAnybody}};
  if (names_user(chosen)) return {{for_user(chosen, home.user), Owner::kUserOrRoot}};
  if (!chosen.empty()) {
    struct stat status {};
    const bool is_folder = stat(chosen.c_str(), &status) == 0 && S_ISDIR(status.st_mode);
    if (home.is_shared || !is_folder || (status.st_uid == home.user && (status.st_mode & S_IWOTH) == 0))
      return {{chosen, Owner::kAnybody}};
  }
  std::vector<Candidate> found;
  for (const std::string& path : users_folders(chosen))
    found.push_back({for_user(path, home.user), Owner::kUserAlone});
  return found;
}

// Returns 0 or an errno, which is EEXIST if the name is somebody else's.
int open_folder(const Candidate& candidate, uid_t user, Descriptor& folder) {
  if (struct stat status{}; candidate.owner != Owner::kAnybody) {
    if (lstat(candidate.path.c_str(), &status) != 0) return errno;
    const bool is_ours =
        candidate.owner == Owner::kUserOrRoot
            ? status.st_uid == user || status.st_uid == 0
            : status.st_uid == user && S_ISDIR(status.st_mode) && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
    if (!is_ours) return EEXIST;
  }
  folder = Descriptor(open(candidate.path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  return folder ? 0 : errno;
}

int create_folder(const Candidate& candidate, uid_t user, Descriptor& folder) {
  const int error = mkdir(candidate.path.c_str(), S_IRWXU) == 0 || errno == EEXIST ? 0 : errno;
  const int opening = open_folder(candidate, user, folder);
  return opening == ENOENT && error != 0 ? error : opening;
}

std::string describe(const Candidate& candidate, int error) {
  return config::in_quotes(candidate.path) + ": " + log::error_text(error);
}

}  // namespace

std::vector<Descriptor> find_runtime_dirs(const Home& home, std::string& why_not) {
  std::vector<Descriptor> found;
  const auto add = [&](const Candidate& candidate) {
    Descriptor folder;
    const int error = open_folder(candidate, home.user, folder);
    if (error == 0) found.push_back(std::move(folder));
    if (error != 0 && error != ENOENT && error != EEXIST && !home.runtime_dir.empty())
      why_not = describe(candidate, error);
  };
  for (const Candidate& candidate : candidates(home)) {
    add(candidate);
    if (candidate.owner == Owner::kAnybody) continue;
    const auto [parent, name] = split_before(candidate.path, candidate.path.size());
    for (const std::string& numbered : names_in(AT_FDCWD, parent, name + "."))
      if (found.size() < kMostFolders)
        add({std::string(parent).append("/").append(numbered), Owner::kUserAlone});
  }
  return found;
}

bool try_runtime_dirs(const Home& home, std::string& why_not, FunctionRef<bool(Descriptor)> use) {
  std::vector<Candidate> taken;
  bool is_used = false;
  const auto is_taken = [&](const Candidate& candidate) {
    Descriptor folder;
    const int error = create_folder(candidate, home.user, folder);
    if (error != 0 && error != EEXIST && why_not.empty()) why_not = describe(candidate, error);
    is_used = error == 0 && use(std::move(folder));
    return error == EEXIST;
  };
  for (const Candidate& candidate : candidates(home)) {
    if (is_taken(candidate)) taken.push_back(candidate);
    if (is_used) return true;
  }
  for (const Candidate& candidate : taken) {
    int number = 1;
    while (number < kMostNumbers &&
           is_taken({candidate.path + "." + std::to_string(number), Owner::kUserAlone}))
      ++number;
    if (is_used) return true;
    if (number == kMostNumbers && why_not.empty()) why_not = describe(candidate, EEXIST);
  }
  return false;
}

std::string outermost_runtime_dir(const Home& home) {
  const std::string& chosen = home.runtime_dir;
  return chosen.empty() ? candidates(home).front().path : for_user(chosen, home.user);
}

LastingFolder::LastingFolder(std::string path, bool for_all)
    : path_(std::move(path)), mode_(for_all ? S_ISVTX | ACCESSPERMS : S_IRWXU) {
  if (struct stat status{}; stat(path_.c_str(), &status) == 0) mode_ = status.st_mode & ALLPERMS;
  restore();
}

int LastingFolder::restore() const {
  if (mkdir(path_.c_str(), S_IRWXU) != 0) return errno == EEXIST ? 0 : errno;
  const Descriptor made(open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  return made && fchmod(made.get(), mode_) == 0 ? 0 : errno;
}

std::vector<uid_t> users_of(const std::string& runtime_dir) {
  std::set<uid_t> users;
  if (struct stat status{}; stat(runtime_dir.c_str(), &status) == 0) users.insert(status.st_uid);
  for (const std::string& path : users_folders(runtime_dir)) {
    const auto [parent, prefix] = split_before(path, path.find(kUserMark));
    for (const std::string& name : names_in(AT_FDCWD, parent, prefix)) {
      uid_t user = 0;
      struct stat status {};
      if (std::from_chars(name.data() + prefix.size(), name.data() + name.size(), user).ec == std::errc() &&
          lstat(std::string(parent).append("/").append(name).c_str(), &status) == 0 &&
          (status.st_uid == user || status.st_uid == 0))
        users.insert(user);
    }
  }
  return {users.begin(), users.end()};
}

std::string meeting_place(const std::string& runtime_dir) {
  if (!runtime_dir.empty() && !names_user(runtime_dir)) return runtime_dir;
  const auto places = default_places();
  std::string above_users = split_before(runtime_dir, runtime_dir.find(kUserMark)).first;
  if (!runtime_dir.empty() && is_open_to_all(above_users)) return above_users;
  return is_open_to_all(places[0]) || !is_open_to_all(places[1]) ? places[0] : places[1];
}

}  // namespace hbmshim
