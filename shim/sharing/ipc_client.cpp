#include "shim/sharing/ipc_client.h"

#include <poll.h>

#include <algorithm>
#include <cerrno>

#include "shim/base/log.h"
#include "shim/base/timeouts.h"

namespace hbmshim::sharing {
namespace {

enum class Outcome { kAnswered, kNoSocket, kSilent, kEnded, kOtherUser, kHungUp };

// Each question has its own connection: mapping a batch can take longer than an exporter keeps a silent
// client.
Outcome ask_once(const Query& query, std::size_t bytes, const Wait& wait, FunctionRef<bool(int)> receive) {
  const Descriptor socket(make_socket());
  if (!socket) return Outcome::kNoSocket;

  const SocketAddress address(query.handle.server);
  int error = 0;
  const auto is_settled = [&] {
    error = connect(socket.get(), address.get(), address.length) == 0 ? 0 : errno;
    return error != EAGAIN && error != EINTR;
  };
  if (!poll_until(wait, is_settled)) return Outcome::kSilent;
  if (error != 0) return Outcome::kEnded;
  if (!peer_is_same_user(socket.get())) return Outcome::kOtherUser;
  if (send(socket.get(), &query, bytes, MSG_NOSIGNAL) < 0) return Outcome::kHungUp;

  constexpr int kPollMilliseconds = 100;
  pollfd reply{socket.get(), POLLIN, 0};
  if (!poll_until(wait, [&] { return poll(&reply, 1, kPollMilliseconds) > 0; })) return Outcome::kSilent;
  return receive(socket.get()) ? Outcome::kAnswered : Outcome::kHungUp;
}

CUresult ask(const Query& query, FunctionRef<bool(int)> receive) {
  const auto once = [&] { return ask_once(query, sizeof query, timeouts::kIpcExporter, receive); };
  Outcome outcome = once();
  // An exporter whose program has closed the socket learns of that from this question, and listens anew.
  if (outcome == Outcome::kHungUp)
    poll_until(timeouts::kIpcListener, [&] { return (outcome = once()) != Outcome::kEnded; });
  switch (outcome) {
    case Outcome::kAnswered:
      return CUDA_SUCCESS;
    case Outcome::kNoSocket:
      return CUDA_ERROR_OPERATING_SYSTEM;
    case Outcome::kSilent:
      log::warn("cannot open an IPC handle: the process that exported it does not answer");
      return CUDA_ERROR_MAP_FAILED;
    case Outcome::kEnded:
      log::warn(
          "cannot open an IPC handle: the process that exported it has ended, or is in another network "
          "namespace");
      break;
    case Outcome::kOtherUser:
      log::warn("cannot open an IPC handle: it was exported by another user");
      break;
    case Outcome::kHungUp:
      break;
  }
  return CUDA_ERROR_INVALID_VALUE;
}

}  // namespace

CUresult find_block(const IpcHandle& handle, Whereabouts& found) {
  return ask({handle, Query::kWhere}, [&](int socket) {
    Whereabouts answer;
    const ssize_t bytes = recv(socket, &answer, sizeof answer, MSG_DONTWAIT);
    if (bytes == sizeof answer) found = answer;
    return bytes > 0;
  });
}

CUresult fetch_chunks(const IpcHandle& handle, std::uint64_t first_chunk, Batch& batch) {
  HBMSHIM_TRY(ask({handle, first_chunk}, [&](int socket) { return receive_batch(socket, batch); }));
  return batch.chunks.empty() ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

std::vector<std::uint64_t> find_gone(const IpcHandle& handle, std::span<const ChunkName> chunks) {
  std::vector<std::uint64_t> gone;
  for (Roll roll{{handle, Query::kWhichAreGone}}; !chunks.empty();) {
    const std::span some = chunks.first(std::min(chunks.size(), Roll::kMostNames));
    chunks = chunks.subspan(some.size());
    std::ranges::copy(some, roll.names.begin());
    const auto receive = [&](int socket) {
      const ssize_t bytes = recv(socket, roll.names.data(), sizeof roll.names, MSG_DONTWAIT);
      for (const ChunkName& name :
           std::span(roll.names).first(std::max<ssize_t>(bytes, 0) / sizeof(ChunkName)))
        gone.push_back(name.serial);
      return true;
    };
    if (ask_once(roll.query, sizeof roll.query + some.size_bytes(), timeouts::kIpcRollCall, receive) !=
        Outcome::kAnswered)
      break;
  }
  return gone;
}

}  // namespace hbmshim::sharing
