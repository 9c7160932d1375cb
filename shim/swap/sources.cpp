#include "shim/swap/sources.h"

#include <algorithm>

#include "shim/memory/device_memory.h"
#include "shim/pool/swapping.h"

namespace hbmshim::swap {
namespace {

class PoolParcel final : public Parcel {
 public:
  using Holes = std::shared_ptr<const std::vector<heap::Range>>;

  PoolParcel(pool::Pool& pool, const pool::Extent& extent, Holes holes)
      : Parcel((pool.backing().base() + extent.offset) / heap::kPage, extent.bytes),
        swapping_(pool),
        extent_(extent),
        holes_(std::move(holes)) {}

  bool is_live(std::uint64_t page) const override {
    const std::uint64_t in_pool = extent_.pages().start + page;
    const auto after = std::ranges::upper_bound(*holes_, in_pool, {}, &heap::Range::start);
    return after == holes_->begin() || std::prev(after)->end() <= in_pool;
  }
  CUresult reach(CUdeviceptr& address) override {
    address = first_page() * heap::kPage;
    return CUDA_SUCCESS;
  }
  CUresult vacate(quota::Charge& charge) override { return swapping_.vacate(extent_.offset, charge); }
  CUresult restore(pool::Place place, quota::Charge& charge) override {
    return swapping_.restore(extent_.offset, place, charge);
  }

 private:
  pool::Swapping swapping_;
  const pool::Extent extent_;
  const Holes holes_;
};

class PhysicalParcel final : public Parcel {
 public:
  explicit PhysicalParcel(memory::Physical::Ref memory)
      : Parcel(memory->name(), memory->bytes()), memory_(std::move(memory)) {}

  CUresult reach(CUdeviceptr& address) override {
    const CUresult result = reach_.emplace().open(*memory_);
    address = reach_->address();
    return result;
  }
  CUresult vacate(quota::Charge& charge) override {
    reach_.reset();
    return memory_->vacate(charge);
  }
  CUresult restore(pool::Place place, quota::Charge& charge) override {
    return memory_->restore(place, charge);
  }

 private:
  const memory::Physical::Ref memory_;
  std::optional<memory::Physical::Reach> reach_;
};

}  // namespace

Parcel::List parcels_at(pool::Place place, memory::DeviceMemory& device,
                        const memory::Standstill& standstill) {
  Parcel::List parcels;
  for (pool::Pool* pool : standstill.pools_of(device)) {
    const pool::Swapping swapping(*pool);
    const auto holes = std::make_shared<const std::vector<heap::Range>>(swapping.holes());
    // Those of growable buffers get the card first, since memory::Overflow could not bring them there later.
    std::vector<pool::Extent> extents = swapping.at(place);
    std::ranges::stable_partition(extents, [](const pool::Extent& extent) { return extent.alias != 0; });
    for (const pool::Extent& extent : extents)
      parcels.push_back(std::make_unique<PoolParcel>(*pool, extent, holes));
  }
  for (memory::Physical::Ref& memory : device.shared().physicals.all(device.physicals(), place))
    parcels.push_back(std::make_unique<PhysicalParcel>(std::move(memory)));
  return parcels;
}

}  // namespace hbmshim::swap
