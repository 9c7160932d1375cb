#include "tools/hbmshim/listener.h"

#include <arpa/inet.h>
#include <sys/socket.h>

#include <cerrno>
#include <charconv>
#include <optional>
#include <system_error>

#include "shim/config/printable.h"
#include "tools/hbmshim/failure.h"

namespace hbmshim::command {
namespace {

union SocketAddress {
  sockaddr_in6 v6;
  sockaddr_in v4;
  sockaddr any;
};

std::optional<SocketAddress> parse_address(const std::string& host, std::string_view port_text) {
  std::uint16_t port = 0;
  const char* end = port_text.data() + port_text.size();
  const std::from_chars_result parsed = std::from_chars(port_text.data(), end, port);
  if (parsed.ec != std::errc() || parsed.ptr != end) return std::nullopt;

  SocketAddress address{};
  if (host.starts_with('[') && host.ends_with(']')) {
    address.v6 = {.sin6_family = AF_INET6, .sin6_port = htons(port)};
    if (inet_pton(AF_INET6, host.substr(1, host.size() - 2).c_str(), &address.v6.sin6_addr) == 1)
      return address;
  } else {
    address.v4 = {.sin_family = AF_INET, .sin_port = htons(port)};
    if (inet_pton(AF_INET, host.c_str(), &address.v4.sin_addr) == 1) return address;
  }
  return std::nullopt;
}

}  // namespace

Listener listen_on(const std::string& where) {
  const std::size_t colon = where.rfind(':');
  const bool has_host = colon != std::string::npos;
  const std::string host =
      has_host && !where.starts_with("localhost:") ? where.substr(0, colon) : "127.0.0.1";
  std::optional<SocketAddress> address = parse_address(host, has_host ? where.substr(colon + 1) : where);
  if (!address) {
    throw Failure(
        "--listen takes a port, or a numeric address and a port (9410, 0.0.0.0:9410, [::1]:9410), not " +
        config::in_quotes(where));
  }

  const bool is_v6 = address->any.sa_family == AF_INET6;
  socklen_t length = is_v6 ? sizeof address->v6 : sizeof address->v4;
  const int yes = 1;
  Descriptor listening(socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!listening || setsockopt(listening.get(), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes) != 0 ||
      bind(listening.get(), &address->any, length) != 0 || listen(listening.get(), SOMAXCONN) != 0 ||
      getsockname(listening.get(), &address->any, &length) != 0) {
    const std::string cause = std::generic_category().message(errno);
    throw Failure("cannot listen on " + config::in_quotes(where) + ": " + cause);
  }
  const std::uint16_t port = ntohs(is_v6 ? address->v6.sin6_port : address->v4.sin_port);
  return {std::move(listening), host + ":" + std::to_string(port)};
}

}  // namespace hbmshim::command
