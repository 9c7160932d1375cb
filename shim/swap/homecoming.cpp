#include "shim/swap/homecoming.h"

#include <algorithm>

#include "shim/base/host_memory.h"
#include "shim/base/scope_exit.h"
#include "shim/meeting/request.h"
#include "shim/pool/swapping.h"
#include "text/size.h"

namespace hbmshim::swap {
namespace {

// A process that left with its limit full must not be kept out by what the driver has taken since.
constexpr std::uint64_t kOverheadAllowed = 32 * kMiB;

std::uint64_t swapped_on(const memory::DeviceMemory& device) {
  return device.bytes_at(pool::Place::kSwapped);
}

}  // namespace

Homecoming::Homecoming(Journey& journey) : journey_(journey) {
  for (memory::DeviceMemory* device : journey.devices) {
    if (device->presence().known_neighbours() != nullptr) cards_.push_back({device});
  }
}

Homecoming::Room Homecoming::room_on(Card& card) {
  memory::DeviceMemory& device = *card.device;
  std::size_t free = 0;
  std::size_t total = 0;
  failure_ = journey_.cargo.in_context(
      device, [&](work::Context* /*context*/) { return driver::cuMemGetInfo_v2(&free, &total); });
  const quota::Allowance allowance = device.quota().allowance();
  const std::uint64_t needed = swapped_on(device);
  const std::uint64_t allowed = kOverheadAllowed + journey_.overdrafts[device.ordinal()];
  const std::uint64_t over = saturating_sub(needed + allowance.overdraft, allowance.room);
  return {free, saturating_sub(needed, free), over > allowed ? over : 0};
}

void Homecoming::shed_holes(Card& card) {
  const memory::Standstill standstill({&card.device, 1}, timeouts::kOwnThreads.timeout);
  if (!standstill.obstacle().empty()) return;
  for (pool::Pool* pool : standstill.pools_of(*card.device)) {
    pool::Swapping(*pool).give_back_idle();
    pool::Swapping(*pool).shed_holes();
  }
  card.has_shed_holes = true;
}

void Homecoming::ask_for_unused(Card& card, bool is_of_limit) {
  using meeting::Request;
  for (const meeting::Offer offer : {meeting::Offer::kIdleChunks, meeting::Offer::kHoles}) {
    Request request(card.device->presence().neighbours(),
                    is_of_limit ? Request::To::kGroup : Request::To::kCard, offer);
    bool has_room = false;
    if (!poll_until(timeouts::kNeighbours,
                    [&] { return (has_room = room_on(card).lacks() == 0) || request.is_answered(); }))
      request.give_up();
    if (has_room) return;
  }
  card.no_asking_until = Clock::now() + timeouts::kRestWithoutObstacle;
}

// Two jobs with ranks on two cards can each hold one, and spin there for the rank that is away.
bool Homecoming::may_use_host(const Card& card, bool has_prospect, std::uint64_t lacks) const {
  if (!card.waiter->is_deadlocked())
    return !has_prospect && journey_.shared.settings.spill > 0 && card.device->host().room() >= lacks;
  return host_room(card.device->host().node(), journey_.shared.spill_budget.used()).bytes >= lacks;
}

bool Homecoming::is_ready(Card& card) {
  memory::DeviceMemory& device = *card.device;
  meeting::Neighbours& neighbours = device.presence().neighbours();
  card.for_card = swapped_on(device);
  if (card.for_card == 0) return true;
  // An allocation that was waiting lets go of its place as soon as it finds the process away.
  if (card.waiter == nullptr)
    card.waiter = meeting::Waiter::join(neighbours, journey_.shared.standing, card.for_card);
  if (card.waiter == nullptr) return false;

  Room room = room_on(card);
  if (failure_ != CUDA_SUCCESS) return false;
  if (room.lacks() == 0) {
    const meeting::Waiter::Lack more{0, card.extra, false, device.held_by_others(room.free)};
    if (room.free < card.for_card + card.extra && card.waiter->advance(more) && card.waiter->is_asking())
      return false;
    if (!card.waiter->must_give_way()) return true;
    explain(card, room);
    return false;
  }

  const bool is_of_limit = room.lacks_under_limit > 0;
  const std::uint64_t lacks = is_of_limit ? room.lacks_under_limit : room.lacks_on_card;
  const meeting::Spare spare = neighbours.spare(meeting::Neighbours::Count::kPossible);
  const std::uint64_t unused = is_of_limit ? spare.in_group : spare.on_card;
  const bool may_ask = !card.waiter->is_asking() && Clock::now() >= card.no_asking_until;
  if (unused >= lacks && may_ask) {
    ask_for_unused(card, is_of_limit);
    return false;
  }
  const int gifts = card.waiter->gifts();
  // A holder's unused memory goes with its live memory. Where that is not enough, this process's own holes
  // go.
  const bool has_prospect = card.waiter->advance(
      {saturating_sub(lacks, unused), lacks + card.extra, is_of_limit,
       is_of_limit ? device.quota().allowance().others : device.held_by_others(room.free)});
  if (card.waiter->is_asking() || card.waiter->gifts() > gifts) {
    last_event_ = Clock::now();
    return false;
  }
  if (!card.has_shed_holes && (!has_prospect || card.waiter->is_stuck())) {
    shed_holes(card);
    return false;
  }
  explain(card, room);
  const std::uint64_t margin = pool::spill_margin(device.capacity(), ledger::kNoLimit).card_margin;
  const std::uint64_t for_host = std::min(room.lacks() + margin, card.for_card);
  card.for_card -= for_host;
  return may_use_host(card, has_prospect, for_host);
}

void Homecoming::explain(const Card& card, const Room& room) {
  const std::optional<meeting::Seat>& awaited = card.waiter->awaited();
  obstacle_ = room.lacks() == 0 ? "the room is being made for another process"
                                : std::string(room.lacks_under_limit > 0 ? "the limit" : "the card") +
                                      " lacks " + size_text(room.lacks());
  if (Clock::now() - start_ < timeouts::kSilence || std::exchange(has_warned_, true)) return;
  log::warn("device %d: waiting to come back%s, as %s; hbmshim status shows who holds what",
            card.device->ordinal(), awaited ? (" until " + awaited->describe() + " makes way").c_str() : "",
            obstacle_.c_str());
}

bool Homecoming::bring_back() {
  const memory::Standstill standstill(journey_.devices, timeouts::kOwnThreads.timeout);
  obstacle_ = standstill.obstacle();
  if (!obstacle_.empty()) return false;
  const auto progress = [&](std::uint64_t done, std::uint64_t total) {
    journey_.log.progress(done, total);
    return true;
  };
  for (Card& card : cards_) {
    memory::DeviceMemory& device = *card.device;
    const Clock::time_point start = Clock::now();
    for (pool::Pool* pool : standstill.pools_of(device)) pool::Swapping(*pool).give_back_idle();
    const Parcel::List parcels = parcels_at(pool::Place::kSwapped, device, standstill);
    if (parcels.empty()) continue;
    const std::uint64_t needed = std::min(card.for_card, swapped_on(device));
    quota::Charge charge = device.quota().charge(
        saturating_sub(needed, kOverheadAllowed + journey_.overdrafts[device.ordinal()]));
    failure_ = charge.status() == CUDA_SUCCESS
                   ? journey_.cargo.unpack(device, parcels, needed, charge, progress, card.figures)
                   : charge.status().code;
    card.took += Clock::now() - start;
    if (failure_ == CUDA_ERROR_OUT_OF_MEMORY)
      card.extra = std::min(std::max(2 * card.extra, 32 * kMiB), kGiB);
    if (failure_ != CUDA_SUCCESS) return false;
  }
  return true;
}

std::optional<Clock::duration> Homecoming::advance() {
  bool are_ready = true;
  failure_ = CUDA_SUCCESS;
  for (Card& card : cards_) are_ready = failure_ == CUDA_SUCCESS && is_ready(card) && are_ready;

  journey_.is_about_to_end = are_ready;
  const ScopeExit settle([&] { journey_.is_about_to_end = false; });
  // Once the driver has shut down, the held calls must get its error.
  if ((are_ready && bring_back()) || failure_ == CUDA_ERROR_DEINITIALIZED) {
    const Clock::time_point called_at = journey_.called_at;
    const Clock::duration held =
        called_at != Clock::time_point{} ? Clock::now() - called_at : Clock::duration{};
    for (Card& card : cards_) {
      if (card.waiter != nullptr) card.waiter->served();
      card.waiter.reset();
    }
    journey_.end();
    journey_.log.publish([](meeting::SwapRecord& record) { record.set_obstacle(""); });
    for (const Card& card : cards_) journey_.log.returned(*card.device, card.figures, card.took, held);
    return std::nullopt;
  }
  if (failure_ != CUDA_SUCCESS)
    obstacle_ = std::string("coming back failed with ") + driver::error_name(failure_);
  static constinit log::Sparingly message;
  if (failure_ != CUDA_SUCCESS && failure_ != CUDA_ERROR_OUT_OF_MEMORY && message.is_due())
    log::warn("%s; trying again", obstacle_.c_str());
  journey_.log.publish([&](meeting::SwapRecord& record) { record.set_obstacle(obstacle_); });
  return std::clamp((Clock::now() - last_event_) / 10, timeouts::kWaiterPause, timeouts::kLongestWaiterPause);
}

}  // namespace hbmshim::swap
