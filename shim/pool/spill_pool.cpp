#include "shim/pool/spill_pool.h"

#include <unistd.h>

#include <algorithm>
#include <bit>

#include "shim/base/host_memory.h"
#include "shim/base/scope_exit.h"
#include "shim/driver/api.h"

namespace hbmshim::pool {
namespace {

// Other processes may be pinning at the same time, as the ranks of a job do.
constexpr std::uint64_t kPinnedBetweenChecks = 64 * kMiB;

heap::Geometry spill_geometry(std::uint64_t card_bytes, std::uint64_t budget) {
  const auto machine = static_cast<std::uint64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
  const std::uint64_t host = std::min(budget, machine);
  const std::uint64_t chunk = std::clamp(std::bit_floor(host / 1024), heap::kPage, 32 * kMiB);
  return {card_bytes + host, chunk, static_cast<heap::Slot>(4 * divide_up(card_bytes + host, chunk))};
}

std::string mib_text(std::uint64_t bytes) { return std::to_string(bytes / kMiB) + " MiB"; }

}  // namespace

bool SpillBudget::take(std::uint64_t bytes) {
  for (std::uint64_t used = used_; bytes <= bytes_ - used;) {
    if (used_.compare_exchange_weak(used, used + bytes)) return true;
  }
  return false;
}

std::unique_ptr<SpillPool> SpillPool::open(CUdevice device, std::uint64_t card_bytes, SpillBudget& budget,
                                           quota::Account* account, std::string& why_not) {
  // A machine without NUMA answers -1, and takes 0.
  const int node = std::max(driver::attribute(device, CU_DEVICE_ATTRIBUTE_HOST_NUMA_ID), 0);
  auto chunks = Backing::reserve_with_host(device, node, spill_geometry(card_bytes, budget.bytes()), why_not);
  if (!chunks) return nullptr;
  return std::unique_ptr<SpillPool>(new SpillPool(std::move(*chunks), card_bytes, node, budget, account));
}

SpillPool::SpillPool(Backing chunks, std::uint64_t card_bytes, int node, SpillBudget& budget,
                     quota::Account* account)
    : Pool(std::move(chunks), account, Role::kSpill, card_bytes), node_(node), budget_(budget) {}

std::string SpillPool::shortage(std::uint64_t host_bytes) const {
  const std::uint64_t needed = round_up(std::min(host_bytes, kEverything / 2), geometry().chunk_bytes);
  if (const std::uint64_t left = budget_.left(); needed > left)
    return "HBMSHIM_SPILL has " + mib_text(left) + " of " + mib_text(budget_.bytes()) + " left";
  if (const HostRoom room = host_room(node_, budget_.used()); needed > room.bytes)
    return "the host can spare " + mib_text(room.bytes) + ", going by " + room.bound;
  return {};
}

std::uint64_t SpillPool::host_bytes_in(CUdeviceptr address, std::uint64_t size) {
  const std::lock_guard mapping(mapping_mutex());
  const std::uint64_t chunk = geometry().chunk_bytes;
  const std::uint64_t end = address - chunks().base() + size;
  std::uint64_t bytes = 0;
  for (std::uint64_t at = end - size, next = 0; at < end; at = next) {
    next = std::min(end, (at / chunk + 1) * chunk);
    if (chunks().is_on_host(static_cast<heap::Slot>(at / chunk))) bytes += next - at;
  }
  return bytes;
}

void SpillPool::tidy() {
  if (const std::unique_lock mapping(mapping_mutex(), std::try_to_lock); mapping)
    give_back_locked(kEverything);
}

std::uint64_t SpillPool::creatable_chunks() const {
  return Pool::creatable_chunks() +
         std::min(budget_.left(), host_room(node_, budget_.used()).bytes) / geometry().chunk_bytes;
}

CUresult SpillPool::create_chunks(heap::Slot first, heap::Slot count) {
  const std::uint64_t chunk = geometry().chunk_bytes;
  const heap::Slot on_card = create_on_card(first, count);
  std::uint64_t unpinned = (count - on_card) * chunk;
  if (!budget_.take(unpinned)) return CUDA_ERROR_OUT_OF_MEMORY;
  const ScopeExit settle([&] {
    budget_.put_back(unpinned);
    quota::Charge charge(account());
    book(charge);
  });
  for (heap::Slot i = on_card; i < count; ++i, unpinned -= chunk) {
    const bool check = (i - on_card) * chunk % kPinnedBetweenChecks == 0;
    if (check && host_room(node_, budget_.used() - unpinned).bytes < unpinned)
      return CUDA_ERROR_OUT_OF_MEMORY;
    HBMSHIM_TRY(chunks().create_on_host(first + i));
  }
  return CUDA_SUCCESS;
}

// Returns how many there were room for.
heap::Slot SpillPool::create_on_card(heap::Slot first, heap::Slot count) {
  const auto wanted = static_cast<heap::Slot>(std::min<std::uint64_t>(count, Pool::creatable_chunks()));
  quota::Charge charge(account(), wanted * geometry().chunk_bytes);
  heap::Slot created = 0;
  while (charge && created < wanted && chunks().create(first + created) == CUDA_SUCCESS) ++created;
  book(charge);
  return created;
}

void SpillPool::book(quota::Charge& charge) {
  const std::uint64_t before = std::exchange(card_bytes_booked_, chunks().bytes());
  charge.add(quota::Category::kFixed, saturating_sub(card_bytes_booked_, before));
  charge.remove(quota::Category::kFixed, saturating_sub(before, card_bytes_booked_));
  // Growth was taken from the budget before it was pinned.
  budget_.put_back(saturating_sub(host_bytes_.exchange(chunks().host_bytes()), chunks().host_bytes()));
  if (account() != nullptr) account()->publish_spilled(host_bytes_);
}

}  // namespace hbmshim::pool
