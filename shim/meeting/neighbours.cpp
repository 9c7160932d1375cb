#include "shim/meeting/neighbours.h"

#include <algorithm>

#include "shim/base/log.h"
#include "shim/base/processes.h"
#include "shim/config/printable.h"
#include "shim/meeting/turns.h"

namespace hbmshim::meeting {

Neighbours::Neighbours(const std::string& runtime_dir, const Self& self)
    : uuid_(self.uuid),
      card_(card_topic(uuid_)),
      topics_{card_},
      roster_(meeting_place(runtime_dir)),
      place_(roster_.path(), !self.group_user),
      seat_(roster_.path(), uuid_),
      record_{.pid = getpid(), .pid_namespace = pid_namespace(), .card_bytes = self.card_bytes} {
  if (!self.group.empty()) {
    topics_.push_back(topic_of(Hash().add(uuid_).add(self.group).add(self.group_user.value_or(-1))));
    record_.group_topic = topics_.back();
    self.group.copy(record_.group.data(), record_.group.size());
  }
  roster_.set({Mark::kPresent, card_, id_}, true);
  if (const int error = attach(); error != 0) {
    log::warn(
        "cannot trade idle GPU memory with other processes (%s: %s); HBMSHIM_RUNTIME_DIR names another "
        "folder",
        config::in_quotes(roster_.path()).c_str(), log::error_text(error).c_str());
    return;
  }
  sweep_seats(roster_.path());
  seat_.keep(record_);
}

int Neighbours::attach() {
  const int error = roster_.attach();
  if (error != ENOENT) return error;
  const int making = place_.restore();
  return making == 0 ? roster_.attach() : making;
}

void Neighbours::publish(FunctionRef<void(SeatRecord&)> change) {
  const std::lock_guard lock(mutex_);
  const SeatRecord before = record_;
  change(record_);
  if (record_ != before) seat_.write(record_);
}

void Neighbours::keep_seat() {
  if (attach() != 0) return;
  const std::lock_guard lock(mutex_);
  seat_.keep(record_);
}

Spare Neighbours::spare(Count count) const {
  Spare spare;
  const auto add = [&](const Seat& seat, std::uint64_t bytes) {
    if (seat.is_silent) return;
    spare.on_card += bytes;
    if (is_in_group(seat)) spare.in_group += bytes;
  };
  const bool is_sure = count == Count::kSure;
  for (const Seat& seat : seats_with(Mark::kOffersIdle))
    add(seat, seat.record.unused.idle + (is_sure ? 0 : seat.record.unused.in_driver_pools));
  for (const Seat& seat : seats_with(Mark::kOffersHoles))
    add(seat, is_sure ? seat.record.unused.movable_holes : seat.record.unused.holes);
  return spare;
}

std::vector<Seat> Neighbours::rivals(int max_priority) const {
  std::vector<Seat> found = seats();
  std::erase_if(found, [](const Seat& seat) { return seat.is_silent; });
  for (Seat& seat : found) {
    std::int64_t& priority = seat.record.swap.tenure.priority;
    if (seat.user != 0) priority = std::min<std::int64_t>(priority, max_priority);
  }
  return found;
}

Spare Neighbours::swappable(const Tenure& tenure, bool can_move, int max_priority) const {
  const Clock::time_point now = Clock::now();
  const Seat self{
      .id = id_,
      .record = {.swap = {.tenure = tenure,
                          .want = {.since = now, .takes_turns = can_move ? tenure.allows_swap : 0}}}};
  Spare spare;
  for (const Seat& seat : rivals(max_priority)) {
    const std::uint64_t bytes = will_make_way(seat, self, now) ? seat.record.swap.holding.swappable : 0;
    spare.on_card += bytes;
    if (is_in_group(seat)) spare.in_group += bytes;
  }
  return spare;
}

void Neighbours::dismiss_waiter() {
  publish([&](SeatRecord& record) {
    waiter_ = nullptr;
    record.swap.want = {};
  });
}

Seat Neighbours::own_seat() {
  const std::lock_guard lock(mutex_);
  return {uuid_, id_, geteuid(), record_};
}

void Neighbours::offer(Offer offer, bool offers) {
  const unsigned bit = 1U << static_cast<int>(offer);
  if (((offers ? offers_.fetch_or(bit) : offers_.fetch_and(~bit)) & bit) == (offers ? bit : 0)) return;
  for (const Topic topic : topics_) roster_.set({offer_mark(offer), topic, id_}, offers);
}

Roster::List Neighbours::open_requests(Offer offer) {
  Roster::List open;
  for (const Topic topic : topics_) {
    const Roster::List some = roster_.list(request_mark(offer), topic);
    open.ids.insert(open.ids.end(), some.ids.begin(), some.ids.end());
    open.is_jammed = open.is_jammed || some.is_jammed;
  }
  // An answer lasts only as long as its request, so that locks do not pile up.
  std::erase_if(answered_, [&](const auto& answer) {
    const bool has_ended = answer.second == offer && std::erase(open.ids, answer.first) == 0;
    if (has_ended) roster_.set({Mark::kAnswered, id_, answer.first}, false);
    return has_ended;
  });
  return open;
}

void Neighbours::answer(Offer offer, Id request) {
  answered_[request] = offer;
  roster_.set({Mark::kAnswered, id_, request}, true);
}

bool Neighbours::may_be_asked() const {
  return offers_any() && std::ranges::any_of(topics_, [&](Topic topic) {
           return roster_.has_any(Mark::kAsksIdle, topic) || roster_.has_any(Mark::kAsksHoles, topic);
         });
}

}  // namespace hbmshim::meeting
