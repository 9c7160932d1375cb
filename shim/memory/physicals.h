// The handles that the program has from cuMemCreate, and where it has mapped them.
#pragma once

#include <map>
#include <unordered_map>

#include "shim/memory/physical.h"

namespace hbmshim::memory {

// One for the process. Thread-safe. A Physical moves only while the Gate and this table's turnstile are both
// closed. So whoever looks at one holds a Gate::Ticket if it needs the memory, and else a pass.
class Physicals {
 public:
  using Handle = CUmemGenericAllocationHandle;

  // Whether it is one that only the library can have handed out. The driver's are addresses, or small
  // numbers.
  static bool is_name(Handle handle) { return handle >> kNameBits == kNameTag; }

  // Returns what the program gets. Memory that may never move keeps the driver's handle.
  Handle add(const Physical::Ref& memory, bool may_move);
  // Null if the program has no reference by that name.
  Physical::Ref find(Handle name) const;
  Physical::Ref around(CUdeviceptr address) const;
  bool has_mappings() const { return has_mappings_.load(std::memory_order_relaxed); }
  // Those that may move, mapped or not.
  std::vector<Physical::Ref> all(const Physical::Home& home, pool::Place place) const;
  // Whether one of those has at most `bytes`. It needs neither a Ticket nor a pass.
  bool has_any(const Physical::Home& home, pool::Place place, std::uint64_t bytes) const;

  // Each notes a call that has succeeded.
  void retained(const Physical::Ref& memory);
  void mapped(const Physical::Ref& memory, const driver::View& view);
  void access_set(CUdeviceptr address, std::uint64_t bytes, std::span<const CUmemAccessDesc> access);
  void pin_range(CUdeviceptr address, std::uint64_t bytes);

  // These two need no Ticket, so that a suspended program can end. Nothing for a handle that is not known.
  std::optional<CUresult> release(Handle name);
  // `call` is cuMemUnmap, which may get parts of the range.
  CUresult unmap(CUdeviceptr address, std::uint64_t bytes,
                 FunctionRef<CUresult(CUdeviceptr, std::uint64_t)> call);

  Turnstile<1>& turnstile() { return turnstile_; }

 private:
  static constexpr int kNameBits = 56;
  static constexpr Handle kNameTag = 0x48;

  using Mapping = std::pair<Physical::Ref, driver::View>;
  std::vector<Mapping> take_mappings(CUdeviceptr address, std::uint64_t bytes);
  void for_each_view(CUdeviceptr address, std::uint64_t bytes,
                     FunctionRef<void(Physical&, driver::View&)> visit) const;

  Turnstile<1> turnstile_;
  std::atomic<bool> has_mappings_ = false;

  mutable Ranked<Rank::kTable> mutex_;  // no Physical ends under it
  // A name is that of the first page, and the later pages have the numbers after it.
  Handle next_name_ = kNameTag << kNameBits;
  std::unordered_map<Handle, Physical::Ref> by_name_;
  std::map<CUdeviceptr, Physical::Ref> by_address_;
};

}  // namespace hbmshim::memory
