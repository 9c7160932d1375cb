#include "shim/swap/cargo.h"

#include "shim/base/host_memory.h"
#include "shim/base/scope_exit.h"
#include "shim/driver/scopes.h"
#include "shim/memory/device_memory.h"
#include "shim/pool/replacement.h"
#include "text/size.h"

namespace hbmshim::swap {

using heap::kPage;
using memory::DeviceMemory;

struct Cargo::Packing {
  // Of the live pages. Those that leave come first.
  std::vector<std::uint64_t> numbers;
  std::vector<CUdeviceptr> addresses;
  std::vector<Digest> digests;  // empty if they could not be made
  std::size_t leaving = 0;

  std::vector<std::pair<std::size_t, HostStore::Frame>> copies;  // by index in those
  std::uint64_t spilled = 0;                                     // for host_room
  std::string obstacle;
};

void Cargo::prepare(DeviceMemory& device) {
  link_.start();
  if (device.bytes_at(pool::Place::kCard) == 0) return;
  device.shared().contexts.in_any(device.ordinal(), [&] {
    const driver::RelaxedCapture relaxed;
    holds_[device.ordinal()].digester.compile();
  });
}

CUresult Cargo::in_context(DeviceMemory& device, FunctionRef<CUresult(work::Context*)> work) {
  Hold& hold = holds_[device.ordinal()];
  std::optional<CUresult> result;
  // A cuDevicePrimaryCtxRelease keeps the context closed for a while, even if it ends nothing.
  poll_until(timeouts::kOwnThreads, [&] {
    const std::vector<work::Context*> contexts = device.shared().contexts.on(device.ordinal());
    for (work::Context* context : contexts) {
      const auto alive = context->keep_alive();
      if (!alive) continue;
      const driver::ScopedContext scope(context->handle());
      result = scope.status() == CUDA_SUCCESS ? work(context) : scope.status();
      break;
    }
    return result || contexts.empty() || hold.has_own_context;
  });
  if (result) return *result;
  // Anew each time, since cuDevicePrimaryCtxReset ends it whoever holds it.
  CUcontext primary = nullptr;
  HBMSHIM_TRY(driver::cuDevicePrimaryCtxRetain(&primary, device.ordinal()));
  let_go_of_context(device.ordinal());
  hold.has_own_context = true;
  const driver::ScopedContext scope(primary);
  return scope.status() == CUDA_SUCCESS ? work(nullptr) : scope.status();
}

void Cargo::let_go_of_context(CUdevice device) {
  if (std::exchange(holds_[device].has_own_context, false))
    driver::succeeds(driver::cuDevicePrimaryCtxRelease_v2, device);
}

void Cargo::put(std::uint64_t page, HostStore::Frame frame) {
  const HostStore::Frame before = std::exchange(pages_.try_emplace(page, kZeros).first->second, frame);
  if (before != kZeros) store_.release(before);
}

void Cargo::drop(const Parcel& parcel) {
  const auto end = pages_.lower_bound(parcel.first_page() + parcel.bytes() / kPage);
  for (auto next = pages_.lower_bound(parcel.first_page()); next != end; next = pages_.erase(next))
    put(next->first, kZeros);
}

CUresult Cargo::survey(DeviceMemory& device, work::Context* context, const Parcel::List& parcels,
                       std::size_t count, Packing& packing) {
  for (std::size_t i = 0; i < parcels.size(); ++i) {
    CUdeviceptr address = 0;
    HBMSHIM_TRY(parcels[i]->reach(address));
    drop(*parcels[i]);
    for (std::uint64_t page = 0; page < parcels[i]->bytes() / kPage; ++page) {
      if (!parcels[i]->is_live(page)) continue;
      packing.numbers.push_back(parcels[i]->first_page() + page);
      packing.addresses.push_back(address + page * kPage);
    }
    if (i < count) packing.leaving = packing.numbers.size();
  }
  if (context == nullptr) return CUDA_SUCCESS;
  link_.lock_ring(*context);
  Digester& digester = holds_[device.ordinal()].digester;
  packing.digests.resize(digester.load(*context, device.quota()) ? packing.addresses.size() : 0);
  if (!packing.digests.empty() && digester.digest(packing.addresses, packing.digests) != CUDA_SUCCESS)
    packing.digests.clear();
  return CUDA_SUCCESS;
}

bool Cargo::assign_frames(CUdevice device, Packing& packing) {
  const std::vector<Digest>& digests = packing.digests;
  store_.keep_only({digests.begin(), digests.end()}, device);
  // First all that is there, or a new page could take the frame of an unchanged one.
  std::vector<std::size_t> missing;
  for (std::size_t i = 0; i < packing.leaving; ++i) {
    const auto frame = digests.empty()        ? std::nullopt
                       : digests[i].is_zero() ? std::optional(kZeros)
                                              : store_.find(digests[i]);
    frame ? put(packing.numbers[i], *frame) : missing.push_back(i);
  }
  std::map<Digest, HostStore::Frame> planned;
  for (const std::size_t i : missing) {
    if (const auto twin = digests.empty() ? planned.end() : planned.find(digests[i]); twin != planned.end()) {
      store_.add_user(twin->second);
      put(packing.numbers[i], twin->second);
      continue;
    }
    const auto frame = store_.take();
    if (!frame) return false;
    put(packing.numbers[i], *frame);
    packing.copies.emplace_back(i, *frame);
    if (!digests.empty()) planned.emplace(digests[i], *frame);
  }
  return true;
}

CUresult Cargo::copy_out(Packing& packing, Progress progress) {
  std::vector<Link::Page> direct;
  std::vector<Link::Page> staged;
  std::vector<std::uint64_t> fresh_before = {0};  // bytes, by index in `staged`
  for (const auto& [index, frame] : packing.copies) {
    (store_.is_locked(frame) ? direct : staged).push_back({packing.addresses[index], store_.memory(frame)});
    if (!store_.is_locked(frame))
      fresh_before.push_back(fresh_before.back() + (store_.is_fresh(frame) ? kPage : 0));
  }
  // Again and again, since other processes may be taking host memory at the same time, as a job's ranks do.
  const auto goes_on = [&](std::size_t done) {
    const std::uint64_t needed = fresh_before.back() - fresh_before[done];
    if (const HostRoom room = needed > 0 ? host_room(-1, packing.spilled) : HostRoom{}; room.bytes < needed) {
      packing.obstacle = size_text(needed) + " more of host memory are needed, and the host can spare " +
                         size_text(room.bytes) + ", going by " + room.bound;
    } else if (!progress(done * kPage, packing.copies.size() * kPage)) {
      packing.obstacle = "it was called off";
    }
    return packing.obstacle.empty();
  };
  if (!goes_on(0)) return CUDA_ERROR_NOT_READY;
  HBMSHIM_TRY(link_.copy_through_ring(Link::Direction::kOut, staged, goes_on));
  return pool::finish_copies(Link::begin_direct(Link::Direction::kOut, direct));
}

std::string Cargo::pack(DeviceMemory& device, const Parcel::List& parcels, std::size_t count,
                        Progress progress, Figures& figures) {
  if (count == 0) return "";
  Packing packing{.spilled = device.shared().spill_budget.used()};
  const CUresult result = in_context(device, [&](work::Context* context) {
    HBMSHIM_TRY(survey(device, context, parcels, count, packing));
    if (assign_frames(device.ordinal(), packing)) return copy_out(packing, progress);
    packing.obstacle = "the kernel refuses more host memory, as under ulimit -v or strict overcommit";
    return CUDA_ERROR_OUT_OF_MEMORY;
  });
  let_go_of_context(device.ordinal());
  if (result != CUDA_SUCCESS)
    return packing.obstacle.empty() ? std::string("copying failed with ") + driver::error_name(result)
                                    : packing.obstacle;

  for (const auto& [index, frame] : packing.copies)
    store_.name(frame, packing.digests.empty() ? std::nullopt : std::optional(packing.digests[index]),
                device.ordinal());
  figures = {packing.copies.size() * kPage, (packing.leaving - packing.copies.size()) * kPage};
  return "";
}

CUresult Cargo::unpack(DeviceMemory& device, const Parcel::List& parcels, std::uint64_t for_card,
                       quota::Charge& charge, Progress progress, Figures& figures) {
  std::uint64_t total = 0;
  for (const auto& parcel : parcels) total += parcel->bytes();
  std::vector<Link::Page> staged;
  Figures made;
  // The card copies one parcel while the next is being mapped.
  const auto begin = [&](Parcel& parcel) {
    CUdeviceptr address = 0;
    HBMSHIM_TRY(parcel.reach(address));
    std::vector<Link::Page> direct;
    const auto end = pages_.lower_bound(parcel.first_page() + parcel.bytes() / kPage);
    for (auto next = pages_.lower_bound(parcel.first_page()); next != end; ++next) {
      const auto [number, frame] = *next;
      const std::uint64_t page = number - parcel.first_page();
      if (!parcel.is_live(page)) continue;
      (frame == kZeros || store_.is_locked(frame) ? direct : staged)
          .push_back({address + page * kPage, frame != kZeros ? store_.memory(frame) : nullptr});
      (frame == kZeros ? made.not_copied : made.copied) += kPage;
    }
    return Link::begin_direct(Link::Direction::kIn, direct);
  };

  return in_context(device, [&](work::Context* context) {
    if (context != nullptr) link_.lock_ring(*context);
    // Those that are mapped and not yet filled. Until that is cured, they must not pass for being back.
    std::size_t restored = 0;
    const auto is_vacated = [&](Parcel& parcel) {
      try {
        const CUresult result = parcel.vacate(charge);
        return result == CUDA_SUCCESS || result == CUDA_ERROR_DEINITIALIZED;
      } catch (const std::bad_alloc&) {
        return false;
      }
    };
    ScopeExit undo([&] {
      pool::finish_copies(CUDA_ERROR_UNKNOWN);
      for (const auto& parcel : std::span(parcels).first(restored))
        poll_until(timeouts::kUndoneReturn, [&] { return is_vacated(*parcel); });
    });
    CUresult mapping = CUDA_SUCCESS;
    while (restored < parcels.size()) {
      Parcel& parcel = *parcels[restored];
      const bool fits = parcel.bytes() <= for_card;
      mapping = parcel.restore(fits ? pool::Place::kCard : pool::Place::kHost, charge);
      if (mapping != CUDA_SUCCESS) break;
      ++restored;
      for_card -= fits ? parcel.bytes() : 0;
      HBMSHIM_TRY(begin(parcel));
    }
    const std::uint64_t direct_bytes = made.copied + made.not_copied - staged.size() * kPage;
    HBMSHIM_TRY(link_.copy_through_ring(Link::Direction::kIn, staged, [&](std::size_t done) {
      return progress(direct_bytes + done * kPage, total);
    }));
    HBMSHIM_TRY(pool::finish_copies(CUDA_SUCCESS));
    undo.cancel();
    for (const auto& parcel : std::span(parcels).first(restored)) drop(*parcel);
    figures.copied += made.copied;
    figures.not_copied += made.not_copied;
    // A full card may have had no room for it before.
    if (context != nullptr && mapping == CUDA_SUCCESS)
      holds_[device.ordinal()].digester.load(*context, device.quota());
    return mapping;
  });
}

bool Cargo::lock_some(DeviceMemory& device) {
  for (work::Context* context : device.shared().contexts.on(device.ordinal())) {
    const auto alive = context->keep_alive();
    if (!alive) continue;
    const driver::ScopedContext scope(context->handle());
    if (scope.status() != CUDA_SUCCESS) return false;
    store_.trim(true);
    return store_.lock_next(*context);
  }
  return false;
}

void Cargo::all_back() {
  for (auto next = pages_.begin(); next != pages_.end(); next = pages_.erase(next)) put(next->first, kZeros);
  for (std::size_t device = 0; device < holds_.size(); ++device)
    let_go_of_context(static_cast<CUdevice>(device));
}

}  // namespace hbmshim::swap
