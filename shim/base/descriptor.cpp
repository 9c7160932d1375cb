#include "shim/base/descriptor.h"

#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>

#include <climits>
#include <map>
#include <mutex>

#include "shim/base/inside_hook.h"
#include "shim/base/scope_exit.h"

namespace hbmshim {
namespace {

// Held across fork, so that no child is made between a descriptor's opening and its entry in the list.
constinit std::mutex mutex;
constinit std::map<int, struct stat>* descriptors = nullptr;

void close_if_unchanged(int fd, const struct stat& opened) {
  struct stat status {};
  if (fstat(fd, &status) == 0 && is_same_file(status, opened)) ::close(fd);
}

void close_in_child() {
  const Uncancellable inside;
  for (const auto& [fd, opened] : *descriptors) close_if_unchanged(fd, opened);
  descriptors->clear();
  mutex.unlock();
}

}  // namespace

int above_standard_streams(int fd) {
  if (fd < 0 || fd > STDERR_FILENO) return fd;
  const Descriptor low(fd);
  return fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
}

int open_for_this_process(FunctionRef<int()> open) {
  static const int registered = [] {
    descriptors = new std::map<int, struct stat>;
    return pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, close_in_child);
  }();
  if (registered != 0) return -1;

  const std::lock_guard lock(mutex);
  const int fd = open();
  if (fd >= 0) fstat(fd, &(*descriptors)[fd]);
  return fd;
}

void close_for_this_process(int fd) {
  const std::lock_guard lock(mutex);
  if (const auto entry = descriptors->extract(fd)) close_if_unchanged(fd, entry.mapped());
}

bool KeptDescriptor::reset(FunctionRef<int()> open) {
  const int replaced = get();
  const int fd = open_for_this_process([&] { return above_standard_streams(open()); });
  if (fd < 0) return false;
  if (replaced >= 0) close_for_this_process(replaced);
  fd_ = fd;
  return fstat(fd, &opened_) == 0;
}

void KeptDescriptor::reset() {
  if (get() >= 0) close_for_this_process(fd_);
  fd_ = -1;
}

int KeptDescriptor::get(struct stat& status) const {
  return fd_ >= 0 && fstat(fd_, &status) == 0 && is_same_file(status, opened_) ? fd_ : -1;
}

int KeptDescriptor::get() const {
  struct stat status {};
  return get(status);
}

std::string absolute_path(const std::string& path) {
  std::string here(PATH_MAX, '\0');
  if (path.starts_with('/') || getcwd(here.data(), here.size()) == nullptr) return path;
  return here.erase(here.find('\0')) + "/" + path;
}

std::vector<std::string> names_in(int from, const std::string& path, const std::string& prefix) {
  // In a folder that all can write to, somebody could make the list endless.
  constexpr int kMostEntries = 1 << 18;
  std::vector<std::string> found;
  const int folder = openat(from, path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  DIR* listing = folder >= 0 ? fdopendir(folder) : nullptr;
  if (listing == nullptr) {
    if (folder >= 0) ::close(folder);
    return found;
  }
  const ScopeExit close_listing([&] { closedir(listing); });
  for (int count = 0; count < kMostEntries; ++count) {
    const dirent* entry =
        readdir(listing);  // NOLINT(concurrency-mt-unsafe): no other thread has this listing
    if (entry == nullptr) break;
    if (std::string_view(entry->d_name).starts_with(prefix)) found.emplace_back(entry->d_name);
  }
  return found;
}

}  // namespace hbmshim
