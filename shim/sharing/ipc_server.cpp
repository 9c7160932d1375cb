#include "shim/sharing/ipc_server.h"

#include <poll.h>

#include <cerrno>
#include <exception>
#include <memory>

#include "shim/base/background.h"
#include "shim/base/log.h"
#include "shim/base/random.h"
#include "shim/base/timeouts.h"

namespace hbmshim::sharing {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kMostClients = 64;  // further ones wait in the listener's queue
constexpr int kSweepMilliseconds = 500;

struct Client {
  Descriptor socket;
  Clock::time_point last_heard;
};

// A negative errno for a failure.
int listen_as(std::uint64_t server) {
  const SocketAddress address(server);
  const int fd = make_socket();
  if (fd >= 0 && bind(fd, address.get(), address.length) == 0 && listen(fd, SOMAXCONN) == 0) return fd;
  const int error = errno;
  if (fd >= 0) close(fd);
  return -error;
}

bool randomise(std::uint64_t& value) {
  const auto number = random_number();
  value = number.value_or(0);
  return number.has_value();
}

}  // namespace

IpcServer* IpcServer::start(Exporter exporter) {
  IpcHandle blank;
  bool random = randomise(blank.server);
  for (std::uint64_t& part : blank.secret) random = random && randomise(part);
  const int listener = random ? open_for_this_process([&] { return listen_as(blank.server); }) : -ENOSYS;
  if (listener < 0) {
    log::warn("cannot open a socket to share GPU memory: %s", log::error_text(-listener).c_str());
    return nullptr;
  }
  std::unique_ptr<IpcServer> server(new IpcServer(std::move(exporter), blank, listener));
  if (!start_background_thread("hbmshim-ipc", [self = server.get()] { self->run(); })) {
    log::warn("cannot start a thread to share GPU memory");
    return nullptr;
  }
  return server.release();
}

IpcServer::IpcServer(Exporter exporter, const IpcHandle& blank, int listener)
    : exporter_(std::move(exporter)), blank_(blank), listener_(listener) {}

IpcHandle IpcServer::handle_for(std::uint64_t id, CUdeviceptr address, std::uint64_t bytes) const {
  IpcHandle handle = blank_;
  handle.id = id;
  handle.address = address;
  handle.bytes = bytes;
  return handle;
}

// Nothing here waits for one client, so a stopped importer delays no other.
void IpcServer::run() const {
  std::array<Client, kMostClients> clients;
  std::array<pollfd, kMostClients + 1> watched{};
  while (true) {
    Client* vacancy = nullptr;
    bool any = false;
    for (std::size_t i = 0; i < kMostClients; ++i) {
      watched[i] = {clients[i].socket.get(), POLLIN, 0};
      any = any || clients[i].socket;
      if (!clients[i].socket) vacancy = &clients[i];
    }
    watched.back() = {vacancy != nullptr ? listener_ : -1, POLLIN, 0};
    if (poll(watched.data(), watched.size(), any ? kSweepMilliseconds : -1) < 0) sleep_for(10ms);
    if ((watched.back().revents & POLLNVAL) != 0) return;  // the program has closed our descriptor

    const auto now = Clock::now();
    for (std::size_t i = 0; i < kMostClients; ++i) {
      const bool spoke = watched[i].revents != 0;
      if (spoke ? !serve(watched[i].fd) : now - clients[i].last_heard > timeouts::kSilentIpcClient)
        clients[i].socket = {};
      if (spoke) clients[i].last_heard = Clock::now();
    }
    if (vacancy != nullptr && watched.back().revents != 0) {
      Descriptor socket(accept4(listener_, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
      if (!socket) sleep_for(10ms);  // out of descriptors: the client stays queued
      if (socket && peer_is_same_user(socket.get())) *vacancy = {std::move(socket), Clock::now()};
    }
  }
}

// False ends the connection.
bool IpcServer::serve(int client) const try {
  Request request;
  if (recv(client, &request, sizeof request, MSG_DONTWAIT | MSG_TRUNC) != sizeof request) return false;
  const auto pass = enter_driver();
  return pass && send_batch(client, issued(request.handle) ? exporter_(request) : Batch{});
} catch (const std::exception&) {
  return false;
}

}  // namespace hbmshim::sharing
