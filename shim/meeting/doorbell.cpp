#include "shim/meeting/doorbell.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <atomic>
#include <cstdio>

#include "shim/base/descriptor.h"
#include "shim/base/random.h"

namespace hbmshim::meeting {
namespace {

struct Address {
  explicit Address(Id process) { (void)std::snprintf(&name.sun_path[1], 32, "hbmshim-bell-%07x", process); }
  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&name); }

  sockaddr_un name{.sun_family = AF_UNIX};
};

int new_socket() { return socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0); }

}  // namespace

Id random_id() {
  return random_number().value_or(Clock::now().time_since_epoch().count()) % (Id{1} << kIdBits);
}

// With the pid in the upper half, so that a forked child picks its own.
Id own_id() {
  static constinit std::atomic<std::uint64_t> picked = 0;
  const auto pid = static_cast<std::uint64_t>(getpid());
  if (std::uint64_t known = picked; known >> 32 != pid)
    picked.compare_exchange_strong(known, pid << 32 | random_id());
  return static_cast<Id>(picked);
}

void ring(Id process) {
  const Descriptor sender(new_socket());
  const Address address(process);
  if (sender) sendto(sender.get(), "", 1, MSG_NOSIGNAL, address.get(), sizeof address.name);
}

bool wait_for_ring(Clock::duration longest) {
  static KeptDescriptor& bell = *new KeptDescriptor;
  pollfd waited{bell.get(), POLLIN, 0};
  if (waited.fd < 0 && bell.reset([] { return new_socket(); })) {
    const Address address(own_id());
    if (bind(bell.get(), address.get(), sizeof address.name) != 0) bell.reset();
    if (bell.get() >= 0) return true;  // a ring may have been missed
  }
  const timespec timeout = to_timespec(longest);
  if (ppoll(&waited, 1, &timeout, nullptr) <= 0) return false;
  constexpr int kMostRings = 64;
  char ignored = 0;
  for (int rings = 0; rings < kMostRings && recv(bell.get(), &ignored, 1, MSG_DONTWAIT) >= 0;) ++rings;
  return true;
}

}  // namespace hbmshim::meeting
