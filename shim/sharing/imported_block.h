// Another process's pool block, mapped into this one.
#pragma once

#include <mutex>
#include <vector>

#include "shim/base/lock_order.h"
#include "shim/sharing/ipc_protocol.h"

namespace hbmshim::sharing {

// Maps whole chunks, as the driver cannot map less. It holds neither descriptors nor handles: the mappings
// alone keep the memory, also after the exporter has ended. Destroying it does not wait for the GPU.
class ImportedBlock {
 public:
  ImportedBlock() = default;
  ImportedBlock(const ImportedBlock&) = delete;
  ImportedBlock& operator=(const ImportedBlock&) = delete;
  ~ImportedBlock();

  // Call once, before all else.
  CUresult open(const IpcHandle& handle, CUdevice device);

  // Opens the block to a further device. Thread-safe.
  CUresult allow_peer(CUdevice device);

  CUdeviceptr address() const { return base_ + offset_; }
  CUdeviceptr reservation() const { return base_; }
  std::uint64_t reserved_bytes() const { return reserved_bytes_; }

 private:
  CUresult reserve(const Reply& reply, std::uint64_t bytes);
  CUresult map_next(const Descriptor& chunk, std::uint64_t bytes, CUdevice device);

  CUdeviceptr base_ = 0;
  std::uint64_t offset_ = 0;
  std::uint64_t reserved_bytes_ = 0;
  std::uint64_t mapped_bytes_ = 0;
  std::vector<std::uint64_t> mapped_sizes_;

  Ranked<Rank::kRegion> devices_mutex_;
  std::vector<CUdevice> devices_;
};

}  // namespace hbmshim::sharing
