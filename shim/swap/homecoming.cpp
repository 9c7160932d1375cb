#include "shim/swap/homecoming.h"

#include <algorithm>

#include "shim/base/background.h"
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
  for (memory::DeviceMemory* device : seated(journey.devices)) cards_.push_back({device});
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
  return {free, allowance.room, saturating_sub(needed, free), over > allowed ? over : 0};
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
    const auto is_over = [&] {
      return (has_room = room_on(card).lacks() == 0) || request.is_answered() || process_is_exiting();
    };
    const auto room = [&] { return saturating_sub(swapped_on(*card.device), room_on(card).lacks()); };
    if (!poll_while_rising(timeouts::kNeighbours, is_over, room)) request.give_up();
    if (has_room) return;
  }
  card.no_asking_until = Clock::now() + timeouts::kRestWithoutObstacle;
}

// Two jobs with ranks on two cards can each hold one, and spin there for the rank that is away. And a program
// that is told to end must not have to wait for the card.
std::uint64_t Homecoming::room_on_host(const Card& card) const {
  if (card.waiter->is_deadlocked() || journey_.is_to_end)
    return host_room(card.device->host().node(), journey_.shared.spill_budget.used()).bytes;
  return card.waiter->is_stuck() && journey_.shared.settings.spill > 0 ? card.device->host().room() : 0;
}

bool Homecoming::is_ready(Card& card) {
  memory::DeviceMemory& device = *card.device;
  meeting::Neighbours& neighbours = device.presence().neighbours();
  card.for_card = swapped_on(device);
  card.host_room = 0;
  if (card.for_card == 0) {
    card.waiter.reset();
    return true;
  }
  if (card.waiter == nullptr || !card.waiter->is_seated()) {
    neighbours.dismiss_waiter();
    card.waiter = std::make_unique<meeting::Waiter>(neighbours, journey_.shared.standing, card.for_card);
  }

  const Room room = room_on(card);
  if (failure_ != CUDA_SUCCESS) return false;
  if (room.lacks() == 0) {
    const meeting::Waiter::Lack more{0, card.extra, false, device.held_by_others(room.free), room.free, true};
    if (room.free < card.for_card + card.extra && card.waiter->advance(more) && card.waiter->is_asking())
      return false;
    if (!card.waiter->must_give_way(std::min(room.free, room.under_limit))) return true;
    explain(card, room);
    return false;
  }

  if (ask_for_room(card, room)) {
    last_event_ = Clock::now();
    return false;
  }
  explain(card, room);
  const std::uint64_t margin = pool::spill_margin(device.capacity(), ledger::kNoLimit).card_margin;
  const std::uint64_t for_host = std::min(room.lacks() + margin, card.for_card);
  card.for_card -= for_host;
  card.host_room = room_on_host(card);
  return card.host_room >= for_host;
}

