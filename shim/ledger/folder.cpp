#include "shim/ledger/folder.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>
#include <climits>
#include <cstdio>

#include "shim/base/log.h"
#include "shim/base/random.h"
#include "shim/config/printable.h"
#include "shim/ledger/file_names.h"

namespace hbmshim::ledger {
namespace {

constexpr std::int64_t kReservedLogBytes = 256 * sizeof(CardEntry);

constexpr mode_t kPrivate = S_IRUSR | S_IWUSR;
constexpr mode_t kShared = DEFFILEMODE;

// A program that was started with a standard stream closed would print into the ledger.
Descriptor above_standard_streams(int fd) {
  Descriptor file(fd);
  if (!file || fd > STDERR_FILENO) return file;
  return Descriptor(fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
}

// Returns 0 or an errno.
int prepare(const LedgerFile& file, mode_t mode) {
  if (!file.lock(slot_lock(0)) || fchmod(file.descriptor(), mode) != 0) return errno;
  int error = EINTR;
  while (error == EINTR) error = posix_fallocate(file.descriptor(), 0, kLogOffset);
  if (error != 0) return error;
  // Not every file system can reserve past the end. An append then reports a full disk itself.
  fallocate(file.descriptor(), FALLOC_FL_KEEP_SIZE, kLogOffset, kReservedLogBytes);
  return file.write(0, Header{}) ? 0 : errno;
}

}  // namespace

std::vector<Folder> Folder::find(const Home& home, std::string& why_not) {
  std::vector<Folder> folders;
  for (Descriptor& folder : find_runtime_dirs(home, why_not)) folders.emplace_back(std::move(folder), home);
  return folders;
}

// Empty if there is none.
std::string Folder::objection_to(const struct stat& status) const {
  if (S_ISLNK(status.st_mode)) return "is a symbolic link";
  if (!S_ISREG(status.st_mode)) return "is not a regular file";
  if (status.st_uid == user_ || (is_shared_ && (status.st_mode & kShared) == kShared)) return {};
  return "belongs to another user, " + std::to_string(status.st_uid);
}

bool Folder::has_live(const std::string& name) const {
  std::string ignored;
  const Descriptor file = open(name, ignored);
  return file && LedgerFile(file.get()).in_use();
}

Descriptor Folder::open(const std::string& name, std::string& why_not) const {
  // Looked at first, since merely opening a device or a FIFO has effects.
  struct stat status {};
  if (fstatat(folder_.get(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0) {
    why_not = objection_to(status);
    if (!why_not.empty()) return {};
  }
  Descriptor file = above_standard_streams(
      openat(folder_.get(), name.c_str(), O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
  if (!file || fstat(file.get(), &status) != 0) {
    if (errno != ENOENT) why_not = "cannot be opened: " + log::error_text(errno);
    return {};
  }
  why_not = objection_to(status);
  return why_not.empty() ? std::move(file) : Descriptor();
}

Descriptor Folder::create(const std::string& name, std::string& why_not) const {
  const std::string draft = draft_name(random_number().value_or(getpid()));
  Descriptor file = above_standard_streams(
      openat(folder_.get(), draft.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, kPrivate));
  int error = file ? prepare(LedgerFile(file.get()), is_shared_ ? kShared : kPrivate) : errno;
  bool lost_race = false;
  if (error == 0 && linkat(folder_.get(), draft.c_str(), folder_.get(), name.c_str(), 0) != 0) {
    error = errno;
    lost_race = error == EEXIST || error == ENOENT;  // to another creator, or to a sweeper
  }
  if (file) unlinkat(folder_.get(), draft.c_str(), 0);
  if (error == 0) return file;
  if (!lost_race) why_not = "cannot be created: " + log::error_text(error);
  return {};
}

bool Folder::still_names(const std::string& name, const LedgerFile& file) const {
  struct stat named {};
  struct stat opened {};
  return fstatat(folder_.get(), name.c_str(), &named, AT_SYMLINK_NOFOLLOW) == 0 &&
         fstat(file.descriptor(), &opened) == 0 && is_same_file(named, opened);
}

// Sweepers do not exclude each other, so that a stopped one holds up nobody. With unlink, that one could wake
// up and remove the ledger's successor. So all rename the file to the same name, which only one can do, and
// the name stays taken for as long as any of them holds the sweep lock.
void Folder::retire(const std::string& name, const LedgerFile& file, std::string& why_not) const {
  struct stat status {};
  if (file.in_use() || fstat(file.descriptor(), &status) != 0) return;
  const std::string retired = retired_name(status.st_ino);
  if (file.lock_shared(kSweepLock) && !file.in_use() && still_names(name, file)) {
    int result = renameat2(folder_.get(), name.c_str(), folder_.get(), retired.c_str(), RENAME_NOREPLACE);
    // On a file system without that flag, such as NFS, sweepers have to take turns after all.
    if (result != 0 && (errno == EINVAL || errno == ENOSYS)) {
      result =
          file.is_being_swept() || !still_names(name, file) ? 0 : unlinkat(folder_.get(), name.c_str(), 0);
    }
    if (result != 0 && errno != EEXIST && errno != ENOENT) {
      why_not = "cannot be replaced: " + log::error_text(errno);
    }
  }
  file.unlock_all();
  remove_if_unlocked(retired, file);
}

void Folder::remove_if_unlocked(const std::string& name, const LedgerFile& file) const {
  if (still_names(name, file) && !file.is_being_swept() && !file.in_use()) {
    unlinkat(folder_.get(), name.c_str(), 0);
  }
}

void Folder::sweep() const {
  for (const std::string& name : names()) {
    const bool is_ledger = group_of(name).has_value();
    if (!is_ledger && !is_passing_name(name)) continue;
    std::string ignored;
    const Descriptor file = open(name, ignored);
    if (!file) continue;
    if (is_ledger) {
      retire(name, LedgerFile(file.get()), ignored);
    } else {
      remove_if_unlocked(name, LedgerFile(file.get()));
    }
  }
}

std::vector<std::string> Folder::names() const { return names_in(folder_.get(), ".", std::string(kPrefix)); }

std::string Folder::describe(const std::string& name) const {
  std::string path(PATH_MAX, '\0');
  const std::string link = "/proc/self/fd/" + std::to_string(folder_.get());
  const ssize_t length = readlink(link.c_str(), path.data(), path.size());
  path.resize(length > 0 ? length : 0);
  return "the ledger '" + config::printable(path.empty() ? name : path + "/" + name) + "'";
}

}  // namespace hbmshim::ledger
