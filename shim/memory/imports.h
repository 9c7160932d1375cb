// The pool blocks of other processes that this one has opened with cuIpcOpenMemHandle.
#pragma once

#include "shim/memory/address_map.h"
#include "shim/sharing/imported_chunks.h"

namespace hbmshim::memory {

// The chunks of one block that lies in several, or one chunk for all the blocks that lie in it.
class ImportedRange : public Region {
 public:
  using Ref = std::shared_ptr<ImportedRange>;
  static constexpr Kind kKind = kImport;

  ImportedRange(const sharing::IpcHandle& first, const sharing::Whereabouts& found, work::Context& owner)
      : Region(kKind, &owner, 0, 0), handle(first), ends{found.first, found.last} {}

  CUresult map();
  // These two take the handle of a block in the same chunk.
  bool holds(const sharing::IpcHandle& other) const;
  CUdeviceptr address_of(const sharing::IpcHandle& other) const {
    return base_ + offset_ + other.address - handle.address;
  }

  const sharing::IpcHandle handle;  // of the block that it was mapped for
  // Its first and last chunk, which alone can have more than the open blocks.
  const std::array<sharing::ChunkName, 2> ends;
  sharing::ImportedChunks chunks;

  // Only for the thread of stale_imports.h.
  std::array<bool, 2> is_settled{};  // by end
  std::uint64_t bytes_on_host = 0;

 private:
  std::uint64_t offset_ = 0;  // of the block of `handle`
};

struct Import {
  using Ref = std::shared_ptr<Import>;

  Import(const sharing::IpcHandle& opened, ImportedRange::Ref around, CUdeviceptr start, std::uint64_t number)
      : handle(opened), range(std::move(around)), address(start), id(number) {}

  const sharing::IpcHandle handle;
  const ImportedRange::Ref range;
  const CUdeviceptr address;
  const std::uint64_t id;
  std::atomic<bool> sync_memops = false;
  int opens = 1;  // guarded by Imports
};

// A handle is open once for each device, however often it is opened.
class Imports {
 public:
  explicit Imports(AddressMap& addresses) : addresses_(addresses) {}

  // Counts one more open of the handle by `owner`, and maps what it has to. CUDA_ERROR_INVALID_HANDLE if
  // another context of the device has it open.
  CUresult open(const sharing::IpcHandle& handle, work::Context& owner, CUdeviceptr& address);
  // False if it was not open.
  bool close(const Import::Ref& import);
  // Before the AddressMap hears of it.
  void context_ended(const work::Context& ended);

  Import::Ref around(CUdeviceptr address);
  // The blocks that are open in it, by address. No further one will be.
  std::vector<Import::Ref> retire(const ImportedRange& range);

 private:
  using Key = std::pair<sharing::IpcHandle, CUdevice>;
  // The exporter's server, its chunk's serial, and the importing context.
  using ChunkKey = std::tuple<std::uint64_t, std::uint64_t, const work::Context*>;

  // The lock is held for these. The first gives nothing if the handle is not open and `chunk` cannot serve
  // it.
  std::optional<CUresult> open_in_place(const Key& key, std::uint64_t chunk, const work::Context& owner,
                                        CUdeviceptr& address);
  CUdeviceptr add(const Key& key, const ImportedRange::Ref& range);
  bool has_any_in(CUdeviceptr start, std::uint64_t bytes) const;
  void stop_sharing(const ImportedRange& range);

  AddressMap& addresses_;
  Ranked<Rank::kImports> mutex_;
  std::map<Key, Import::Ref> by_handle_;
  std::map<CUdeviceptr, Import::Ref> by_address_;
  std::map<ChunkKey, ImportedRange::Ref> by_chunk_;
  std::uint64_t last_id_ = 0;
};

}  // namespace hbmshim::memory
