// Owners of file descriptors.
#pragma once

#include <sys/stat.h>
#include <unistd.h>

#include <string>
#include <utility>
#include <vector>

#include "shim/base/function_ref.h"

namespace hbmshim {

class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int fd) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor() {
    if (fd_ >= 0) ::close(fd_);
  }

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_ = -1;
};

// Gives a new descriptor a number above 2. A program that was started with a standard stream closed would
// otherwise print into it. Negative for a failure, also if `fd` is.
int above_standard_streams(int fd);

// Makes a descriptor with `open` that is closed in every forked child, and in this process only by
// close_for_this_process. For descriptors that tell others that this process is alive: a child must not keep
// that impression up. Returns what `open` returned, which is negative for a failure.
int open_for_this_process(FunctionRef<int()> open);
void close_for_this_process(int fd);

inline bool is_same_file(const struct stat& one, const struct stat& other) {
  return one.st_ino == other.st_ino && one.st_dev == other.st_dev;
}

// Owns a descriptor from open_for_this_process. The program may close it, and its number may then be that of
// a file of the program's own. Not thread-safe.
class KeptDescriptor {
 public:
  KeptDescriptor() = default;
  KeptDescriptor(const KeptDescriptor&) = delete;
  KeptDescriptor& operator=(const KeptDescriptor&) = delete;
  ~KeptDescriptor() { reset(); }

  // Takes what `open` returns in the place of the present one. False, with errno set, if that is negative.
  bool reset(FunctionRef<int()> open);
  void reset();

  // -1 unless it is still open. `status` gets what fstat says.
  int get(struct stat& status) const;
  int get() const;

 private:
  int fd_ = -1;
  struct stat opened_ {};
};

// For a path that is used again later, when the program may have changed its working folder.
std::string absolute_path(const std::string& path);

// The entries of a folder whose names start with `prefix`. `path` is taken from the folder `from`.
std::vector<std::string> names_in(int from, const std::string& path, const std::string& prefix);

}  // namespace hbmshim
