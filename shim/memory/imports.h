// The pool blocks of other processes that this one has opened with cuIpcOpenMemHandle.
#pragma once

#include "shim/memory/address_map.h"
#include "shim/sharing/imported_block.h"

namespace hbmshim::memory {

// Its range is that of all the chunks that are mapped for it.
class Import : public Region {
 public:
  using Ref = std::shared_ptr<Import>;
  static constexpr Kind kKind = kImport;

  Import(const sharing::IpcHandle& opened, work::Context& owner)
      : Region(kKind, &owner, 0, 0), handle(opened) {}

  CUresult map();

  const sharing::IpcHandle handle;
  std::uint64_t id = 0;
  sharing::ImportedBlock block;
  std::atomic<bool> sync_memops = false;
  int opens = 0;  // guarded by Imports
};

// A handle is mapped once for each device, however often it is opened.
class Imports {
 public:
  explicit Imports(AddressMap& addresses) : addresses_(addresses) {}

  // Counts one more open of the handle by `owner`. If the handle is not open on the device, `fresh` becomes
  // its import. If another context of the device has it open, that import is returned and nothing is counted.
  Import::Ref open(const sharing::IpcHandle& handle, const work::Context& owner, const Import::Ref& fresh);
  // False if it was not open.
  bool close(const Import::Ref& import);
  // Before the AddressMap hears of it.
  void context_ended(const work::Context& ended);

 private:
  using Key = std::pair<sharing::IpcHandle, CUdevice>;

  AddressMap& addresses_;
  Ranked<Rank::kImports> mutex_;
  std::map<Key, Import::Ref> by_handle_;
  std::uint64_t last_id_ = 0;
};

}  // namespace hbmshim::memory
