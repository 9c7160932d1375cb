#include "shim/sharing/ipc_protocol.h"

#include <cinttypes>
#include <cstddef>
#include <cstdio>
#include <cstring>

namespace hbmshim::sharing {
namespace {

constexpr ssize_t kShortReply = offsetof(Reply, uneven_bytes);

struct Message {
  explicit Message(const Reply& content) : reply(content) {}
  Message(const Message&) = delete;
  Message& operator=(const Message&) = delete;

  Reply reply;
  iovec part{&reply, sizeof reply};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(kBatchChunks * sizeof(int))> control{};
  msghdr header{
      .msg_iov = &part, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = control.size()};
};

}  // namespace

SocketAddress::SocketAddress(std::uint64_t server) {
  address.sun_family = AF_UNIX;
  const int written =
      std::snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "hbmshim-%016" PRIx64, server);
  length = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + written);
}

int make_socket() {
  return above_standard_streams(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

bool peer_is_same_user(int socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid();
}

bool send_batch(int socket, const Batch& batch) {
  Message message(batch.reply);
  cmsghdr* rights = CMSG_FIRSTHDR(&message.header);
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  rights->cmsg_len = CMSG_LEN(batch.chunks.size() * sizeof(int));
  for (std::size_t i = 0; i < batch.chunks.size(); ++i) {
    const int fd = batch.chunks[i].get();
    std::memcpy(CMSG_DATA(rights) + i * sizeof fd, &fd, sizeof fd);
  }
  message.header.msg_controllen = batch.chunks.empty() ? 0 : CMSG_SPACE(batch.chunks.size() * sizeof(int));
  if (batch.reply.uneven_bytes == 0) message.part.iov_len = kShortReply;
  return sendmsg(socket, &message.header, MSG_NOSIGNAL | MSG_DONTWAIT) >= kShortReply;
}

bool receive_batch(int socket, Batch& batch) {
  batch.chunks.clear();
  batch.chunks.reserve(kBatchChunks);
  Message message({});
  const ssize_t size = recvmsg(socket, &message.header, MSG_CMSG_CLOEXEC | MSG_DONTWAIT);
  if (size < 0) return false;
  const cmsghdr* rights = CMSG_FIRSTHDR(&message.header);
  if (rights != nullptr && rights->cmsg_level == SOL_SOCKET && rights->cmsg_type == SCM_RIGHTS) {
    for (std::size_t at = 0; CMSG_LEN(at + sizeof(int)) <= rights->cmsg_len; at += sizeof(int)) {
      int fd = -1;
      std::memcpy(&fd, CMSG_DATA(rights) + at, sizeof fd);
      batch.chunks.emplace_back(fd);
    }
  }
  batch.reply = message.reply;
  // A process near its limit of open files gets only the first descriptors; it asks again for the rest.
  return size >= kShortReply && (message.header.msg_flags & MSG_TRUNC) == 0;
}

}  // namespace hbmshim::sharing
