#include "shim/uvm/event_router.h"

#include "shim/base/units.h"

namespace hbmshim::uvm {
namespace {

// Records come within a second. These bound the memory of a program that allocates without end.
constexpr std::uint64_t kRememberNs = 10'000'000'000;
constexpr std::size_t kMostRemembered = 32768;

// A fault names the start of a page, which may be another allocation's.
constexpr std::uint64_t kFaultPage = 4096;

}  // namespace

EventRouter::EventRouter(trace::Recorder& recorder, bool summarises) : recorder_(recorder) {
  if (summarises) summary_.emplace();
}

std::uint64_t EventRouter::define(const trace::Region& region) {
  recorder_.write(region);
  const std::uint64_t id = ++regions_;
  if (summary_) summary_->open(id, region);
  return id;
}

void EventRouter::begin(const trace::Region& region, const void* owner) {
  const std::lock_guard lock(mutex_);
  const std::uint64_t now_ns = recorder_.journal().now_ns();
  for (const RegionHistory::Region& old : known_.live_in(region.address, region.address + region.bytes)) {
    const bool same_place = old.address == region.address && old.bytes == region.bytes;
    if (region.kind == trace::RegionKind::kVariable && same_place) return;  // looked up once more
    end_now(old, now_ns);
  }
  // A variable is filled when its module is loaded, before anybody asks for its address.
  const std::uint64_t since_ns = region.kind == trace::RegionKind::kVariable ? last_end_ns_ : now_ns;
  ++live_;
  known_.add({define(region), region.address, region.bytes, since_ns, RegionHistory::kForever, owner});
}

void EventRouter::end(std::uint64_t address, std::uint64_t regions_before) {
  const std::lock_guard lock(mutex_);
  for (const RegionHistory::Region& region : known_.live_in(address, address + 1)) {
    if (region.id <= regions_before) end_now(region, recorder_.journal().now_ns());
  }
}

void EventRouter::owner_ended(const void* owner) {
  const std::lock_guard lock(mutex_);
  for (const RegionHistory::Region& region : known_.live_in(0, RegionHistory::kForever)) {
    if (region.owner == owner) end_now(region, recorder_.journal().now_ns());
  }
}

void EventRouter::end_now(const RegionHistory::Region& region, std::uint64_t now_ns) {
  known_.end(region.address, now_ns);
  --live_;
  last_end_ns_ = now_ns;
  recorder_.write(trace::RegionEnd{region.id});
  while (const auto old = known_.forget_one(known_.ended_count() > kMostRemembered
                                                ? RegionHistory::kForever
                                                : saturating_sub(now_ns, kRememberNs))) {
    forgotten_until_ns_ = old->until_ns;
    if (summary_) summary_->settle(old->id);
  }
}

std::vector<RegionHistory::Piece> EventRouter::locate(std::uint64_t address, std::uint64_t bytes,
                                                      std::uint64_t time_ns, const Stranger* stranger) {
  using enum trace::RegionKind;
  std::vector<RegionHistory::Piece> pieces = known_.cut(address, bytes, time_ns);
  if (pieces.empty()) pieces = nameless_.cut(address, bytes, time_ns);
  if (!pieces.empty() || stranger == nullptr) return pieces;

  // The driver speaks of the present, when an allocation may have taken the place of a forgotten one.
  const std::uint64_t end = stranger->address + stranger->bytes;
  const bool is_vacant =
      known_.live_in(stranger->address, end).empty() && nameless_.live_in(stranger->address, end).empty();
  if (stranger->kind == kVariable && is_vacant) {
    const std::uint64_t id =
        define({.kind = kVariable, .address = stranger->address, .bytes = stranger->bytes});
    nameless_.add({id, stranger->address, stranger->bytes});
    return {{id, address, bytes}};
  }
  const bool is_system = stranger->kind == kSystem && time_ns >= forgotten_until_ns_;
  std::uint64_t& id = is_system ? system_ : unknown_;
  if (id == 0) id = define({.kind = is_system ? kSystem : kUnknown});
  return {{id, address, bytes}};
}

bool EventRouter::add(trace::PageEvent event, const Stranger* stranger) {
  const std::lock_guard lock(mutex_);
  const bool divides = is_transfer(event.kind) && event.amount > 0;
  const std::vector<RegionHistory::Piece> pieces =
      locate(event.address, divides ? event.amount : kFaultPage, event.start_ns, stranger);
  if (pieces.empty()) return false;
  if (!divides) {
    event.region = pieces.front().region;
    write(event);
    return true;
  }
  const double ns_per_byte = static_cast<double>(event.duration_ns) / static_cast<double>(event.amount);
  std::uint64_t rest_ns = event.duration_ns;
  for (const RegionHistory::Piece& piece : pieces) {
    const auto share_ns = static_cast<std::uint64_t>(ns_per_byte * static_cast<double>(piece.bytes));
    event.region = piece.region;
    event.address = piece.address;
    event.amount = piece.bytes;
    event.duration_ns = &piece == &pieces.back() ? rest_ns : std::min(share_ns, rest_ns);
    rest_ns -= event.duration_ns;
    write(event);
    event.continues = true;
  }
  return true;
}

bool EventRouter::add(trace::Hint hint, const Stranger* stranger) {
  const std::lock_guard lock(mutex_);
  const std::vector<RegionHistory::Piece> pieces =
      locate(hint.address, 1, recorder_.journal().now_ns(), stranger);
  if (pieces.empty()) return false;
  hint.region = pieces.front().region;
  write(hint);
  return true;
}

std::optional<Summary::Result> EventRouter::result() const {
  const std::lock_guard lock(mutex_);
  return summary_ ? std::optional(summary_->result()) : std::nullopt;
}

}  // namespace hbmshim::uvm
