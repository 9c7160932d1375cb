// What one cuMemCreate of the program's has made. The driver's handle behind it changes when it moves.
#pragma once

#include "shim/pool/host_supply.h"

namespace hbmshim::memory {

// Physicals says which thread may do what.
class Physical {
 public:
  using Ref = std::shared_ptr<Physical>;

  // What those of one device have in common.
  struct Home {
    CUdevice device;
    quota::DeviceQuota& quota;
    pool::HostSupply& host;
    std::array<std::atomic<std::uint64_t>, 3> bytes{};  // by pool::Place
    std::atomic<std::uint64_t> pinned = 0;              // on the card

    std::uint64_t at(pool::Place place) const { return bytes[static_cast<int>(place)]; }
  };

  // `home` is null for memory that the program wants on the host.
  Physical(Home* home, std::uint64_t bytes, const CUmemAllocationProp& properties)
      : home_(home), bytes_(bytes), properties_(properties) {}
  Physical(const Physical&) = delete;
  Physical& operator=(const Physical&) = delete;
  ~Physical();

  // Until it has succeeded once.
  Status create(pool::Place place);
  // What the destructor does, for a caller that can return a failure.
  CUresult release();

  Home* home() const { return home_; }
  std::uint64_t bytes() const { return bytes_; }
  const CUmemAllocationProp& properties() const { return properties_; }
  pool::Place place() const { return place_; }
  // The one that the program knows, and the driver's.
  CUmemGenericAllocationHandle name() const { return name_; }
  CUmemGenericAllocationHandle handle() const { return handle_; }
  quota::ChargedAllocation& charge() const { return *charge_; }

  // For good: nothing tells when another process or a device lets go of it.
  void pin();
  bool is_pinned() const { return is_pinned_; }

  // To pool::Place::kSwapped and back, without the contents. After a failure nothing has changed.
  CUresult vacate(quota::Charge& charge);
  CUresult restore(pool::Place place, quota::Charge& charge);
  // With the contents. A context of the device must be current.
  Status move_to(pool::Place place);

  // An address at which its device can read and write all of it, for as long as the object lives.
  class Reach {
   public:
    Reach() = default;
    Reach(const Reach&) = delete;
    Reach& operator=(const Reach&) = delete;
    ~Reach();

    CUresult open(const Physical& memory);
    CUresult map(CUmemGenericAllocationHandle handle, std::uint64_t bytes, CUdevice device);
    CUdeviceptr address() const { return address_; }

   private:
    CUdeviceptr address_ = 0;
    std::uint64_t reserved_ = 0;
    bool is_mapped_ = false;
  };

 private:
  friend class Physicals;

  CUresult create_handle(pool::Place place, CUmemGenericAllocationHandle& handle) const;
  void settle(pool::Place place, CUmemGenericAllocationHandle handle, quota::Charge& charge);

  Home* const home_;
  const std::uint64_t bytes_;
  const CUmemAllocationProp properties_;
  std::unique_ptr<quota::ChargedAllocation> charge_;
  std::optional<pool::Place> counted_at_;
  std::atomic<pool::Place> place_ = pool::Place::kCard;
  CUmemGenericAllocationHandle handle_ = 0;
  std::atomic<bool> is_pinned_ = false;

  // Under the lock of Physicals.
  CUmemGenericAllocationHandle name_ = 0;
  int references_ = 0;
  std::vector<driver::View> views_;
};

}  // namespace hbmshim::memory
