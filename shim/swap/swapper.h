// Decides when the process leaves its cards and comes back: on an order, for a neighbour, or at its own wish.
#pragma once

#include "shim/meeting/order.h"
#include "shim/swap/homecoming.h"

namespace hbmshim::swap {

// One for the process, and never destroyed. Its thread starts when it is first needed. Thread-safe.
class Swapper {
 public:
  explicit Swapper(std::vector<memory::DeviceMemory*> devices);

  // Another process has addressed this one. No lock may be held.
  void wake();
  // Until the next GPU call. Returns the obstacle, if any. No lock may be held.
  std::string swap_out();

 private:
  static void wait_while_away();
  static void on_signal(int signal);
  bool start();
  void run();
  // These need mutex_. The first returns how long to wait before the next.
  Clock::duration step();
  void take_orders(const meeting::Neighbours& neighbours);
  void obey(meeting::Order& order);
  void answer_questions(memory::DeviceMemory& device);
  meeting::Answer make_way(memory::DeviceMemory& device, const meeting::Seat& waiter);

  static inline constinit Swapper* instance_ = nullptr;

  Journey journey_;
  std::atomic<bool> is_started_ = false;

  Ranked<Rank::kSwapper> mutex_;  // for the rest
  std::optional<Homecoming> homecoming_;
  bool is_resumed_ = false;
  std::set<meeting::Id> obeyed_;
};

}  // namespace hbmshim::swap
