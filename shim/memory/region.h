// A range of device addresses outside the pools that the library must remember.
#pragma once

#include <memory>

#include "shim/quota/charged_allocation.h"
#include "shim/work/context.h"

namespace hbmshim::memory {

class Region : public std::enable_shared_from_this<Region> {
 public:
  using Ref = std::shared_ptr<Region>;

  enum Kind : unsigned {
    // The driver hands out and takes back the addresses of these three.
    kDriverBlock = 1,  // from cuMemAlloc
    kManaged = 2,
    kMapping = 4,  // the program's own cuMemMap
    // The library has reserved the addresses of these.
    kImport = 8,
    kGrowable = 16,
    kWindow = 32,
  };
  using Kinds = unsigned;

  // `owner` is null for memory that outlives every context.
  Region(Kind kind, work::Context* owner, CUdeviceptr base, std::uint64_t bytes,
         quota::ChargedAllocation::Ref charge = nullptr)
      : base_(base), bytes_(bytes), charge_(std::move(charge)), kind_(kind), owner_(owner) {}
  Region(const Region&) = delete;
  Region& operator=(const Region&) = delete;
  virtual ~Region() = default;

  Kind kind() const { return kind_; }
  work::Context* owner() const { return owner_; }
  CUdeviceptr base() const { return base_; }
  std::uint64_t bytes() const { return bytes_; }
  // Null if it has none of its own.
  virtual quota::ChargedAllocation::Ref charge() const { return charge_; }

  // Its owner has ended. Returns whether the addresses stay taken, until the program frees them.
  virtual bool outlives_owner() { return false; }

 protected:
  // They do not change once the region is in the AddressMap.
  CUdeviceptr base_;
  std::uint64_t bytes_;
  quota::ChargedAllocation::Ref charge_;

 private:
  const Kind kind_;
  work::Context* const owner_;
};

}  // namespace hbmshim::memory
