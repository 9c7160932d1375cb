// The exporter's side of IPC: a thread that hands chunks to processes of the same user that have a handle.
#pragma once

#include <functional>

#include "shim/sharing/ipc_protocol.h"

namespace hbmshim::sharing {

// Keeps no record of exports: the pool knows which blocks are exported. Lives as long as the process.
class IpcServer {
 public:
  // Gets only requests whose handle this server issued or could have issued.
  using Exporter = std::function<Batch(const Request&)>;

  // Null, after a warning, if the socket or the thread cannot be made.
  static IpcServer* start(Exporter exporter);

  IpcHandle handle_for(std::uint64_t id, CUdeviceptr address, std::uint64_t bytes) const;
  bool issued(const IpcHandle& handle) const {
    return handle == handle_for(handle.id, handle.address, handle.bytes);
  }

 private:
  IpcServer(Exporter exporter, const IpcHandle& blank, int listener);

  void run() const;
  bool serve(int client) const;

  Exporter exporter_;
  IpcHandle blank_;
  int listener_;
};

}  // namespace hbmshim::sharing
