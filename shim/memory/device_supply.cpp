#include "shim/memory/device_supply.h"

#include "shim/base/log.h"
#include "text/size.h"

namespace hbmshim::memory {
namespace {

[[gnu::tls_model("initial-exec")]] constinit thread_local Clock::time_point no_waiting_until;

}  // namespace

Grant DeviceSupply::grant(const Status& status) const {
  if (status.is_short() && device_.pool() != nullptr) device_.mover().explain(*device_.pool(), last_split_);
  static constinit log::Sparingly message;
  if (status.is_short() && free_wait_.has_timed_out() && message.is_due()) {
    log::warn(
        "device %d: memory that cudaFreeAsync has freed cannot be used yet, as the work in its stream has "
        "not ended",
        device_.ordinal());
  }
  return {status, source_, address_};
}

Status DeviceSupply::attempt(Margin margin) {
  while (true) {
    driver::Gate::wait_while_away();
    const Status status = attempt_once(margin);
    if (!status.is_short() || !driver::Gate::keeps_off_card()) return status;
  }
}

Status DeviceSupply::attempt_once(Margin margin) {
  const auto grows = [&](Request::Preference preference) {
    return request_.preference == preference &&
           took(Grant::Source::kPool, device_.pool()->map_and_allocate(bytes_in_pool(), owner_in_pool()));
  };
  if (grows(Request::Preference::kPoolFirst)) return CUDA_SUCCESS;
  if (waits_for_pool()) {
    const bool is_over_limit =
        device_.room_after_giving_back() < round_up(request_.bytes, device_.pool()->geometry().chunk_bytes);
    return is_over_limit ? Status({Shortage::Of::kLimit, device_.ordinal(), request_.bytes})
                         : CUDA_ERROR_OUT_OF_MEMORY;
  }
  const Status status = driver_(margin);
  return status.is_short() && grows(Request::Preference::kDriverFirst) ? CUDA_SUCCESS : status;
}

// A block of the driver's can never leave the card. So a process that takes turns has its neighbours make
// room for whole chunks first.
bool DeviceSupply::waits_for_pool() {
  if (!waits_for_pool_) {
    waits_for_pool_ = request_.preference == Request::Preference::kPoolFirst &&
                      device_.shared_.settings.swap > 0 && SwapWait::is_possible(device_);
  }
  return *waits_for_pool_;
}

bool DeviceSupply::await_swap(const Shortage& shortage, Margin margin) {
  SwapWait::End end = SwapWait::End::kNoProspect;
  if (!swap_wait_ && Clock::now() >= no_waiting_until && SwapWait::is_possible(device_))
    swap_wait_.emplace(device_, *this);
  if (swap_wait_) end = swap_wait_->await(shortage, margin);
  if (end == SwapWait::End::kInterrupted) no_waiting_until = Clock::now() + timeouts::kAfterInterrupt;
  if (end == SwapWait::End::kTryAgain) return true;
  swap_wait_.reset();
  return std::exchange(waits_for_pool_, false).value_or(false);
}

void DeviceSupply::stop_awaiting_swap(bool is_served) {
  if (swap_wait_ && is_served) swap_wait_->served();
  swap_wait_.reset();
}

bool DeviceSupply::take_mapped() {
  return took(Grant::Source::kPool, device_.pool()->allocate(bytes_in_pool(), owner_in_pool()));
}

bool DeviceSupply::take_mapped_spill() {
  pool::Pool& spill_pool = *device_.spill_pool();
  return !is_for_handle() && request_.bytes <= spill_pool.geometry().card_bytes &&
         took(Grant::Source::kSpill, spill_pool.allocate(request_.bytes, request_.owner));
}

bool DeviceSupply::spill_handle() {
  return device_.host_.reserve(request_.bytes, *request_.on_host) == CUDA_SUCCESS;
}

// The front of the block gets what the card still has, and the host has the rest.
bool DeviceSupply::spill_block() {
  give_back(pool::Pool::kEverything);
  return took(Grant::Source::kSpill, device_.spill_pool()->map_and_allocate(request_.bytes, request_.owner));
}

bool DeviceSupply::spill() {
  driver::Gate::wait_while_away();
  if (take_mapped_spill()) return true;
  pool::Pool& spill_pool = *device_.spill_pool();
  // Asked first, so that a request that cannot fit does not cost the pool its idle chunks.
  std::string shortage = spill_shortage();
  if (shortage.empty() && request_.bytes <= spill_pool.geometry().card_bytes) {
    if (is_for_handle() ? spill_handle() : spill_block()) {
      static constinit std::atomic<bool> announced = false;
      if (device_.host_.held() == 0 || announced.exchange(true)) return true;
      log::warn(
          "device %d: spilling to host memory, as there is no room for an allocation of %s. Work on "
          "spilled memory is many times slower. HBMSHIM_SPILL allows %s; hbmshim status shows how much "
          "is used",
          device_.ordinal(), size_text(request_.bytes).c_str(),
          size_text(device_.shared_.settings.spill).c_str());
      return true;
    }
    shortage = spill_shortage();
  }
  static constinit log::Sparingly message;
  if (message.is_due()) {
    log::warn("device %d: cannot spill an allocation of %s: %s", device_.ordinal(),
              size_text(request_.bytes).c_str(),
              shortage.empty() ? "the driver has no more host memory to give" : shortage.c_str());
  }
  return false;
}

// Why the host cannot take the part of the request that the card has no room for; empty if it can.
std::string DeviceSupply::spill_shortage() {
  pool::Pool& spill_pool = *device_.spill_pool();
  spill_pool.give_back(pool::Pool::kEverything);
  if (is_for_handle()) return device_.host_.shortage(request_.bytes);
  const pool::MemorySnapshot now = snapshot().value_or(pool::MemorySnapshot{});
  pool::Reach reach = pool::spill_margin(device_.card().bytes, now.allowance.limit);
  reach.idle = true;
  const std::uint64_t on_host =
      saturating_sub(std::min(request_.bytes, pool::Pool::kEverything / 2), now.obtainable(reach));
  return device_.host_.shortage(round_up(on_host, spill_pool.geometry().chunk_bytes));
}

std::uint64_t DeviceSupply::bytes_in_pool() const {
  return request_.borrower != nullptr ? streams::StreamMemory::loan_size(request_.bytes) : request_.bytes;
}

void* DeviceSupply::owner_in_pool() const {
  return request_.borrower != nullptr ? static_cast<void*>(&heap::loan_owner) : request_.owner;
}

bool DeviceSupply::took(Grant::Source source, CUdeviceptr address) {
  if (address == 0) return false;
  source_ = source;
  address_ = address;
  return true;
}

std::uint64_t DeviceSupply::capacity() { return device_.capacity(); }

std::optional<pool::MemorySnapshot> DeviceSupply::snapshot() {
  auto now = device_.snapshot_in_any_context();
  if (!now) return now;
  const meeting::Neighbours& neighbours = device_.presence().neighbours();
  const meeting::Standing& standing = device_.shared_.standing;
  now->neighbours = neighbours.spare(meeting::Neighbours::Count::kPossible);
  // On the card, MemorySnapshot::evictable covers it.
  if (now->allowance.others > 0)
    now->swappable =
        neighbours.swappable(standing.tenure(), device_.mover().can_move(), standing.max_priority());
  return now;
}

std::uint64_t DeviceSupply::give_back(std::uint64_t bytes) {
  if (device_.pool() != nullptr) device_.pool()->hold_off();
  return device_.give_back(bytes);
}

std::uint64_t DeviceSupply::split(std::uint64_t bytes, Urgency urgency) {
  if (device_.pool() == nullptr) return 0;
  Mover::Yield yield = device_.mover().take_back_holes(*device_.pool(), bytes, urgency);
  if (!yield.obstacle.empty()) last_split_ = yield;
  return yield.freed;
}

bool DeviceSupply::ask_neighbours(Shortage::Of of, meeting::Offer offer) {
  meeting::Neighbours& neighbours = device_.presence().neighbours();
  neighbours.keep_seat();
  if (!neighbours.are_there()) return false;
  using To = meeting::Request::To;
  question_.emplace(neighbours, of == Shortage::Of::kLimit ? To::kGroup : To::kCard, offer);
  return true;
}

void DeviceSupply::stop_asking(bool in_vain) {
  const std::string holders = in_vain && question_ ? question_->give_up() : "";
  question_.reset();
  static constinit log::Sparingly message;
  if (!holders.empty() && message.is_due())
    log::warn("device %d: asked for unused memory, and had no answer from %s", device_.ordinal(),
              holders.c_str());
}

Supply::Room DeviceSupply::room() {
  if (std::optional<pool::MemorySnapshot> now = snapshot()) {
    now->idle += device_.unused_in_caches();
    return {now->on_card(pool::kUnusedReach), now->under_limit(pool::kUnusedReach)};
  }
  // It is the context that the process waits for, and an attempt to make one is dear.
  if (!watch_) watch_ = driver::ProcessWatch::open(driver::uuid_text(device_.card().uuid));
  const auto used = watch_ ? watch_->used_bytes() : std::nullopt;
  const pool::MemorySnapshot now{
      .free = saturating_sub(device_.card().bytes, used.value_or(0)),
      .allowance = device_.quota().allowance(),
      .neighbours = device_.presence().neighbours().spare(meeting::Neighbours::Count::kPossible)};
  return {used ? std::optional(saturating_sub(now.on_card(pool::kUnusedReach), device_.context_bytes_))
               : std::nullopt,
          now.under_limit(pool::kUnusedReach)};
}

void DeviceSupply::begin_wait(const Shortage& shortage, Clock::duration longest) {
  if (Clock::now() < no_waiting_until) return;
  const std::string way_out =
      (interrupt_.emplace().is_possible() ? "Ctrl-C or kill " : "kill ") + std::to_string(getpid());
  log::warn(
      "device %d: waiting up to %.1f s for %s, as %s; hbmshim status shows who holds what, and %s ends the "
      "wait",
      device_.ordinal(), std::chrono::duration<double>(longest).count(),
      shortage.bytes > 0 ? size_text(shortage.bytes).c_str() : "room",
      shortage.of == Shortage::Of::kLimit ? "the limit is reached" : "the card is full", way_out.c_str());
  waits_for_ = std::min(shortage.bytes, device_.card().bytes);
  device_.presence().neighbours().publish([&](meeting::SeatRecord& record) {
    record.waits_for += waits_for_;
    if (record.waiting_calls++ == 0) record.waiting_since = time(nullptr);
  });
}

bool DeviceSupply::pause(Clock::duration duration) {
  if (!interrupt_) return false;
  if (device_.presence().company() == nullptr)
    device_.presence().neighbours().keep_seat();  // no lookout does
  if (interrupt_->sleep(duration)) return true;
  no_waiting_until = Clock::now() + timeouts::kAfterInterrupt;
  return false;
}

void DeviceSupply::end_wait() {
  if (!interrupt_) return;
  device_.presence().neighbours().publish([&](meeting::SeatRecord& record) {
    record.waits_for -= waits_for_;
    --record.waiting_calls;
  });
  interrupt_.reset();
}

// What stays queued must keep the GPU busy while this thread wakes up and launches more.
bool DeviceSupply::has_backlog() {
  const std::uint64_t backlog = request_.owner->deferred_frees().backlog();
  return backlog > std::max(256 * kMiB, 2 * request_.bytes) && backlog > device_.pool()->usage().live / 8;
}

}  // namespace hbmshim::memory
