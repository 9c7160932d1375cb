#include "shim/pool/pool.h"

#include <algorithm>

#include "shim/base/log.h"
#include "shim/base/scope_exit.h"
#include "shim/driver/api.h"
#include "shim/heap/growth.h"

namespace hbmshim::pool {
namespace {

using quota::Category;
using quota::Charge;

constexpr auto kHoldOff = std::chrono::seconds(5);

}  // namespace

Pool::Pool(Backing chunks, quota::Account* account, Role role, std::uint64_t card_bytes)
    : base_(chunks.base()),
      address_bytes_(chunks.geometry().address_bytes()),
      role_(role),
      card_bytes_(card_bytes),
      account_(account),
      shared_heap_(chunks.geometry()),
      chunks_(std::move(chunks)) {}

CUdeviceptr Pool::map_and_allocate(std::uint64_t bytes, void* owner) {
  const std::lock_guard mapping(mapping_mutex_);
  // Asked first, so that a request that cannot fit does not map the whole card to find that out.
  const std::uint64_t creatable = creatable_chunks();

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
  CUresult result = create_chunks(growth->first_slot() + moved, growth->slot_count() - moved);
  if (moved > 0) {
    Charge charge(account_);
    for (heap::Slot i = 0; i < moved && result == CUDA_SUCCESS; ++i)
      result = chunks_.move(donors[i], growth->first_slot() + i);
    book(charge);
  }

  lock.lock();
  growth->finish(heap_, [&](heap::Slot slot) { return chunks_.has(slot); });
  if (result != CUDA_SUCCESS) return 0;
  remapped_ += donors.size() * geometry().chunk_bytes;
  const auto offset = heap_.allocate(bytes, owner, true);
  return offset ? base_ + *offset : 0;
}

std::uint64_t Pool::room(std::uint64_t idle) const {
  return room_in(standing().value_or(MemorySnapshot{}), idle);
}

std::uint64_t Pool::room_in(const MemorySnapshot& standing, std::uint64_t idle) const {
  const quota::Allowance& allowance = standing.allowance;
  const std::uint64_t reserve = role_ == Role::kAlone ? 0 : spill_reserve(card_bytes_, allowance.limit);
  return saturating_sub(std::min(standing.free, allowance.room) + idle, reserve + allowance.overdraft);
}

std::uint64_t Pool::creatable_chunks() const { return room() / geometry().chunk_bytes; }

CUresult Pool::create_chunks(heap::Slot first, heap::Slot count) {
  Charge charge(account_, count * geometry().chunk_bytes);
  CUresult result = charge ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
  for (heap::Slot i = 0; i < count && result == CUDA_SUCCESS; ++i) result = chunks_.create(first + i);
  book(charge);
  return result;
}

void Pool::book(Charge& charge) { charge.set(Category::kChunks, chunks_.bytes()); }

CUresult Pool::lend(std::uint64_t count, void* owner, Loan& loan) {
  const std::lock_guard mapping(mapping_mutex_);
  loan.access = chunks_.access();
  loan.chunks.reserve(count);
  ScopeExit undo([&] {
    for (const Loan::Chunk& chunk : std::exchange(loan.chunks, {})) release(chunk.block);
  });
  const auto take_idle = [&] {
    const std::lock_guard lock(shared_heap_);
    while (loan.chunks.size() < count) {
      const auto block = heap_.allocate_chunk(owner);
      if (!block) return;
      loan.chunks.push_back({*block, chunks_.handle(static_cast<heap::Slot>(block->offset / block->bytes))});
    }
  };
  // Asked first, so that a loan that cannot be had does not show in the peak, or map the whole card.
  const auto missing = [&] { return (count - loan.chunks.size()) * geometry().chunk_bytes; };
  if (const std::uint64_t fresh = saturating_sub(missing(), trimmed_idle_bytes(missing())); fresh > 0) {
    if (const auto now = standing(); now && fresh > now->free) return CUDA_ERROR_OUT_OF_MEMORY;
    HBMSHIM_TRY(create_idle_chunks(fresh));
  }
  take_idle();
  // Other threads' blocks may have landed in the chunks meanwhile.
  for (; missing() > 0; take_idle()) HBMSHIM_TRY(create_idle_chunks(missing()));
  undo.cancel();
  return CUDA_SUCCESS;
}

void Pool::revive(const heap::Block& block) {
  const std::lock_guard lock(shared_heap_);
  heap_.revive(block);
}

std::optional<heap::Block> Pool::mark_exported(CUdeviceptr address) {
  const std::lock_guard lock(shared_heap_);
  return heap_.mark_exported(address - base_);
}

void Pool::set_sync_memops(CUdeviceptr address, bool on) {
  const std::lock_guard lock(shared_heap_);
  heap_.set_sync_memops(address - base_, on);
}

void Pool::release_all_of(const void* owner) {
  const std::lock_guard lock(shared_heap_);
  heap_.release_all_of(owner);
}

std::uint64_t Pool::give_back(std::uint64_t bytes) {
  const std::lock_guard mapping(mapping_mutex_);
  return give_back_locked(bytes);
}

std::uint64_t Pool::give_back_locked(std::uint64_t bytes) {
  std::unique_lock lock(shared_heap_);
  if (heap_.usage().idle < bytes) heap_.trim();
  const std::vector<heap::Slot> slots = heap_.take_idle_chunks(divide_up(bytes, geometry().chunk_bytes));
  lock.unlock();

  const std::uint64_t before = chunks_.bytes() + chunks_.host_bytes();
  if (!slots.empty()) {
    Charge charge(account_);
    for (const heap::Slot slot : slots) chunks_.destroy(slot);
    book(charge);
  }
  const std::uint64_t given = before - chunks_.bytes() - chunks_.host_bytes();

  lock.lock();
  for (const heap::Slot slot : slots) {
    if (chunks_.has(slot)) heap_.add_chunk(slot);
  }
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
  const auto now = standing();
  if (!now) return false;
  const Resize change = decide(*now);
  if (change.hold_off) hold_off();
  if (change.give_back > 0) give_back_locked(change.give_back);
  const std::uint64_t map = std::min({change.map, room_in(*now, 0), saturating_sub(most_idle_, now->idle)}) /
                            geometry().chunk_bytes * geometry().chunk_bytes;
  return map > 0 && Clock::now() >= hold_until_.load() && map_ahead_locked(map);
}

bool Pool::map_ahead_locked(std::uint64_t bytes) {
  quota::last_refusal() = {};
  const CUresult result = create_idle_chunks(bytes);
  if (result != CUDA_SUCCESS && quota::last_refusal().account == nullptr) {
    log::debug("the pool keeps what it has: mapping more failed with %s", driver::error_name(result));
    hold_off();
  }
  return result == CUDA_SUCCESS;
}

CUresult Pool::create_idle_chunks(std::uint64_t bytes) {
  Charge charge(account_, bytes);
  if (!charge) return CUDA_ERROR_OUT_OF_MEMORY;
  heap::Slot slot = 0;
  for (std::uint64_t done = 0; done < bytes; done += geometry().chunk_bytes) {
    while (slot < geometry().slots && chunks_.has(slot)) ++slot;
    HBMSHIM_TRY(slot < geometry().slots ? chunks_.create(slot) : CUDA_ERROR_OUT_OF_MEMORY);
    book(charge);
    const std::lock_guard lock(shared_heap_);
    heap_.add_chunk(slot);
  }
  return CUDA_SUCCESS;
}

void Pool::hold_off() { hold_until_ = Clock::now() + kHoldOff; }

CUresult Pool::with_unused_bytes(FunctionRef<CUresult(std::uint64_t)> use) {
  const std::lock_guard mapping(mapping_mutex_);
  const heap::Usage now = usage();
  return use(now.mapped - now.live);
}

CUresult Pool::with_idle_bytes(FunctionRef<CUresult(std::uint64_t)> use) {
  const std::lock_guard mapping(mapping_mutex_);
  return use(trimmed_idle_bytes());
}

std::optional<MemorySnapshot> Pool::standing() const {
  std::size_t free = 0;
  std::size_t total = 0;
  if (driver::cuMemGetInfo_v2(&free, &total) != CUDA_SUCCESS) return std::nullopt;
  const heap::Usage now = usage();
  return MemorySnapshot{now.mapped, now.idle, free,
                        account_ != nullptr ? account_->allowance() : quota::Allowance{}};
}

CUresult Pool::grant(CUdevice device) {
  const std::lock_guard mapping(mapping_mutex_);
  return chunks_.grant(device);
}

std::vector<Descriptor> Pool::share(const heap::Block& block, std::uint64_t first, std::size_t count) {
  const std::lock_guard mapping(mapping_mutex_);  // the chunks stay, even if the block is freed meanwhile
  const auto live = find(address_of(block));
  if (!live || live->id != block.id || !live->exported) return {};

  const std::uint64_t begin = live->offset / geometry().chunk_bytes;
  const std::uint64_t total = divide_up(live->offset + live->bytes, geometry().chunk_bytes) - begin;
  std::vector<Descriptor> descriptors;
  for (std::uint64_t i = first; i < total && descriptors.size() < count; ++i) {
    Descriptor chunk = chunks_.share(static_cast<heap::Slot>(begin + i));
    if (!chunk) break;  // near the limit of open files; the importer asks again for the rest
    descriptors.push_back(std::move(chunk));
  }
  return descriptors;
}

heap::Usage Pool::usage() const {
  const std::lock_guard lock(shared_heap_);
  return heap_.usage();
}

std::uint64_t Pool::take_peak_busy() {
  const std::lock_guard lock(shared_heap_);
  return heap_.take_peak_busy();
}

Totals Pool::totals() const {
  const std::lock_guard lock(shared_heap_);
  return {heap_.usage(), remapped_, given_back_};
}

}  // namespace hbmshim::pool
