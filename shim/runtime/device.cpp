#include "shim/runtime/device.h"

#include "shim/base/log.h"
#include "shim/driver/process_watch.h"
#include "shim/driver/scopes.h"
#include "shim/runtime/keeper.h"
#include "shim/runtime/pool_choice.h"
#include "shim/runtime/runtime.h"

namespace hbmshim::runtime {

Device::Device(Runtime& runtime, CUdevice ordinal, int device_count)
    : runtime_(runtime), ordinal_(ordinal), granted_(device_count) {
  std::size_t total = 0;
  driver::insist(driver::cuDeviceTotalMem_v2, &total, ordinal);
  card_bytes_ = total;
  driver::insist(driver::cuDeviceGetUuid_v2, &uuid_, ordinal);
  const int alignment = driver::attribute(ordinal, CU_DEVICE_ATTRIBUTE_TEXTURE_ALIGNMENT);
  pitch_alignment_ = alignment > 0 ? alignment : heap::kGrain;
}

void Device::install_meter(ledger::Ledger& ledger) {
  meter_ = std::make_unique<DeviceQuota>(ledger, ordinal_, uuid_);
}

void Device::publish_figures(std::uint64_t peak_busy) {
  const heap::Usage usage = pool() != nullptr ? pool()->usage() : heap::Usage{};
  if (meter_ == nullptr) return;
  meter_->account.publish({usage.live, usage.idle, peak_busy});
  if (runtime_.recorder() == nullptr || !has_keeper_) return;
  const std::uint64_t limit = meter_->account.allowance().limit;
  sampled_limit_ = limit != ledger::kNoLimit ? limit : 0;
  record_sample();
}

void Device::record_sample() {
  using quota::Category;
  if (runtime_.recorder() == nullptr || meter_ == nullptr || !has_keeper_) return;
  const std::lock_guard lock(sample_mutex_);
  const quota::Account& books = meter_->account;
  const trace::Sample now{.device = ordinal_,
                          .fixed = books.held(Category::kFixed),
                          .reserves = books.held(Category::kDriverPools),
                          .overhead = books.held(Category::kOverhead),
                          .estimated = meter_->gauge.is_estimated(),
                          .limit = sampled_limit_};
  if (std::exchange(sample_, now) != now) runtime_.recorder()->write(now);
}

void Device::context_met() {
  if (runtime_.uvm() != nullptr) runtime_.uvm()->context_met();
  if (meter_ == nullptr) return;
  // The context may have been made past the hooks.
  const std::uint64_t overhead = meter_->account.held(quota::Category::kOverhead);
  meter_->account.set(quota::Category::kOverhead,
                      std::max(overhead, OverheadProbe::context_estimate(ordinal_)));
  meter_->gauge.calibrate();
  if (meter_->gauge.is_estimated()) runtime_.note_blind_gauge();
  meter_->refresh();
  ensure_keeper();
  publish_figures(0);
}

void Device::ensure_keeper() {
  if (!has_keeper_.exchange(true)) keeper_runs_ = start_keeper(runtime_, *this);
  if (!keeper_runs_) return;
  // Not left to the keeper's next round: until then, nobody would wait for this process's idle memory.
  if (meter_ != nullptr) meter_->group.set_member(true);
  if (pool() != nullptr) neighbours().set_member(true);
}

pool::Pool* Device::open_pool_once() {
  const auto role = open_spill_pool() != nullptr ? pool::Pool::Role::kBeforeSpill : pool::Pool::Role::kAlone;
  std::unique_lock lock(opening_mutex_);
  if (settled_) return pool();
  std::size_t free = 0;
  std::size_t total = 0;
  if (driver::cuMemGetInfo_v2(&free, &total) != CUDA_SUCCESS)
    return nullptr;  // the context's fault; try later

  const config::PoolSetting setting =
      choose_pool(runtime_.settings().pool, ordinal_, static_cast<int>(granted_.size()));
  const quota::Allowance allowance = this->allowance();
  std::optional<pool::Backing> chunks;
  if (setting.kind != config::PoolSetting::Kind::kOff) {
    std::string why_not;
    const quota::Charge trial(account(), heap::kPage);
    if (!trial) return nullptr;  // the request goes to the driver, and makes room on its way
    chunks =
        pool::Backing::reserve(ordinal_, pool::geometry_for(setting, card_bytes_, allowance.limit), why_not);
    if (!chunks) log::warn("device %d runs without a pool: %s", ordinal_, why_not.c_str());
  }
  if (!chunks) {
    settled_ = true;
    return nullptr;
  }

  for (std::size_t visitor = 0; visitor < granted_.size(); ++visitor) {
    if (granted_[visitor]) chunks->grant(static_cast<CUdevice>(visitor));  // nothing is mapped: cannot fail
  }
  if (trace::Recorder* recorder = runtime_.recorder()) {
    recorder->write(trace::PoolOpened{ordinal_, chunks->base(), chunks->geometry().chunk_bytes});
    chunks->watch([this, recorder](heap::Slot slot, bool is_mapped, bool moves) {
      using enum trace::ChunkChange;
      recorder->write(trace::Chunk{
          ordinal_, slot, is_mapped ? (moves ? kMovedIn : kCreated) : (moves ? kMovedOut : kGivenBack)});
    });
  }
  budget_ = pool::Budget::of(setting, chunks->geometry(), free, allowance.room);
  neighbours();  // a warning about the runtime folder comes with the first allocation
  pool_.store(new pool::Pool(std::move(*chunks), account(), role, card_bytes_), std::memory_order_release);
  settled_ = true;
  lock.unlock();  // starting a thread takes a lock of the loader's

  log::info(
      "device %d: opened a pool with chunks of %.0f MiB; %.0f MiB of the card are free, and up to %.0f MiB "
      "will be mapped ahead",
      ordinal_, in_mib(budget_.chunk_bytes), in_mib(free),
      in_mib(std::min({budget_.target, saturating_sub(free, budget_.headroom), allowance.room})));
  ensure_keeper();
  return pool();
}

pool::SpillPool* Device::open_spill_pool() {
  if (runtime_.settings().spill == 0 || spill_settled_) return spill_pool();
  std::unique_lock lock(opening_mutex_);
  if (spill_settled_) return spill_pool();
  std::string why_not;
  auto opened = pool::SpillPool::open(ordinal_, card_bytes_, runtime_.spill_budget(), account(), why_not);
  if (opened == nullptr) log::warn("HBMSHIM_SPILL has no effect on device %d: %s", ordinal_, why_not.c_str());
  for (std::size_t visitor = 0; opened != nullptr && visitor < granted_.size(); ++visitor) {
    if (granted_[visitor]) opened->grant(static_cast<CUdevice>(visitor));  // nothing is mapped: cannot fail
  }
  spill_pool_.store(opened.release(), std::memory_order_release);
  spill_settled_ = true;
  lock.unlock();
  if (spill_pool() != nullptr) ensure_keeper();
  return spill_pool();
}

std::vector<CUdevice> Device::reached_by() const {
  std::vector<CUdevice> devices = {ordinal_};
  for (CUdevice other = 0; other < static_cast<CUdevice>(granted_.size()); ++other) {
    int reachable = 0;
    if (other != ordinal_) driver::insist(driver::cuDeviceCanAccessPeer, &reachable, other, ordinal_);
    if (reachable != 0) devices.push_back(other);
  }
  return devices;
}

sharing::Neighbours& Device::neighbours() {
  std::call_once(neighbours_once_, [&] {
    neighbours_ =
        std::make_unique<sharing::Neighbours>(runtime_.settings().runtime_dir, driver::uuid_text(uuid_));
  });
  return *neighbours_;
}

CUresult Device::grant(const Device& visitor) {
  std::atomic<bool>& granted = granted_[visitor.ordinal_];
  if (&visitor == this || granted) return CUDA_SUCCESS;
  int reachable = 0;
  HBMSHIM_TRY(driver::cuDeviceCanAccessPeer(&reachable, visitor.ordinal_, ordinal_));
  if (reachable == 0) return CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;

  const std::lock_guard lock(opening_mutex_);
  if (pool() != nullptr) HBMSHIM_TRY(pool()->grant(visitor.ordinal_));
  if (spill_pool() != nullptr) HBMSHIM_TRY(spill_pool()->grant(visitor.ordinal_));
  for (const auto& buffer : runtime_.growables().all()) {
    if (&buffer->pool() == pool()) HBMSHIM_TRY(buffer->grant(visitor.ordinal_));
  }
  granted = true;
  return CUDA_SUCCESS;
}

bool Device::in_any_context(FunctionRef<void()> work) {
  for (Context* context : runtime_.contexts().on(*this)) {
    const Context::Pin pin(*context);
    if (!pin) continue;
    const driver::ScopedContext scope(context->handle());
    if (scope.status() != CUDA_SUCCESS) continue;
    work();
    return true;
  }
  return false;
}

void Device::reap() {
  if (pool() == nullptr && spill_pool() == nullptr) return;
  for (Context* context : runtime_.contexts().on(*this)) {
    if (const Context::Pin pin(*context); pin) context->deferred_frees().reap();
  }
  if (spill_pool() != nullptr) spill_pool()->tidy();
}

std::size_t Device::waiting_blocks(DeferredFrees::Moment before) const {
  std::size_t count = 0;
  for (Context* context : runtime_.contexts().on(*this)) count += context->deferred_frees().waiting(before);
  return count;
}

}  // namespace hbmshim::runtime
