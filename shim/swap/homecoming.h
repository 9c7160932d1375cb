// Finds room for all that a process has swapped, and then brings it back.
#pragma once

#include "shim/meeting/waiter.h"
#include "shim/swap/journey.h"

namespace hbmshim::swap {

// It takes nothing until every card has room, so it never holds half.
class Homecoming {
 public:
  explicit Homecoming(Journey& journey);

  // Returns how long to wait before the next try, or nothing once the process is back.
  std::optional<Clock::duration> advance();

 private:
  struct Card {
    memory::DeviceMemory* device;
    std::unique_ptr<meeting::Waiter> waiter;
    bool is_stuck = false;
    std::uint64_t host_room = 0;  // for what is not for the card
    std::uint64_t for_card = 0;   // the rest comes back in host memory
    std::uint64_t extra = 0;      // that the driver seems to need beyond its own figure
    bool has_shed_holes = false;
    Clock::time_point no_asking_until;
    Cargo::Figures figures;
    Clock::duration took{};
  };
  struct Room {
    std::uint64_t free = 0;
    std::uint64_t under_limit = 0;
    std::uint64_t lacks_on_card = 0;
    std::uint64_t lacks_under_limit = 0;

    std::uint64_t lacks() const { return std::max(lacks_on_card, lacks_under_limit); }
  };

  Room room_on(Card& card);
  bool is_ready(Card& card);
  void shed_holes(Card& card);
  void ask_for_unused(Card& card, bool is_of_limit);
  std::uint64_t room_on_host(const Card& card) const;
  void explain(const Card& card, const Room& room);
  // Returns whether something has changed, or is about to.
  bool ask_for_room(Card& card, const Room& room);
  bool bring_back(Card& card, const memory::Standstill& standstill);
  bool bring_back();
  void finish();

  Journey& journey_;
  const Clock::time_point start_ = Clock::now();
  Clock::time_point last_event_ = start_;
  std::vector<Card> cards_;
  CUresult failure_ = CUDA_SUCCESS;
  std::string obstacle_;
  bool has_warned_ = false;
};

}  // namespace hbmshim::swap
