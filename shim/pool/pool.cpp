#include "shim/pool/pool.h"

#include <algorithm>

#include "shim/base/log.h"
#include "shim/base/scope_exit.h"
#include "shim/base/timeouts.h"
#include "shim/driver/api.h"
#include "shim/driver/gate.h"
#include "shim/heap/growth.h"

namespace hbmshim::pool {

using quota::Charge;

Pool::Pool(std::unique_ptr<Backing> backing, quota::DeviceQuota& quota, const Options& options)
    : base_(backing->base()),
      address_bytes_(backing->geometry().address_bytes()),
      options_(options),
      backing_(std::move(backing)),
      quota_(quota),
      shared_heap_(geometry()) {}

CUdeviceptr Pool::map_and_allocate(std::uint64_t bytes, void* owner) {
  quota_.refresh_if_stale();
  const std::lock_guard mapping(mapping_mutex_);
  if (driver::Gate::keeps_off_card()) return 0;
  // Asked first, so that a request that cannot fit does not map the whole card to find that out.
  const std::uint64_t creatable =
      creatable_on_card(snapshot()) + (is_spill() ? options_.host->room() / geometry().chunk_bytes : 0);

  std::unique_lock lock(shared_heap_);
  std::optional<heap::Growth> growth;
  for (const bool last_try : {false, true}) {
    if (last_try) heap_.trim();
    if (const auto offset = heap_.allocate(bytes, owner, true)) return base_ + *offset;
    growth = heap::Growth::begin(heap_, bytes, creatable);
    if (growth) break;
  }
  if (!growth) return 0;
  lock.unlock();

  const std::vector<heap::Slot>& donors = growth->donors();
  const auto moved = static_cast<heap::Slot>(donors.size());
  Status status = create_chunks(growth->first_slot() + moved, growth->slot_count() - moved);
  if (moved > 0) {
    Charge charge = quota_.charge(0);
    for (heap::Slot i = 0; i < moved && status == CUDA_SUCCESS; ++i)
      status = backing_->move(donors[i], growth->first_slot() + i);
    update(charge);
  }

  lock.lock();
  growth->finish(heap_, [&](heap::Slot slot) { return backing_->has(slot); });
  if (status != CUDA_SUCCESS) return 0;
  remapped_ += donors.size() * geometry().chunk_bytes;
  const auto offset = heap_.allocate(bytes, owner, true);
  return offset ? base_ + *offset : 0;
}

std::optional<MemorySnapshot> Pool::snapshot() const {
  std::size_t free = 0;
  std::size_t total = 0;
  if (driver::cuMemGetInfo_v2(&free, &total) != CUDA_SUCCESS) return std::nullopt;
  return MemorySnapshot::of(usage(), free, quota_.allowance());
}

std::uint64_t Pool::creatable_on_card(const std::optional<MemorySnapshot>& now) const {
  if (!now) return 0;
  const Reach reach =
      options_.keeps_spill_margin ? spill_margin(options_.card_bytes, now->allowance.limit) : Reach{};
  return now->obtainable(reach) / geometry().chunk_bytes;
}

Status Pool::create_chunks(heap::Slot first, heap::Slot count) {
  const std::uint64_t on_card =
      is_spill() ? std::min<std::uint64_t>(count, creatable_on_card(snapshot())) : count;
  heap::Slot created = 0;
  {
    Charge charge = quota_.charge(on_card * geometry().chunk_bytes);
    Status status = charge.status();
    while (status == CUDA_SUCCESS && created < on_card) {
      status = backing_->create(first + created, Place::kCard);
      if (status == CUDA_SUCCESS) ++created;
    }
    update(charge);
    if (!is_spill()) return status;
  }
  return options_.host->reserve((count - created) * geometry().chunk_bytes, [&] {
    const ScopeExit settle([&] {
      Charge charge = quota_.charge(0);
      update(charge);
    });
    return options_.host->fill(*backing_, first + created, count - created);
  });
}

Status Pool::create_idle_chunks(std::uint64_t bytes) {
  Charge charge = quota_.charge(bytes);
  HBMSHIM_TRY(charge.status());
  options_.on_idle_change();
  heap::Slot slot = 0;
  for (std::uint64_t done = 0; done < bytes; done += geometry().chunk_bytes) {
    {
      const std::lock_guard lock(shared_heap_);
      slot = heap_.next_slot(slot, false);
    }
    HBMSHIM_TRY(slot < geometry().slots ? backing_->create(slot, Place::kCard) : CUDA_ERROR_OUT_OF_MEMORY);
    update(charge);
    const std::lock_guard lock(shared_heap_);
    heap_.add_chunk(slot);
  }
  options_.on_idle_change();
  return CUDA_SUCCESS;
}

// A spill pool's chunks on the card count as fixed, since nothing of them is ever idle for long.
void Pool::update(Charge& charge) {
  const quota::Category category = is_spill() ? quota::Category::kFixed : quota::Category::kChunks;
  const std::uint64_t before = std::exchange(charged_on_card_, backing_->bytes(Place::kCard));
  charge.add(category, saturating_sub(charged_on_card_, before));
  charge.remove(category, saturating_sub(before, charged_on_card_));
  const std::uint64_t on_host = backing_->bytes(Place::kHost);
  if (options_.host != nullptr) options_.host->note(std::exchange(taken_from_host_, on_host), on_host);
}

Status Pool::take_whole_chunks(std::uint64_t count, void* owner, CUdeviceptr alias,
                               std::vector<heap::Block>& taken) {
  quota_.refresh_if_stale();
  const std::lock_guard mapping(mapping_mutex_);
  if (driver::Gate::keeps_off_card()) return CUDA_ERROR_OUT_OF_MEMORY;
  taken.reserve(count);
  ScopeExit undo([&] {
    for (const heap::Block& chunk : std::exchange(taken, {})) release(chunk);
    options_.on_idle_change();
  });
  const auto take_idle = [&] {
    const std::lock_guard lock(shared_heap_);
    while (taken.size() < count) {
      const auto block = heap_.allocate_chunk(owner);
      if (!block) return;
      taken.push_back(*block);
    }
  };
  // Asked first, so that a request that cannot be met does not show in the peak, or map the whole card.
  const auto missing = [&] { return (count - taken.size()) * geometry().chunk_bytes; };
  if (const std::uint64_t fresh = saturating_sub(missing(), trimmed_idle_bytes(missing())); fresh > 0) {
    if (const auto now = snapshot(); now && fresh > now->on_card({})) return CUDA_ERROR_OUT_OF_MEMORY;
    HBMSHIM_TRY(create_idle_chunks(fresh));
  }
  take_idle();
  // Other threads' blocks may have landed in the chunks meanwhile.
  for (; missing() > 0; take_idle()) HBMSHIM_TRY(create_idle_chunks(missing()));
  HBMSHIM_TRY(backing_->add_aliases(taken, alias));
  for (const heap::Block& chunk : taken) backing_->set_pins(chunk, heap::kSecondMapping, true);
  undo.cancel();
  return CUDA_SUCCESS;
}

CUresult Pool::return_whole_chunks(std::span<const heap::Block> chunks, bool must) {
  if (chunks.empty()) return CUDA_SUCCESS;
  const std::lock_guard mapping(mapping_mutex_);
  HBMSHIM_TRY(backing_->remove_aliases(chunks, must));
  for (const heap::Block& chunk : chunks) {
    backing_->set_pins(chunk, heap::kSecondMapping, false);
    release(chunk);
  }
  options_.on_idle_change();
  return CUDA_SUCCESS;
}

void Pool::revive(const heap::Block& block) {
  const std::lock_guard lock(shared_heap_);
  heap_.revive(block);
}

std::optional<heap::Block> Pool::set_pin(CUdeviceptr address, heap::Pin pin, bool on) {
  const driver::Gate::Ticket ticket;  // a split either sees the pin, or is over before it
  std::unique_lock lock(shared_heap_);
  const auto block = heap_.set_pin(address - base_, pin, on);
  lock.unlock();
  if (block) backing_->set_pins(*block, pin, on);
  return block;
}

void Pool::release_all_of(const void* owner) {
  backing_->unpin_all_of(owner);
  const std::lock_guard lock(shared_heap_);
  heap_.release_all_of(owner);
}

std::uint64_t Pool::give_back(std::uint64_t bytes) {
  const std::lock_guard mapping(mapping_mutex_);
  return give_back_locked(bytes);
}

void Pool::give_back_unless_busy() {
  if (const MappingLock mapping(mapping_mutex_, std::try_to_lock); mapping) give_back_locked(kEverything);
}

std::uint64_t Pool::give_back_locked(std::uint64_t bytes) {
  const std::uint64_t given = give_back_chunks(bytes);
  return given < bytes ? given + give_back_pieces(backing_->pieces(0, kEverything), bytes - given) : given;
}

bool Pool::sweep_pieces() {
  // Few enough that an allocation which has to map waits some milliseconds at most.
  constexpr std::size_t kPiecesAtOnce = 128;
  const std::lock_guard mapping(mapping_mutex_);
  std::vector<Extent> pieces = backing_->pieces(next_swept_, kPiecesAtOnce);
  next_swept_ = pieces.size() == kPiecesAtOnce ? pieces.back().end() : 0;
  return give_back_pieces(std::move(pieces), kEverything) > 0;
}

std::uint64_t Pool::give_back_pieces(std::vector<Extent> pieces, std::uint64_t bytes) {
  if (pieces.empty()) return 0;
  std::unique_lock lock(shared_heap_);
  heap_.trim();
  std::erase_if(pieces, [&](const Extent& piece) { return !heap_.is_free(piece.pages()); });
  std::uint64_t given = 0;
  for (const Extent& piece : pieces) {
    if (given >= bytes) break;
    if (!heap_.is_free(piece.pages())) continue;  // a block has landed in it while the heap was unlocked
    heap_.take_free_pages(piece.pages());
    lock.unlock();
    bool is_gone = false;
    {
      Charge charge = quota_.charge(0);
      is_gone = backing_->replace(piece, {}, piece.place) == CUDA_SUCCESS;
      update(charge);
    }
    lock.lock();
    if (!is_gone) heap_.add_pages(piece.pages());
    given += is_gone ? piece.bytes : 0;
  }
  given_back_ += given;
  return given;
}

// A few at a time. Other processes add what is idle here to the card's free memory, and find the chunks that
// are on their way in neither.
std::uint64_t Pool::give_back_chunks(std::uint64_t bytes) {
  constexpr std::uint64_t kChunksAtOnce = 4;
  const std::uint64_t chunk = geometry().chunk_bytes;
  std::uint64_t left = std::min(divide_up(bytes, chunk), trimmed_idle_bytes(bytes) / chunk);
  if (left == 0) return 0;

  std::uint64_t given = 0;
  std::vector<heap::Slot> failed;
  Charge charge = quota_.charge(0);
  for (std::unique_lock lock(shared_heap_, std::defer_lock); left > 0;) {
    lock.lock();
    const std::vector<heap::Slot> slots = heap_.take_idle_chunks(std::min(left, kChunksAtOnce));
    lock.unlock();
    left = slots.empty() ? 0 : left - slots.size();
    options_.on_idle_change();
    for (const heap::Slot slot : slots) {
      if (backing_->destroy(slot) == CUDA_SUCCESS) given += chunk;
      if (backing_->has(slot)) failed.push_back(slot);
    }
  }
  update(charge);
  const std::lock_guard lock(shared_heap_);
  for (const heap::Slot slot : failed) heap_.add_chunk(slot);
  given_back_ += given;
  return given;
}

std::uint64_t Pool::trim(std::uint64_t keep) {
  const std::lock_guard mapping(mapping_mutex_);
  most_idle_ = keep;
  return give_back_locked(saturating_sub(trimmed_idle_bytes(), keep));
}

std::uint64_t Pool::trimmed_idle_bytes(std::uint64_t wanted) {
  const std::lock_guard lock(shared_heap_);
  if (heap_.usage().idle < wanted) heap_.trim();
  return heap_.usage().idle;
}

bool Pool::resize(FunctionRef<Resize(const MemorySnapshot&)> decide) {
  const std::lock_guard mapping(mapping_mutex_);
  const auto now = snapshot();
  if (!now) return false;
  const Resize change = decide(*now);
  if (change.hold_off) hold_off();
  if (change.give_back > 0) give_back_locked(change.give_back);

  const std::uint64_t chunk = geometry().chunk_bytes;
  const std::uint64_t count =
      std::min(creatable_on_card(now), std::min(change.map, saturating_sub(most_idle_, now->idle)) / chunk);
  if (count == 0 || Clock::now() < hold_until_.load()) return false;
  const Status status = create_idle_chunks(count * chunk);
  if (status != CUDA_SUCCESS && !status.is_over_limit()) {
    log::debug("the pool keeps what it has: mapping more failed with %s", driver::error_name(status.code));
    hold_off();
  }
  return status == CUDA_SUCCESS;
}

void Pool::hold_off() { hold_until_ = Clock::now() + timeouts::kHoldOff; }

CUresult Pool::allow_peer(CUdevice device) {
  const std::lock_guard mapping(mapping_mutex_);
  return backing_->allow_peer(device);
}

heap::Usage Pool::usage() const {
  heap::Usage loans;
  options_.count_loans(loans);
  const std::lock_guard lock(shared_heap_);
  heap::Usage usage = heap_.usage();
  usage.live += loans.live;
  usage.cached = loans.cached;
  usage.allocations += loans.allocations;
  usage.peak_live = peak_live_ = std::max({peak_live_, usage.peak_live, usage.live});
  return usage;
}

std::uint64_t Pool::take_peak_busy() {
  const std::lock_guard lock(shared_heap_);
  return heap_.take_peak_busy();
}

Totals Pool::totals() const {
  const heap::Usage now = usage();
  const std::lock_guard lock(shared_heap_);
  return {now, remapped_, given_back_};
}

}  // namespace hbmshim::pool
