// The quota of one device in a process that is a member of a group.
#pragma once

#include <unordered_map>

#include "shim/driver/card.h"
#include "shim/quota/device_quota.h"
#include "shim/quota/driver_pools.h"
#include "shim/quota/overhead_probe.h"

namespace hbmshim::quota {

// Contexts are in group_contexts.cpp; stream-ordered and graph memory in group_driver_pools.cpp.
class GroupQuota final : public DeviceQuota {
 public:
  GroupQuota(ledger::Ledger& ledger, const driver::Card& card);

  Allowance allowance() override { return account_.allowance(); }
  bool is_estimated() const override { return probe_.is_estimated(); }
  std::optional<Breakdown> breakdown() const override;
  bool has_group() const override { return true; }
  std::uint64_t limit() override { return account_.limit(); }
  std::optional<std::int64_t> nvml_pid(const driver::ProcessWatch& /*watch*/, CUdevice /*device*/) override {
    return probe_.pid();
  }
  std::optional<std::uint64_t> unused_in_driver_pools() const override;
  void on_change(const std::function<void()>& listener) override { account_.on_change(listener); }

  void refresh() override;
  void refresh_if_stale() override;
  void keep_up(bool asked, bool is_idle) override;
  bool trim_driver_pools() override;

  void publish(const PoolUse& pool) override { account_.publish(pool); }
  void publish_spilled(std::uint64_t bytes) override { account_.publish_spilled(bytes); }
  void publish_splits(const ledger::Splits& totals) override { account_.publish_splits(totals); }
  void note_refusal(std::uint64_t bytes) override;

  Charge charge(std::uint64_t bytes) override { return Charge(&account_, bytes); }
  Status allocate(const CUdeviceptr* address, std::uint64_t bytes, Category category, Call call,
                  ChargedAllocation::Ref& charged) override;
  Status create_array(std::uint64_t bytes, Call call, FunctionRef<void(ChargedAllocation::Ref)> keep,
                      Undo undo, IdleChunks& idle) override;
  Status add_overhead(std::uint64_t bytes, Call call) override;
  Status measure_overhead(Call call, IdleChunks& idle) override;

  Status create_context(const NewContext& context, IdleChunks& idle) override;
  void context_registered() override;
  std::unique_ptr<Freeing> hold_estimate() override {
    return is_estimated() ? std::make_unique<Freeing>(&account_) : nullptr;
  }
  void context_ended(bool was_last) override;

  Status allocate_async(const AsyncAllocation& request, Call call, IdleChunks& idle) override;
  void watch(CUmemoryPool pool) override { driver_pools_.watch(pool); }
  bool watches(CUmemoryPool pool) const override { return driver_pools_.watches(pool); }
  Status destroy_pool(CUmemoryPool pool, Call call) override;

  Status admit_graph(const driver::GraphNeed& need, Undo undo, IdleChunks& idle) override;
  Status launch_graph(CUgraphExec executable, CUstream stream, const driver::GraphNeed& need, Call call,
                      IdleChunks& idle) override;

 private:
  struct Refreshed {
    bool driver_pools;
    bool overhead;
  };
  Refreshed try_refresh();
  Status measured(Call call);
  // Gives back as many idle chunks as the group is over its limit. Returns whether that cured it.
  bool relieve_overdraft(IdleChunks& idle);
  // For a call that has been made and charged: calls `undo` and refuses, unless the overdraft can be cured.
  Status keep_or_undo(std::uint64_t bytes, Undo undo, IdleChunks& idle);
  ChargedAllocation::Ref page_of(CUdeviceptr address, Charge& charge);

  void correct_context_estimate(CUcontext handle, std::optional<std::uint64_t> before);

  void charge_driver_pools(Charge& charge);
  bool has_uncharged_growth() const;
  Status keep_or_undo_growth(std::uint64_t bytes, Undo undo, IdleChunks& idle);
  Status check_earlier_undos(std::uint64_t bytes, IdleChunks& idle);
  Status upload_graph(CUgraphExec executable, CUstream stream, const driver::GraphNeed& need,
                      const DriverPools::Pending& request, IdleChunks& idle);

  const ledger::Ledger& ledger_;
  const driver::Card card_;
  Account account_;
  DriverPools driver_pools_;
  OverheadProbe probe_;

  // The keeper's.
  std::optional<std::uint64_t> used_at_refresh_;  // of the card
  Clock::time_point refreshed_at_;
  std::atomic<bool> has_later_reading_ = false;  // by refresh(), on any thread

  Ranked<Rank::kQuotaRefresh> refresh_mutex_;  // or an older reading could overwrite a newer one
  Ranked<Rank::kContextGrowth> primary_context_mutex_;
  std::atomic<int> contexts_on_trial_ = 0;

  Ranked<Rank::kTable> pages_mutex_;
  std::unordered_map<CUdeviceptr, std::weak_ptr<ChargedAllocation>> pages_;
};

}  // namespace hbmshim::quota
