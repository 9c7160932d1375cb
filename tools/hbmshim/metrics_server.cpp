#include "tools/hbmshim/metrics_server.h"

#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <list>
#include <vector>

namespace hbmshim::command {
namespace {

constexpr std::size_t kMostClients = 64;
constexpr std::size_t kLongestRequest = 16384;
constexpr std::chrono::seconds kClientTime{10};
constexpr int kPollMilliseconds = 1000;

struct Client {
  Descriptor socket;
  std::chrono::steady_clock::time_point deadline;
  std::string request;
  std::string unsent;  // empty until the request is whole
};

std::string http_head(const std::string& status_line, std::size_t body_bytes) {
  return "HTTP/1.1 " + status_line + "\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8" +
         "\r\nContent-Length: " + std::to_string(body_bytes) +
         "\r\nAllow: GET, HEAD\r\nConnection: close\r\n\r\n";
}

std::string http_error(const std::string& status_line) { return http_head(status_line, 0); }

std::string http_answer(std::string_view request, FunctionRef<std::string()> page) {
  const bool head_only = request.starts_with("HEAD ");
  if (!head_only && !request.starts_with("GET ")) return http_error("405 Method Not Allowed");
  request.remove_prefix(request.find(' ') + 1);
  if (request.substr(0, request.find_first_of(" ?\r\n")) != "/metrics") return http_error("404 Not Found");
  const std::string body = page();
  return http_head("200 OK", body.size()) + (head_only ? "" : body);
}

// These two return whether the client is still to be served.

bool receive_request(Client& client, FunctionRef<std::string()> page) {
  std::array<char, 4096> buffer{};
  const ssize_t count = recv(client.socket.get(), buffer.data(), buffer.size(), 0);
  if (count <= 0) return count < 0 && errno == EAGAIN;
  const std::string& request = client.request.append(buffer.data(), count);
  if (request.find("\n\r\n") != std::string::npos || request.find("\n\n") != std::string::npos) {
    client.unsent = http_answer(request, page);
  } else if (request.size() > kLongestRequest) {
    client.unsent = http_error("431 Request Header Fields Too Large");
  }
  return true;
}

bool send_answer(Client& client) {
  const ssize_t count = send(client.socket.get(), client.unsent.data(), client.unsent.size(), MSG_NOSIGNAL);
  if (count < 0) return errno == EAGAIN;
  return !client.unsent.erase(0, count).empty();
}

// The oldest client makes way, so that silent ones cannot keep a scraper out.
void accept_client(const Descriptor& listening, std::list<Client>& clients) {
  Descriptor accepted(accept4(listening.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  const bool is_full = accepted ? clients.size() == kMostClients : errno == EMFILE;
  if (is_full && !clients.empty()) clients.pop_front();
  if (accepted) clients.push_back({std::move(accepted), std::chrono::steady_clock::now() + kClientTime});
}

}  // namespace

void serve_metrics(const Descriptor& listening, FunctionRef<std::string()> page) {
  std::list<Client> clients;  // oldest first
  while (true) {
    std::vector<pollfd> sockets = {{listening.get(), POLLIN}};
    for (const Client& client : clients) {
      sockets.push_back({client.socket.get(), static_cast<short>(client.unsent.empty() ? POLLIN : POLLOUT)});
    }
    if (poll(sockets.data(), sockets.size(), kPollMilliseconds) < 0) continue;

    auto client = clients.begin();
    for (auto polled = sockets.begin() + 1; polled != sockets.end(); ++polled) {
      bool stays = std::chrono::steady_clock::now() < client->deadline;
      if (stays && polled->revents != 0) {
        stays = client->unsent.empty() ? receive_request(*client, page) : send_answer(*client);
      }
      client = stays ? std::next(client) : clients.erase(client);
    }
    if (sockets.front().revents != 0) accept_client(listening, clients);
  }
}

}  // namespace hbmshim::command
