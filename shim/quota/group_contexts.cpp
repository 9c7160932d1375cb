// What GroupQuota does about contexts, which count as overhead.
#include "shim/base/scope_exit.h"
#include "shim/driver/scopes.h"
#include "shim/heap/geometry.h"
#include "shim/quota/group_quota.h"

namespace hbmshim::quota {

Status GroupQuota::create_context(const NewContext& context, IdleChunks& idle) {
  probe_.open();
  const std::uint64_t estimate = OverheadProbe::context_estimate(card_.ordinal);
  // One thread at a time, or each would claim the primary context that they all make together.
  std::unique_lock lock(primary_context_mutex_, std::defer_lock);
  unsigned flags = 0;
  int exists = 0;
  if (context.is_primary) {
    lock.lock();
    HBMSHIM_TRY(driver::cuDevicePrimaryCtxGetState(card_.ordinal, &flags, &exists));
    // While the thread that made it may still be refused, a second reference must not get it past the limit.
    if (exists != 0 && contexts_on_trial_ == 0) return context.create();
  }
  const std::uint64_t cost = exists != 0 ? 0 : estimate;
  const auto before = probe_.unexplained();
  {
    Charge charge = claim(cost);
    HBMSHIM_TRY(charge.status());
    HBMSHIM_TRY(context.create());
    charge.add(Category::kOverhead, cost);
  }
  ++contexts_on_trial_;
  const ScopeExit end_trial([&] { --contexts_on_trial_; });
  if (lock) lock.unlock();  // registering starts threads and loads NVML, which take the loader's lock

  if (const Status status = context.register_it(); status != CUDA_SUCCESS) {
    Charge charge(&account_);
    context.undo();
    charge.remove(Category::kOverhead, cost);
    return status;
  }
  if (is_estimated() && exists == 0) correct_context_estimate(*context.handle, before);
  refresh();
  return keep_or_undo(account_.held(Category::kOverhead), context.undo, idle);
}

// Goes by the change in the card's used memory. One far from the estimate is taken to be a neighbour's doing.
void GroupQuota::correct_context_estimate(CUcontext handle, std::optional<std::uint64_t> before) {
  const driver::ScopedContext scope(handle);
  const std::uint64_t estimate = OverheadProbe::context_estimate(card_.ordinal);
  const std::uint64_t charged = estimate + heap::kPage;  // with the witness
  const auto after = probe_.unexplained();
  const std::uint64_t overhead = account_.held(Category::kOverhead);
  const std::uint64_t cost =
      saturating_sub(after.value_or(0), before.value_or(saturating_sub(overhead, charged)));
  if (cost > charged && cost <= 3 * estimate)
    account_.set(Category::kOverhead, saturating_sub(overhead + cost, charged));
}

void GroupQuota::context_registered() {
  // cudart can make a context without a call that has a hook.
  account_.set(Category::kOverhead,
               std::max(account_.held(Category::kOverhead), OverheadProbe::context_estimate(card_.ordinal)));
  probe_.calibrate();
  refresh();
}

void GroupQuota::context_ended(bool was_last) {
  const std::uint64_t estimate = OverheadProbe::context_estimate(card_.ordinal);
  // The keeper's refresh may have taken this context off already.
  const std::uint64_t rest = std::max(saturating_sub(account_.held(Category::kOverhead), estimate), estimate);
  account_.set(Category::kOverhead, was_last ? 0 : rest);
  // Without a context, the keeper does not refresh.
  if (!try_refresh().driver_pools) driver::retry_later([this] { refresh(); });
}

}  // namespace hbmshim::quota
