// Owners of file descriptors.
#pragma once

#include <unistd.h>

#include <utility>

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

// Makes a descriptor with `open` that is never closed in this process, and is closed in every forked child.
// For descriptors that tell others that this process is alive: a child must not keep that impression up.
// Returns what `open` returned, which is negative for a failure.
int open_for_this_process(FunctionRef<int()> open);

}  // namespace hbmshim
