// What an importer and an exporter of a pool block say to each other.
//
// The importer connects to the exporter's socket and sends one Query for each batch of chunks. The Reply
// carries their descriptors; none means no. Two values of `first_chunk` ask other questions, to which a
// release that does not know them says no as well.
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "shim/base/descriptor.h"
#include "shim/driver/cuda.h"

namespace hbmshim::sharing {

// The content of a CUipcMemHandle for a pool block. The same block always gives the same bytes, and no other
// block does, as registration caches expect.
struct IpcHandle {
  // "HBMSHIM" and the protocol's version. The driver's handles start with a host address, which this is not.
  static constexpr std::uint64_t kMagic = 0x31'4D'49'48'53'4D'42'48;

  std::uint64_t magic = kMagic;
  std::uint64_t server = 0;  // names the socket, which any local user can see
  std::array<std::uint64_t, 2> secret{};
  // For a small block, its chunk's serial: an importer that has the chunk need not ask. Else 0.
  std::uint64_t chunk = 0;
  std::uint64_t id = 0;
  std::uint64_t address = 0;
  std::uint64_t bytes = 0;

  bool has_issuer_of(const IpcHandle& other) const {
    return magic == other.magic && server == other.server && secret == other.secret;
  }
  auto operator<=>(const IpcHandle&) const = default;  // NOLINT(modernize-use-nullptr): its implicit 0
};
static_assert(sizeof(IpcHandle) == sizeof(CUipcMemHandle));

// A batch stays far below the usual limit of 1,024 open files.
inline constexpr std::size_t kBatchChunks = 32;

struct Query {
  // Where the block lies, without its chunks.
  static constexpr std::uint64_t kWhere = ~std::uint64_t{0};
  // ChunkNames follow. The answer is those of them that the exporter has let go of.
  static constexpr std::uint64_t kWhichAreGone = kWhere - 1;

  IpcHandle handle;
  std::uint64_t first_chunk = 0;
};

// A chunk or a piece of the exporter's.
struct ChunkName {
  std::uint64_t address = 0;  // any in it
  std::uint64_t serial = 0;   // 0: unknown
};

struct Roll {
  static constexpr std::size_t kMostNames = 256;

  Query query;
  std::array<ChunkName, kMostNames> names{};
};

// The answer to kWhere.
struct Whereabouts {
  std::uint64_t offset = 0;  // of the block in its first chunk
  ChunkName first;
  ChunkName last;

  bool is_in_one_chunk() const { return first.serial != 0 && first.serial == last.serial; }
};

struct Reply {
  std::uint64_t chunk_bytes = 0;  // of each in this batch
  std::uint64_t offset = 0;       // of the block in its first chunk
  // Of all the block's chunks together, if a split has left them of different sizes. It is sent only then, so
  // that a process with a release that does not know of it can still open other blocks.
  std::uint64_t uneven_bytes = 0;
};

struct Batch {
  Reply reply;
  std::vector<Descriptor> chunks;
};

// In the abstract namespace: it needs no writable folder, and leaves nothing behind after kill -9.
struct SocketAddress {
  explicit SocketAddress(std::uint64_t server);
  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&address); }

  sockaddr_un address{};
  socklen_t length = 0;
};

// Non-blocking, and closed on exec.
int make_socket();
bool peer_is_same_user(int socket);

// Neither blocks.
bool send_batch(int socket, const Batch& batch);
bool receive_batch(int socket, Batch& batch);

}  // namespace hbmshim::sharing
