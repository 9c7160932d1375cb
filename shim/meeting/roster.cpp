#include "shim/meeting/roster.h"

#include <fcntl.h>

#include <cerrno>
#include <optional>

#include "shim/base/timeouts.h"

namespace hbmshim::meeting {
namespace {

struct Bytes {
  off_t start;
  off_t length;
};

// Every second byte, because the kernel merges locks that touch.
off_t byte_of(const Roster::Entry& entry) {
  return 2 * (((static_cast<off_t>(entry.mark) + 1) << kIdBits | entry.topic) << kIdBits | entry.id);
}

Bytes bytes_of(Mark mark, Topic topic) { return {byte_of({mark, topic, 0}), off_t{2} << kIdBits}; }

int set_lock(int folder, off_t byte, bool is_set) {
  struct flock lock {
    .l_type = is_set ? short{F_RDLCK} : short{F_UNLCK}, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1
  };
  return fcntl(folder, F_OFD_SETLK, &lock) == 0 ? 0 : errno;
}

std::optional<Bytes> find_lock(int folder, Bytes bytes) {
  struct flock lock {
    .l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = bytes.start, .l_len = bytes.length
  };
  if (bytes.length <= 0 || fcntl(folder, F_OFD_GETLK, &lock) != 0 || lock.l_type == F_UNLCK)
    return std::nullopt;
  return Bytes{lock.l_start, lock.l_len};
}

}  // namespace

Roster::Roster(const std::string& folder) : path_(absolute_path(folder)) {}

int Roster::attach() {
  const std::lock_guard lock(mutex_);
  struct stat opened {};
  struct stat named {};
  if (folder_.get(opened) >= 0 && stat(path_.c_str(), &named) == 0 && is_same_file(opened, named)) return 0;
  if (!folder_.reset([&] { return open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC); })) return errno;
  for (const off_t byte : locked_) {
    if (const int error = set_lock(folder_.get(), byte, true); error != 0) return error;
  }
  return 0;
}

void Roster::set(const Entry& entry, bool is_set) {
  const off_t byte = byte_of(entry);
  const std::lock_guard lock(mutex_);
  if (is_set ? locked_.insert(byte).second : locked_.erase(byte) > 0) set_lock(folder_.get(), byte, is_set);
}

bool Roster::has(const Entry& entry) const {
  const std::lock_guard lock(mutex_);
  return find_lock(folder_.get(), {byte_of(entry), 1}).value_or(Bytes{}).length == 1;
}

bool Roster::may_have(const Entry& entry) const {
  const std::lock_guard lock(mutex_);
  return find_lock(folder_.get(), {byte_of(entry), 1}).has_value();
}

bool Roster::has_any(Mark mark, Topic topic) const {
  const std::lock_guard lock(mutex_);
  return find_lock(folder_.get(), bytes_of(mark, topic)).has_value();
}

// The kernel names one lock in a range at a time, so the parts on either side of it are searched next.
Roster::List Roster::list(Mark mark, Topic topic) const {
  constexpr std::size_t kMostListed = 1024;
  constexpr std::size_t kAlwaysListed = 16;  // also by a thread that has lost its processor meanwhile
  const Clock::time_point deadline = Clock::now() + timeouts::kLongestListing;
  const Bytes all = bytes_of(mark, topic);
  const std::lock_guard lock(mutex_);
  const int folder = folder_.get();
  List found;
  for (std::vector<Bytes> unsearched = {all}; !unsearched.empty();) {
    const Bytes range = unsearched.back();
    unsearched.pop_back();
    const std::optional<Bytes> held = find_lock(folder, range);
    if (!held) continue;
    found.is_jammed = held->length != 1 || found.ids.size() == kMostListed ||
                      (found.ids.size() >= kAlwaysListed && Clock::now() > deadline);
    if (found.is_jammed) break;
    found.ids.push_back(static_cast<Id>((held->start - all.start) / 2));
    unsearched.push_back({range.start, held->start - range.start});
    unsearched.push_back({held->start + 1, range.start + range.length - held->start - 1});
  }
  return found;
}

}  // namespace hbmshim::meeting
