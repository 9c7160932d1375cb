// The chunks that another process's pool block lies in, mapped into this one.
#pragma once

#include <mutex>
#include <vector>

#include "shim/base/lock_order.h"
#include "shim/sharing/ipc_protocol.h"

namespace hbmshim::sharing {

// Whole chunks, as the driver cannot map less. It holds neither descriptors nor handles: the mappings alone
// keep the memory, also after the exporter has ended. Destroying it does not wait for the GPU.
class ImportedChunks {
 public:
  struct Mapping {
    std::uint64_t offset;
    std::uint64_t bytes;
  };

  ImportedChunks() = default;
  ImportedChunks(const ImportedChunks&) = delete;
  ImportedChunks& operator=(const ImportedChunks&) = delete;
  ~ImportedChunks();

  // Call once, before all else. `offset` gets the block's.
  CUresult open(const IpcHandle& handle, CUdevice device, std::uint64_t& offset);

  CUdeviceptr base() const { return base_; }
  std::uint64_t bytes() const { return bytes_; }

  // The rest is thread-safe.
  CUresult allow_peer(CUdevice device);
  bool is_open_to(CUdevice device);

  // `change` may put other mappings in the place of the one at `offset`. It returns them, or nothing if it
  // has not.
  using Change = FunctionRef<std::vector<Mapping>(const Mapping&, std::span<const CUmemAccessDesc>)>;
  void replace(std::uint64_t offset, Change change);

 private:
  CUresult reserve(const Reply& reply, std::uint64_t block_bytes);
  CUresult map_next(const Descriptor& chunk, std::uint64_t bytes);
  std::uint64_t mapped_end() const {
    return mappings_.empty() ? 0 : mappings_.back().offset + mappings_.back().bytes;
  }
  bool has_access(CUdevice device) const;

  CUdeviceptr base_ = 0;
  std::uint64_t bytes_ = 0;

  Ranked<Rank::kRegion> mutex_;    // for the rest
  std::vector<Mapping> mappings_;  // by offset
  std::vector<CUmemAccessDesc> access_;
};

}  // namespace hbmshim::sharing
