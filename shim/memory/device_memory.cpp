#include "shim/memory/device_memory.h"

#include "shim/base/background.h"
#include "shim/base/log.h"
#include "shim/driver/clean_up.h"
#include "shim/memory/device_supply.h"
#include "shim/memory/keeper.h"
#include "shim/pool/choice.h"
#include "shim/pool/registration.h"
#include "shim/quota/overhead_probe.h"
#include "text/size.h"

namespace hbmshim::memory {
namespace {

config::PoolSetting choose_pool(const config::PoolSetting& setting, const driver::Card& card) {
  using Reason = pool::Choice::Reason;
  const pool::Choice choice = pool::choose(setting, card.ordinal, card.device_count);
  if (choice.reason == Reason::kNoPeerAccess) {
    log::warn(
        "device %d runs without a pool: device %d has no peer access to it. To get one, hide the devices "
        "that this process does not use with CUDA_VISIBLE_DEVICES, or set HBMSHIM_POOL",
        card.ordinal, choice.stranger);
  } else if (choice.reason != Reason::kAsSet && choice.setting.kind == config::PoolSetting::Kind::kOff) {
    log::info("device %d runs without a pool %s", card.ordinal, pool::explanation(choice.reason));
  } else if (choice.reason != Reason::kAsSet) {
    log::info("device %d: the pool grows on demand, %s", card.ordinal, pool::explanation(choice.reason));
  }
  return choice.setting;
}

bool may_be_registered(const config::Settings& settings, CUdevice device) {
  if (settings.rdma) return *settings.rdma;
  const std::vector<std::string> modules = pool::registering_modules();
  if (!modules.empty()) {
    log::info("device %d: blocks above 1 MiB come from the driver, so that %s can register them", device,
              modules.front().c_str());
  }
  return !modules.empty();
}

}  // namespace

DeviceMemory::DeviceMemory(const driver::Card& card, std::unique_ptr<quota::DeviceQuota> quota,
                           const Shared& shared)
    : card_(card),
      quota_(std::move(quota)),
      shared_(shared),
      context_bytes_(quota::OverheadProbe::context_estimate(card.ordinal)),
      may_be_registered_(may_be_registered(shared.settings, card.ordinal)),
      trace_(shared.recorder, card.ordinal),
      streams_(card.ordinal, card.device_count, shared.captures),
      mover_({card_, shared.settings.move, shared.contexts, shared.captures, *quota_, trace_}),
      allowed_peers_(card.device_count) {
  quota_->on_change([this] { presence_.stir(); });
}

Grant DeviceMemory::allocate(const Request& request, DriverAttempt driver) {
  driver::Gate::wait_while_away();
  const bool can_spill =
      (request.on_host != nullptr || (request.owner != nullptr && request.owner->can_use_pool())) &&
      request.may_spill && open_spill_pool() != nullptr;
  Need need{request.bytes, can_spill ? shared_.settings.spill : 0, shared_.settings.wait};
  DeviceSupply supply(*this, request, driver);
  if (request.preference != Request::Preference::kPoolFirst) {
    need.failure = supply.attempt(can_spill ? Margin::kKeep : Margin::kUse);
    if (!need.failure->is_short()) return supply.grant(*need.failure);
  }
  streams_.recall(request.borrower);
  const auto mapped = [&] { return pool() != nullptr ? pool()->backing().bytes(pool::Place::kCard) : 0; };
  const std::uint64_t mapped_before = mapped();
  const Grant grant = supply.grant(reclaimer_.run(supply, need));
  if (grant.source == Grant::Source::kPool && mapped() == mapped_before) {
    presence_.note(Presence::Change::kAllocation, request.bytes);  // as after a hit
  } else if (grant.address != 0) {
    presence_.stir_and_publish();
  }
  return grant;
}

Status DeviceMemory::reclaim(const Need& need, FunctionRef<Status()> attempt) {
  const auto driver = [&](Margin /*margin*/) { return attempt(); };
  DeviceSupply supply(*this, {.bytes = need.bytes, .may_spill = false}, driver);
  return supply.grant(reclaimer_.run(supply, need)).status;
}

Status DeviceMemory::check_spill_margin(std::uint64_t bytes) {
  pool::MemorySnapshot now;
  if (snapshot(now) != CUDA_SUCCESS) return CUDA_SUCCESS;  // let the call say why
  const pool::Reach reach = pool::spill_margin(card_.bytes, now.allowance.limit);
  if (now.allowance.limit != ledger::kNoLimit && bytes > now.under_limit(reach))
    return Status({Shortage::Of::kLimit, ordinal(), bytes});
  return bytes > now.on_card(reach) ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_SUCCESS;
}

void DeviceMemory::note_refusal(std::uint64_t bytes) {
  publish_figures(0);
  quota_->note_refusal(bytes);
}

CUresult DeviceMemory::snapshot(pool::MemorySnapshot& now, FunctionRef<CUresult(std::size_t&)> read_free) {
  pool::Pool* const open = pool();
  const auto paused = open != nullptr ? open->pause_mapping() : pool::Pool::MappingLock();
  std::size_t free = 0;
  HBMSHIM_TRY(read_free(free));
  now = pool::MemorySnapshot::of(usage_of(open), free, quota_->allowance());
  now.evictable = held_by_others(free);
  now.swapped = bytes_at(pool::Place::kSwapped);
  return CUDA_SUCCESS;
}

CUresult DeviceMemory::snapshot_with_neighbours(pool::MemorySnapshot& now,
                                                FunctionRef<CUresult(std::size_t&)> read_free) {
  constexpr int kMostReadings = 4;
  const meeting::Neighbours& neighbours = presence_.neighbours();
  HBMSHIM_TRY(snapshot(now, read_free));
  // What a neighbour gives back between the two readings is in neither.
  for (int readings = 1; neighbours.are_there(); ++readings) {
    now.neighbours = neighbours.spare(meeting::Neighbours::Count::kSure);
    now.swappable =
        neighbours.swappable(shared_.standing.tenure(), mover_.can_move(), shared_.standing.max_priority());
    pool::MemorySnapshot again;
    if (readings == kMostReadings || snapshot(again, read_free) != CUDA_SUCCESS || again.free == now.free)
      break;
    now = again;
  }
  // Another user's figures may be made up.
  const std::uint64_t elsewhere = held_by_others(now.free);
  now.neighbours.on_card = std::min(now.neighbours.on_card, elsewhere);
  now.neighbours.in_group = std::min(now.neighbours.in_group, now.allowance.others);
  now.swappable.on_card = std::min(now.swappable.on_card, elsewhere - now.neighbours.on_card);
  now.swappable.in_group = std::min(now.swappable.in_group, now.allowance.others - now.neighbours.in_group);
  return CUDA_SUCCESS;
}

std::optional<pool::MemorySnapshot> DeviceMemory::snapshot_in_any_context() {
  std::optional<pool::MemorySnapshot> taken;
  shared_.contexts.in_any(ordinal(), [&] {
    if (snapshot(taken.emplace()) != CUDA_SUCCESS) taken.reset();
  });
  return taken;
}

std::uint64_t DeviceMemory::unused_in_caches() {
  std::uint64_t bytes = usage_of(pool()).cached;
  shared_.contexts.in_any(ordinal(), [&] { bytes += quota_->unused_in_driver_pools().value_or(0); });
  return bytes;
}

std::uint64_t DeviceMemory::room_after_giving_back() {
  const heap::Usage usage = usage_of(pool());
  return pool::MemorySnapshot::of(usage, 0, quota_->allowance()).under_limit({.idle = true});
}

void DeviceMemory::give_back_surplus() {
  if (pool() == nullptr || pool()->usage().idle == 0) return;
  shared_.contexts.in_any(ordinal(), [&] {
    pool()->resize([&](const pool::MemorySnapshot& now) {
      return pool::Resize{.give_back = budget_.surplus(now, shared_.addresses.managed_bytes())};
    });
  });
}

void DeviceMemory::reap() {
  if (pool() == nullptr && spill_pool() == nullptr) return;
  shared_.contexts.reap(ordinal());
  streams_.reap();
  if (spill_pool() != nullptr) spill_pool()->give_back_unless_busy();
}

std::uint64_t DeviceMemory::bytes_at(pool::Place place) const {
  std::uint64_t bytes = physicals_.at(place);
  for (const pool::Pool* open : {pool(), spill_pool()})
    bytes += open != nullptr ? open->backing().bytes(place) : 0;
  return bytes;
}

meeting::Holding DeviceMemory::holding() const {
  meeting::Holding now{.listens = has_keeper_ ? 1U : 0U,
                       .pinned = pinned_in_pools_ + physicals_.pinned,
                       .swapped = bytes_at(pool::Place::kSwapped)};
  // While the process is away, the idle chunks are those that were swapped with blocks in them.
  const std::uint64_t idle = pool() != nullptr && now.swapped == 0 ? pool()->usage().idle : 0;
  if (mover_.can_move()) now.movable = saturating_sub(bytes_at(pool::Place::kCard), idle + now.pinned);
  now.swappable = std::min(now.movable, saturating_sub(shared_.settings.swap, shared_.standing.swapped()));
  return now;
}

void DeviceMemory::count_pins() {
  std::uint64_t bytes = 0;
  for (const pool::Pool* open : {pool(), spill_pool()})
    bytes += open != nullptr ? open->backing().pinned_bytes() : 0;
  pinned_in_pools_ = bytes;
}

std::uint64_t DeviceMemory::addresses() const { return pool::address_allowance() / card_.device_count; }

pool::Pool* DeviceMemory::open_pool_once() {
  const bool keeps_spill_margin = open_spill_pool() != nullptr;
  quota_->refresh_if_stale();
  std::unique_lock lock(opening_mutex_);
  if (pool_is_settled_) return pool();
  pool::MemorySnapshot now;
  if (snapshot(now) != CUDA_SUCCESS) return nullptr;  // the context's fault; try later

  const config::PoolSetting setting = choose_pool(shared_.settings.pool, card_);
  std::unique_ptr<pool::Backing> backing;
  if (setting.kind != config::PoolSetting::Kind::kOff) {
    std::string why_not;
    // Backing::reserve tries out a handle. Without room for it, the request goes to the driver this time.
    const quota::Charge trial = quota_->charge(heap::kPage);
    if (trial.status().is_short()) return nullptr;
    backing = pool::Backing::reserve(
        ordinal(), pool::geometry_for(setting, card_.bytes, now.allowance.limit).within(addresses()),
        why_not);
    if (backing == nullptr) log::warn("device %d runs without a pool: %s", ordinal(), why_not.c_str());
  }
  if (backing == nullptr) {
    pool_is_settled_ = true;
    return nullptr;
  }

  trace_.pool_opened(*backing);
  mover_.look_for_unseen_work();
  budget_ = pool::Budget::of(setting, backing->geometry(), now.free, now.allowance.room);
  presence_.neighbours();  // a warning about the runtime folder comes with the first allocation
  pool_ = make_pool(std::move(backing),
                    {card_.bytes, keeps_spill_margin, false, &host_, [this] { presence_.stir_and_publish(); },
                     [this](heap::Usage& usage) { streams_.count(usage); }});
  pool_is_settled_ = true;
  lock.unlock();  // starting a thread takes a lock of the loader's

  log::info(
      "device %d: opened a pool with chunks of %s; %s of the card are free, and up to %s "
      "will be mapped ahead",
      ordinal(), size_text(budget_.chunk_bytes).c_str(), size_text(now.free).c_str(),
      size_text(std::min(budget_.target, now.obtainable({.card_margin = budget_.headroom}))).c_str());
  ensure_keeper();
  return pool();
}

// It is kept apart from the pool so that no hit can land in host memory, and so that its chunks can be small.
pool::Pool* DeviceMemory::open_spill_pool() {
  if (shared_.settings.spill == 0 || spill_is_settled_) return spill_pool();
  std::unique_lock lock(opening_mutex_);
  if (spill_is_settled_) return spill_pool();
  std::string why_not;
  if (auto backing = pool::Backing::reserve_with_host(
          ordinal(), host_.node(), host_.geometry(card_.bytes, quota_->limit()).within(addresses()),
          why_not)) {
    spill_pool_ = make_pool(std::move(backing), {card_.bytes, true, true, &host_});
  } else {
    log::warn("HBMSHIM_SPILL has no effect on device %d: %s", ordinal(), why_not.c_str());
  }
  spill_is_settled_ = true;
  lock.unlock();
  if (spill_pool() != nullptr) ensure_keeper();
  return spill_pool();
}

pool::Pool* DeviceMemory::make_pool(std::unique_ptr<pool::Backing> backing,
                                    const pool::Pool::Options& options) {
  for (CUdevice peer = 0; peer < card_.device_count; ++peer) {
    if (allowed_peers_[peer]) backing->allow_peer(peer);  // nothing is mapped, so it cannot fail
  }
  auto* made = new pool::Pool(std::move(backing), *quota_, options);
  shared_.addresses.add(*made);
  return made;
}

void DeviceMemory::ensure_keeper() {
  if (!has_keeper_.exchange(true) && start_keeper(*this, shared_.contexts, shared_.addresses))
    presence_.keeper_started();
  // Not left to the keeper's next round: until then, nobody would wait for this process's idle memory.
  presence_.stir();
}

CUresult DeviceMemory::allow_peer(CUdevice peer) {
  if (is_open_to(peer)) return CUDA_SUCCESS;
  int reachable = 0;
  HBMSHIM_TRY(driver::cuDeviceCanAccessPeer(&reachable, peer, ordinal()));
  if (reachable == 0) return CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;

  const std::lock_guard lock(opening_mutex_);
  if (pool() != nullptr) HBMSHIM_TRY(pool()->allow_peer(peer));
  if (spill_pool() != nullptr) HBMSHIM_TRY(spill_pool()->allow_peer(peer));
  allowed_peers_[peer] = true;
  return CUDA_SUCCESS;
}

void DeviceMemory::context_registered() {
  quota_->context_registered();
  presence_.neighbours();
  if (quota_->has_group()) ensure_keeper();
  publish_figures(0);
}

void DeviceMemory::context_ended(const work::Context& ended) {
  const bool was_last = shared_.contexts.on(ordinal()).empty();
  for (pool::Pool* open : {pool(), spill_pool()}) {
    if (open == nullptr) continue;
    open->release_all_of(&ended);
    if (process_is_exiting() || (!was_last && !open->is_spill())) continue;
    open->give_back(pool::Pool::kEverything);
    // Without a context the keeper leaves the pool alone, also the chunks for which cuMemUnmap has failed.
    if (open->usage().idle > 0) driver::retry_later([open] { open->give_back(pool::Pool::kEverything); });
  }
  driver::retry_clean_ups();  // or what they would release is measured as overhead
  quota_->context_ended(was_last);
  presence_.stir_and_publish();
}

void DeviceMemory::publish_figures(std::uint64_t peak_busy) {
  const heap::Usage usage = usage_of(pool());
  const std::uint64_t on_card = pool() != nullptr ? pool()->backing().bytes(pool::Place::kCard) : 0;
  quota_->publish({std::min(usage.live, on_card), driver::Gate::is_away() ? 0 : usage.idle, peak_busy});
  trace_.note_limit(*quota_);
  record_sample();
}

void DeviceMemory::record_sample() {
  if (has_keeper_) trace_.sample(*quota_);  // a device that the process never uses stays out of the trace
}

}  // namespace hbmshim::memory
