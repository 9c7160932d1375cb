#include "shim/sharing/ipc_client.h"

#include <poll.h>

#include <cerrno>

#include "shim/base/log.h"
#include "shim/base/timeouts.h"

namespace hbmshim::sharing {
namespace {

constexpr int kPollMilliseconds = 100;

CUresult give_up() {
  log::warn("cannot open an IPC handle: the process that exported it does not answer");
  return CUDA_ERROR_MAP_FAILED;
}

}  // namespace

// Each batch has its own connection: mapping one can take longer than an exporter keeps a silent client.
CUresult fetch_chunks(const IpcHandle& handle, std::uint64_t first_chunk, Batch& batch) {
  const Descriptor socket(make_socket());
  if (!socket) return CUDA_ERROR_OPERATING_SYSTEM;

  const SocketAddress address(handle.server);
  int error = 0;
  const auto is_settled = [&] {
    error = connect(socket.get(), address.get(), address.length) == 0 ? 0 : errno;
    return error != EAGAIN && error != EINTR;
  };
  if (!poll_until(timeouts::kIpcExporter, is_settled)) return give_up();
  if (error != 0) {
    log::warn(
        "cannot open an IPC handle: the process that exported it has ended, or is in another network "
        "namespace");
    return CUDA_ERROR_INVALID_VALUE;
  }
  if (!peer_is_same_user(socket.get())) {
    log::warn("cannot open an IPC handle: it was exported by another user");
    return CUDA_ERROR_INVALID_VALUE;
  }

  const Request request{handle, first_chunk};
  if (send(socket.get(), &request, sizeof request, MSG_NOSIGNAL) != sizeof request)
    return CUDA_ERROR_INVALID_VALUE;
  pollfd reply{socket.get(), POLLIN, 0};
  if (!poll_until(timeouts::kIpcExporter, [&] { return poll(&reply, 1, kPollMilliseconds) > 0; }))
    return give_up();
  return receive_batch(socket.get(), batch) && !batch.chunks.empty() ? CUDA_SUCCESS
                                                                     : CUDA_ERROR_INVALID_VALUE;
}

}  // namespace hbmshim::sharing
