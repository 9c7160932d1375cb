#include "shim/base/descriptor.h"

#include <pthread.h>

#include <mutex>
#include <vector>

namespace hbmshim {
namespace {

// Held across fork, so that no child is made between a descriptor's opening and its entry in the list.
constinit std::mutex mutex;
constinit std::vector<int>* descriptors = nullptr;

void close_in_child() {
  for (const int fd : *descriptors) ::close(fd);
  descriptors->clear();
  mutex.unlock();
}

}  // namespace

int open_for_this_process(FunctionRef<int()> open) {
  static const int registered = [] {
    descriptors = new std::vector<int>;
    return pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, close_in_child);
  }();
  if (registered != 0) return -1;

  const std::lock_guard lock(mutex);
  descriptors->reserve(descriptors->size() + 1);
  const int fd = open();
  if (fd >= 0) descriptors->push_back(fd);
  return fd;
}

}  // namespace hbmshim
