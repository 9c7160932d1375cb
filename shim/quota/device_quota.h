// The quota's parts for one device. A device has a meter only if the process has a limit or a group.
#pragma once

#include "shim/base/units.h"
#include "shim/quota/account.h"
#include "shim/quota/charge.h"
#include "shim/quota/driver_pools.h"
#include "shim/quota/overhead_probe.h"
#include "shim/sharing/neighbours.h"

namespace hbmshim::runtime {

struct DeviceQuota {
  DeviceQuota(ledger::Ledger& ledger, CUdevice device, const CUuuid& uuid)
      : account(ledger, device, [this] { refresh(); }),
        elastic(device),
        gauge(device, uuid, account, elastic),
        group(ledger.lock_descriptor(), ledger.spare_locks(device)) {}

  // Brings up to date the books that the driver changes by itself.
  void refresh() {
    const std::lock_guard lock(refresh_mutex);  // or an older reading could overwrite a newer one
    account.set(quota::Category::kDriverPools, elastic.reserved());
    gauge.measure();
  }

  void book_elastic(quota::Charge& charge) {
    const std::lock_guard lock(refresh_mutex);
    charge.set(quota::Category::kDriverPools, elastic.reserved());
  }

  // Makes a call that may change the overhead, and books that.
  CUresult measured(FunctionRef<CUresult()> call) {
    const CUresult result = gauge.is_estimated() ? gauge.around(call) : call();
    refresh();
    return result;
  }

  // The holdings of the context are off the books already.
  void context_ended(CUdevice device, bool was_last) {
    const std::uint64_t rest =
        saturating_sub(account.held(quota::Category::kOverhead), OverheadProbe::context_estimate(device));
    // The keeper may have taken this context off already.
    account.set(quota::Category::kOverhead,
                was_last ? 0 : std::max(rest, OverheadProbe::context_estimate(device)));
    refresh();
  }

  quota::Account account;
  DriverPools elastic;
  OverheadProbe gauge;
  sharing::Neighbours group;  // the other members on this card
  std::mutex refresh_mutex;
  std::mutex primary_context_mutex;
};

}  // namespace hbmshim::runtime
