#include "shim/quota/group_quota.h"

#include <bit>

#include "shim/base/timeouts.h"
#include "shim/driver/api.h"
#include "shim/heap/geometry.h"
#include "shim/quota/membership.h"

namespace hbmshim::quota {
namespace {

// NVML's list holds up the driver calls of all processes a little, which only a limit is worth on every
// round.
constexpr auto kBetweenRefreshesWithoutLimit = 10 * timeouts::kKeeperRound;

}  // namespace

GroupQuota::GroupQuota(ledger::Ledger& ledger, const driver::Card& card)
    : ledger_(ledger),
      card_(card),
      account_(ledger, card.ordinal),
      driver_pools_(card.ordinal),
      probe_(card.ordinal, card.uuid, account_, driver_pools_) {}

std::optional<Breakdown> GroupQuota::breakdown() const {
  return Breakdown{account_.held(Category::kFixed), account_.held(Category::kDriverPools),
                   account_.held(Category::kOverhead)};
}

std::optional<std::uint64_t> GroupQuota::unused_in_driver_pools() const {
  if (account_.held(Category::kDriverPools) == 0) return std::nullopt;
  return driver_pools_.total().value_or(DriverPools::Figures{}).spare;
}

GroupQuota::Refreshed GroupQuota::try_refresh() {
  const std::lock_guard lock(refresh_mutex_);
  const auto reserved = driver_pools_.reserved();
  if (reserved) account_.set(Category::kDriverPools, *reserved);
  return {reserved.has_value(), probe_.measure() || is_estimated()};
}

void GroupQuota::refresh() {
  try_refresh();
  has_later_reading_ = true;
}

void GroupQuota::refresh_if_stale() {
  account_.refresh_if_stale([&] { refresh(); });
}

// Neither the overhead nor the driver's pools can change without the card's used memory doing so too.
void GroupQuota::keep_up(bool asked, bool is_idle) {
  const Allowance now = allowance();
  if (asked || now.overdraft > 0) driver_pools_.trim();
  if (is_idle && !asked && !is_estimated() &&
      driver_pools_.reserved() == account_.held(Category::kDriverPools))
    return;
  const Clock::duration age = Clock::now() - refreshed_at_;
  if (!asked && now.limit == ledger::kNoLimit && age < kBetweenRefreshesWithoutLimit) return;
  // The used memory may have changed, been read, and changed back.
  if (has_later_reading_.exchange(false)) used_at_refresh_.reset();
  const auto used = probe_.card_used();
  if (asked || !used || used != used_at_refresh_ || age > timeouts::kLookout) {
    const Refreshed refreshed = try_refresh();
    used_at_refresh_ = refreshed.driver_pools && refreshed.overhead ? used : std::nullopt;
    refreshed_at_ = Clock::now();
  }
  if (is_estimated()) probe_.survey();
}

bool GroupQuota::trim_driver_pools() {
  if (!driver_pools_.trim()) return false;
  refresh();
  return true;
}

void GroupQuota::note_refusal(std::uint64_t bytes) {
  if (account_.count_refusal() == 1) explain_refusal(ledger_, card_, bytes, allowance().limit);
}

Status GroupQuota::allocate(const CUdeviceptr* address, std::uint64_t bytes, Category category, Call call,
                            ChargedAllocation::Ref& charged) {
  const bool is_block = category == Category::kFixed;
  const std::uint64_t physical = is_block && bytes <= card_.bytes ? round_up(bytes, heap::kPage) : bytes;
  Charge charge = claim(physical);
  HBMSHIM_TRY(charge.status());
  HBMSHIM_TRY(call());
  charged = is_block && bytes <= heap::kSmallLimit
                ? page_of(*address, charge)
                : std::make_shared<ChargedAllocation>(charge, category, physical);
  return CUDA_SUCCESS;
}

// cuMemAlloc cuts small blocks from pages, so one costs a page, or nothing if its page is charged already.
ChargedAllocation::Ref GroupQuota::page_of(CUdeviceptr address, Charge& charge) {
  const std::lock_guard lock(pages_mutex_);
  const auto [known, is_new] = pages_.try_emplace(address / heap::kPage);
  ChargedAllocation::Ref page = known->second.lock();
  if (page == nullptr)
    known->second = page = std::make_shared<ChargedAllocation>(charge, Category::kFixed, heap::kPage);
  // Pages that are gone are swept whenever the table has doubled.
  if (is_new && std::has_single_bit(pages_.size()))
    std::erase_if(pages_, [](const auto& entry) { return entry.second.expired(); });
  return page;
}

Status GroupQuota::create_array(std::uint64_t bytes, Call call,
                                FunctionRef<void(ChargedAllocation::Ref)> keep, Undo undo, IdleChunks& idle) {
  const auto create = [&]() -> Status {
    Charge charge = claim(bytes);
    HBMSHIM_TRY(charge.status());
    HBMSHIM_TRY(call());
    keep(std::make_shared<ChargedAllocation>(charge, Category::kFixed, bytes));
    return CUDA_SUCCESS;
  };
  HBMSHIM_TRY(measured(create));
  probe_.measure_patiently();  // tiling can multiply the size of a narrow array
  return keep_or_undo(bytes, undo, idle);
}

Status GroupQuota::add_overhead(std::uint64_t bytes, Call call) {
  {
    Charge charge = claim(bytes);
    HBMSHIM_TRY(charge.status());
    HBMSHIM_TRY(call());
    charge.add(Category::kOverhead, bytes);
  }
  refresh();
  return CUDA_SUCCESS;
}

Status GroupQuota::measure_overhead(Call call, IdleChunks& idle) {
  const Status status = measured(call);
  relieve_overdraft(idle);
  return status;
}

Status GroupQuota::measured(Call call) {
  const Status status = is_estimated() ? probe_.around(call) : call();
  refresh();
  return status;
}

bool GroupQuota::relieve_overdraft(IdleChunks& idle) {
  const std::uint64_t overdraft = allowance().overdraft;
  if (overdraft == 0) return true;
  idle.give_back(overdraft);
  return allowance().overdraft == 0;
}

Status GroupQuota::keep_or_undo(std::uint64_t bytes, Undo undo, IdleChunks& idle) {
  if (relieve_overdraft(idle)) return CUDA_SUCCESS;
  undo();
  refresh();
  return Status({Shortage::Of::kLimit, card_.ordinal, bytes});
}

}  // namespace hbmshim::quota
