// The charges of memory that the program knows by a handle. Those of addresses are in memory::AddressMap.
#pragma once

#include <map>

#include "shim/base/function_ref.h"
#include "shim/quota/charged_allocation.h"

namespace hbmshim::quota {

// A handle has one entry for its creation, and one for each cuMemRetainAllocationHandle.
class ChargedHandles {
 public:
  enum class Kind { kArray, kPhysical };  // CUarray or CUmipmappedArray; CUmemGenericAllocationHandle
  using Name = std::pair<Kind, std::uint64_t>;

  // `owner` is the work::Context, or null for memory that outlives every context.
  void add(const Name& name, ChargedAllocation::Ref charge, const void* owner);
  ChargedAllocation::Ref find(const Name& name) const;
  // Drops one entry if `call`, which frees the handle, succeeds.
  CUresult release(const Name& name, FunctionRef<CUresult()> call);
  void context_ended(const void* owner);

 private:
  struct Entry {
    ChargedAllocation::Ref charge;
    const void* owner;
  };

  mutable Ranked<Rank::kTable> mutex_;
  std::multimap<Name, Entry> entries_;
};

}  // namespace hbmshim::quota
