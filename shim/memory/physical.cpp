#include "shim/memory/physical.h"

#include <algorithm>

#include "shim/base/host_memory.h"
#include "shim/base/log.h"
#include "shim/base/scope_exit.h"
#include "shim/pool/replacement.h"

namespace hbmshim::memory {

using pool::Place;

Physical::~Physical() {
  if (charge_ == nullptr) return;
  const quota::Freeing freeing(charge_->account());
  if (handle_ != 0) driver::clean_up(driver::cuMemRelease, handle_);
  charge_.reset();
  if (home_ == nullptr || !counted_at_) return;
  home_->bytes[static_cast<int>(place_.load())] -= bytes_;
  if (place_ == Place::kCard && is_pinned_) home_->pinned -= bytes_;
  if (place_ == Place::kHost) home_->host.note(bytes_, 0);
}

CUresult Physical::release() {
  if (handle_ != 0) HBMSHIM_TRY(driver::cuMemRelease(handle_));
  handle_ = 0;
  return CUDA_SUCCESS;
}

CUresult Physical::create_handle(Place place, CUmemGenericAllocationHandle& handle) const {
  if (place == Place::kCard) return driver::cuMemCreate(&handle, bytes_, &properties_, 0);
  CUmemAllocationProp on_host{};
  HBMSHIM_TRY(home_->host.properties(on_host));
  return driver::cuMemCreate(&handle, bytes_, &on_host, 0);
}

void Physical::settle(Place place, CUmemGenericAllocationHandle handle, quota::Charge& charge) {
  handle_ = handle;
  place_ = place;
  if (home_ == nullptr) return;
  const std::optional<Place> before = std::exchange(counted_at_, place);
  home_->bytes[static_cast<int>(place)] += bytes_;
  if (before) home_->bytes[static_cast<int>(*before)] -= bytes_;
  charge_->resize(charge, place == Place::kCard ? bytes_ : 0);
  home_->host.note(before == Place::kHost ? bytes_ : 0, place == Place::kHost ? bytes_ : 0);
}

Status Physical::create(Place place) {
  quota::Charge charge =
      home_ != nullptr ? home_->quota.claim(place == Place::kCard ? bytes_ : 0) : quota::Charge(nullptr);
  HBMSHIM_TRY(charge.status());
  if (home_ != nullptr && driver::Gate::keeps_off_card()) return CUDA_ERROR_OUT_OF_MEMORY;
  auto charged = std::make_unique<quota::ChargedAllocation>(charge, quota::Category::kFixed, 0);
  CUmemGenericAllocationHandle handle = 0;
  HBMSHIM_TRY(create_handle(place, handle));
  charge_ = std::move(charged);
  settle(place, handle, charge);
  return CUDA_SUCCESS;
}

void Physical::pin() {
  if (!is_pinned_.exchange(true) && home_ != nullptr && place_ == Place::kCard) home_->pinned += bytes_;
}

CUresult Physical::vacate(quota::Charge& charge) {
  HBMSHIM_TRY(driver::unmap_all(handle_, views_));
  pool::free_during_move(driver::cuMemRelease, handle_);
  settle(Place::kSwapped, 0, charge);
  return CUDA_SUCCESS;
}

CUresult Physical::restore(Place place, quota::Charge& charge) {
  if (place == Place::kHost && host_room(home_->host.node(), home_->host.held()).bytes < bytes_)
    return CUDA_ERROR_OUT_OF_MEMORY;
  CUmemGenericAllocationHandle handle = 0;
  HBMSHIM_TRY(create_handle(place, handle));
  const CUresult result = driver::map_all(handle, views_);
  if (result == CUDA_SUCCESS) {
    settle(place, handle, charge);
  } else {
    pool::free_during_move(driver::cuMemRelease, handle);
  }
  return result;
}

Status Physical::move_to(Place place) {
  quota::Charge charge = home_->quota.charge(place == Place::kCard ? bytes_ : 0);
  HBMSHIM_TRY(charge.status());
  CUmemGenericAllocationHandle spare = 0;
  HBMSHIM_TRY(create_handle(place, spare));
  const ScopeExit release_spare([&] { pool::free_during_move(driver::cuMemRelease, spare); });
  {
    Reach from;
    Reach to;
    HBMSHIM_TRY(from.open(*this));
    HBMSHIM_TRY(to.map(spare, bytes_, home_->device));
    HBMSHIM_TRY(pool::finish_copies(
        driver::cuMemcpyDtoDAsync_v2(to.address(), from.address(), bytes_, CU_STREAM_LEGACY)));
  }
  HBMSHIM_TRY(driver::unmap_all(handle_, views_));
  const CUresult result = driver::map_all(spare, views_);
  if (result == CUDA_SUCCESS) {
    settle(place, std::exchange(spare, handle_), charge);
  } else if (!driver::succeeds(driver::map_all, handle_, std::span<const driver::View>(views_))) {
    log::warn("the driver refuses to map the memory at %#llx again; using it will fault",
              views_.front().address);
  }
  return result;
}

CUresult Physical::Reach::open(const Physical& memory) {
  const CUdevice device = memory.home_->device;
  const auto allows_writes = [&](const CUmemAccessDesc& access) {
    return access.location.type == CU_MEM_LOCATION_TYPE_DEVICE && access.location.id == device &&
           access.flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
  };
  for (const driver::View& view : memory.views_) {
    if (view.bytes != memory.bytes_ || std::ranges::none_of(view.access, allows_writes)) continue;
    address_ = view.address;
    return CUDA_SUCCESS;
  }
  return map(memory.handle_, memory.bytes_, device);
}

CUresult Physical::Reach::map(CUmemGenericAllocationHandle handle, std::uint64_t bytes, CUdevice device) {
  HBMSHIM_TRY(driver::cuMemAddressReserve(&address_, bytes, heap::kPage, 0, 0));
  reserved_ = bytes;
  const CUmemAccessDesc access = driver::read_write_from(device);
  HBMSHIM_TRY(driver::map(address_, bytes, handle, {&access, 1}));
  is_mapped_ = true;
  return CUDA_SUCCESS;
}

Physical::Reach::~Reach() {
  if (is_mapped_) pool::free_during_move(driver::cuMemUnmap, address_, reserved_);
  if (reserved_ > 0) driver::clean_up(driver::cuMemAddressFree, address_, reserved_);
}

}  // namespace hbmshim::memory
