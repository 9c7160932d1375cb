#include "shim/memory/room_wait.h"

#include <algorithm>

#include "shim/base/scope_exit.h"

namespace hbmshim::memory {

// Splitting a whole card takes seconds, so the wait starts again for as long as memory comes.
bool wait_for_answers(Supply& supply, const Timer& timer, FunctionRef<bool()> attempt) {
  const auto room = [&] { return supply.snapshot().value_or(pool::MemorySnapshot{}).obtainable({}); };
  bool served = false;
  const auto is_over = [&] { return (served = attempt()) || supply.have_all_answered(); };
  poll_while_rising(timeouts::kNeighbours, is_over, room, timer);
  return served;
}

// A search asks NVML and every member of the group, so a waiter mostly just reads the figures.
bool wait_for_room(Supply& supply, const Timer& timer, const Shortage& shortage, Clock::time_point deadline,
                   FunctionRef<bool()> search) {
  const Clock::time_point start = timer.now();
  if (start >= deadline || shortage.bytes > supply.capacity()) return false;
  supply.begin_wait(shortage, deadline - start);
  const ScopeExit end([&] { supply.end_wait(); });

  std::optional<std::uint64_t> room_at_search;
  Clock::duration waited_at_search{};
  for (Clock::time_point now = start; now < deadline; now = timer.now()) {
    const Clock::duration pause =
        std::clamp((now - start) / 10, timeouts::kWaitPause, timeouts::kLongestWaitPause);
    if (!supply.pause(std::min(pause, deadline - now))) return false;
    now = timer.now();

    if (shortage.bytes > supply.capacity()) return false;
    const auto [on_card, under_limit] = supply.room();
    const auto room = on_card ? std::optional(std::min(*on_card, under_limit)) : std::nullopt;
    const bool has_chance = !room || (*room >= shortage.bytes && room != room_at_search);
    const bool is_due = now - start >= waited_at_search + std::min(waited_at_search, timeouts::kRarestSearch);
    if (now < deadline && (under_limit < shortage.bytes || (!has_chance && !is_due))) continue;
    if (search()) return true;
    room_at_search = room;
    waited_at_search = now - start;
  }
  return false;
}

}  // namespace hbmshim::memory