bool Homecoming::ask_for_room(Card& card, const Room& room) {
  memory::DeviceMemory& device = *card.device;
  const bool is_of_limit = room.lacks_under_limit > 0;
  const std::uint64_t lacks = is_of_limit ? room.lacks_under_limit : room.lacks_on_card;
  const meeting::Spare spare = device.presence().neighbours().spare(meeting::Neighbours::Count::kPossible);
  const std::uint64_t unused = is_of_limit ? spare.in_group : spare.on_card;
  const int gifts = card.waiter->gifts();
  if (unused >= lacks && !card.waiter->is_asking() && Clock::now() >= card.no_asking_until) {
    ask_for_unused(card, is_of_limit);
    return true;
  }
  // A holder's unused memory goes with its live memory.
  card.waiter->advance({saturating_sub(lacks, unused), lacks + card.extra, is_of_limit,
                        is_of_limit ? device.quota().allowance().others : device.held_by_others(room.free),
                        std::min(room.free, room.under_limit), true});
  const bool sheds = card.waiter->is_stuck() && !card.has_shed_holes;
  if (sheds) shed_holes(card);
  return sheds || card.waiter->is_asking() || card.waiter->gifts() != gifts;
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

bool Homecoming::bring_back(Card& card, const memory::Standstill& standstill) {
  memory::DeviceMemory& device = *card.device;
  const Clock::time_point start = Clock::now();
  for (pool::Pool* pool : standstill.pools_of(device)) pool::Swapping(*pool).give_back_idle();
  const Parcel::List parcels = parcels_at(pool::Place::kSwapped, device, standstill);
  if (parcels.empty()) return true;
  // A handle goes to one place whole.
  std::uint64_t on_card = 0;
  for (const auto& parcel : parcels)
    on_card += parcel->bytes() <= card.for_card - on_card ? parcel->bytes() : 0;
  if (swapped_on(device) - on_card > card.host_room) return false;

  const auto progress = [&](std::uint64_t done, std::uint64_t total) {
    journey_.log.progress(done, total);
    return !journey_.stops_for_exit || !process_is_exiting();
  };
  quota::Charge charge = device.quota().charge(
      saturating_sub(on_card, kOverheadAllowed + journey_.overdrafts[device.ordinal()]));
  failure_ = charge.status().code;
  if (failure_ == CUDA_SUCCESS)
    failure_ = journey_.cargo.unpack(device, parcels, card.for_card, charge, progress, card.figures);
  card.took += Clock::now() - start;
  if (failure_ == CUDA_ERROR_OUT_OF_MEMORY) card.extra = std::min(std::max(2 * card.extra, 32 * kMiB), kGiB);
  return failure_ == CUDA_SUCCESS;
}

bool Homecoming::bring_back() {
  const memory::Standstill standstill(journey_.devices, timeouts::kOwnThreads.timeout);
  if (!standstill.obstacle().empty()) obstacle_ = standstill.obstacle();
  return standstill.obstacle().empty() &&
         std::ranges::all_of(cards_, [&](Card& card) { return bring_back(card, standstill); });
}

void Homecoming::finish() {
  const Clock::time_point called_at = journey_.called_at;
  const Clock::duration held =
      called_at != Clock::time_point{} ? Clock::now() - called_at : Clock::duration{};
  // Its memory shows before it leaves the line, or those behind it would find no prospect.
  journey_.log.publish([](meeting::SwapRecord& record) { record.set_obstacle(""); });
  for (Card& card : cards_) {
    if (card.waiter != nullptr) card.waiter->served();
    card.waiter.reset();
  }
  journey_.end();
  if (failure_ != CUDA_SUCCESS) return;
  for (const Card& card : cards_) journey_.log.returned(*card.device, card.figures, card.took, held);
}

std::optional<Clock::duration> Homecoming::advance() {
  bool are_ready = true;
  failure_ = CUDA_SUCCESS;
  for (Card& card : cards_) {
    const bool is_card_ready = failure_ == CUDA_SUCCESS && is_ready(card);
    card.is_stuck = !is_card_ready && card.waiter != nullptr && card.waiter->is_stuck();
    are_ready = are_ready && is_card_ready;
  }

  journey_.is_about_to_end = are_ready;
  const ScopeExit settle([&] { journey_.is_about_to_end = false; });
  // Once the driver has shut down, the held calls must get its error.
  if ((are_ready && bring_back()) || failure_ == CUDA_ERROR_DEINITIALIZED) {
    finish();
    return std::nullopt;
  }
  const bool is_failing = failure_ != CUDA_SUCCESS && failure_ != CUDA_ERROR_OUT_OF_MEMORY;
  for (const Card& card : cards_) {
    const auto is_stuck = [&](const Card& other) { return &other != &card && other.is_stuck; };
    if (card.waiter != nullptr)
      card.waiter->set_stuck_elsewhere(is_failing || std::ranges::any_of(cards_, is_stuck));
  }
  if (failure_ != CUDA_SUCCESS)
    obstacle_ = std::string("coming back failed with ") + driver::error_name(failure_);
  static constinit log::Sparingly message;
  if (is_failing && !process_is_exiting() && message.is_due())
    log::warn("%s; trying again", obstacle_.c_str());
  journey_.log.publish([&](meeting::SwapRecord& record) { record.set_obstacle(obstacle_); });
  return std::clamp((Clock::now() - last_event_) / 10, timeouts::kWaiterPause, timeouts::kLongestWaiterPause);
}

}  // namespace hbmshim::swap
