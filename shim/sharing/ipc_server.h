// The exporter's side of IPC: a thread that hands chunks to processes of the same user that have a handle.
#pragma once

#include <functional>

#include "shim/sharing/ipc_protocol.h"

namespace hbmshim::sharing {

// Keeps no record of exports: the pool knows which blocks are exported. Lives as long as the process.
class IpcServer {
 public:
  struct Exporter {
    // These two get only handles that this server issued or could have issued.
    std::function<Batch(const Query&)> share;
    std::function<Whereabouts(const IpcHandle&)> find;
    std::function<bool(const ChunkName&)> has;
  };

  // Null, after a warning, if the socket or the thread cannot be made.
  static IpcServer* start(Exporter exporter);

  IpcHandle handle_for(std::uint64_t id, CUdeviceptr address, std::uint64_t bytes) const;
  bool issued(const IpcHandle& handle) const { return handle.has_issuer_of(blank_); }

 private:
  explicit IpcServer(Exporter exporter) : exporter_(std::move(exporter)) {}

  // Returns 0 or an errno.
  int listen_again();
  void run();
  bool serve(int client) const;

  Exporter exporter_;
  IpcHandle blank_;
  KeptDescriptor listener_;
};

}  // namespace hbmshim::sharing
