#include "shim/sharing/ipc_server.h"

#include <poll.h>

#include <algorithm>
#include <cerrno>
#include <exception>
#include <list>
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
// A poll does not always wake for a socket whose number has gone to another file.
constexpr int kRestMilliseconds = 2000;

struct Client {
  KeptDescriptor socket;
  Clock::time_point last_heard = Clock::now();
};

bool randomise(std::uint64_t& value) {
  const auto number = random_number();
  value = number.value_or(0);
  return number.has_value();
}

}  // namespace

IpcServer* IpcServer::start(Exporter exporter) {
  std::unique_ptr<IpcServer> server(new IpcServer(std::move(exporter)));
  bool random = randomise(server->blank_.server);
  for (std::uint64_t& part : server->blank_.secret) random = random && randomise(part);
  if (const int error = random ? server->listen_again() : ENOSYS; error != 0) {
    log::warn("cannot open a socket to share GPU memory: %s", log::error_text(error).c_str());
    return nullptr;
  }
  if (!start_background_thread("hbmshim-ipc", [self = server.get()] { self->run(); })) {
    log::warn("cannot start a thread to share GPU memory");
    return nullptr;
  }
  return server.release();
}

int IpcServer::listen_again() {
  const SocketAddress address(blank_.server);
  if (listener_.reset([] { return make_socket(); }) &&
      bind(listener_.get(), address.get(), address.length) == 0 && listen(listener_.get(), SOMAXCONN) == 0)
    return 0;
  const int error = errno;
  listener_.reset();
  return error;
}

IpcHandle IpcServer::handle_for(std::uint64_t id, CUdeviceptr address, std::uint64_t bytes) const {
  IpcHandle handle = blank_;
  handle.id = id;
  handle.address = address;
  handle.bytes = bytes;
  return handle;
}

// Nothing here waits for one client, so a stopped importer delays no other. The program may close any of the
// sockets during the poll, and use its number for one of its own.
void IpcServer::run() {
  std::list<Client> clients;
  std::vector<pollfd> watched;
  while (true) try {
      const bool listens = listener_.get() >= 0 || listen_again() == 0;
      watched.clear();
      for (const Client& client : clients) watched.push_back({client.socket.get(), POLLIN, 0});
      watched.push_back({clients.size() < kMostClients ? listener_.get() : -1, POLLIN, 0});
      const bool is_at_rest = listens && clients.empty();
      if (poll(watched.data(), watched.size(), is_at_rest ? kRestMilliseconds : kSweepMilliseconds) < 0)
        sleep_for(10ms);

      const auto now = Clock::now();
      clients.remove_if([&, next = watched.begin()](Client& client) mutable {
        if ((next++)->revents == 0) return now - client.last_heard > timeouts::kSilentIpcClient;
        const bool is_served = serve(client.socket.get());
        client.last_heard = Clock::now();
        return !is_served;
      });
      if (watched.back().revents == 0 || listener_.get() < 0) continue;
      KeptDescriptor& socket = clients.emplace_back().socket;
      if (!socket.reset(
              [&] { return accept4(listener_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC); }))
        sleep_for(10ms);  // out of descriptors: the client stays queued
      if (!peer_is_same_user(socket.get())) clients.pop_back();
    } catch (const std::bad_alloc&) {
      sleep_for(10ms);
    }
}

// False ends the connection.
bool IpcServer::serve(int client) const try {
  Roll roll;
  const Query& query = roll.query;
  const ssize_t bytes = recv(client, &roll, sizeof roll, MSG_DONTWAIT);
  if (bytes < static_cast<ssize_t>(sizeof query)) return false;
  const auto pass = enter_driver();
  if (!pass) return false;
  const auto answer = [&](const void* start, std::size_t size) {
    send(client, start, size, MSG_NOSIGNAL | MSG_DONTWAIT);
    return false;
  };
  if (query.first_chunk == Query::kWhichAreGone) {
    const auto names =
        std::span(roll.names).first(issued(query.handle) ? (bytes - sizeof query) / sizeof(ChunkName) : 0);
    return answer(names.data(),
                  (names.size() - std::ranges::remove_if(names, exporter_.has).size()) * sizeof(ChunkName));
  }
  if (query.first_chunk == Query::kWhere) {
    const Whereabouts found = issued(query.handle) ? exporter_.find(query.handle) : Whereabouts{};
    return answer(&found, sizeof found);
  }
  return send_batch(client, issued(query.handle) ? exporter_.share(query) : Batch{});
} catch (const std::exception&) {
  return false;
}

}  // namespace hbmshim::sharing
