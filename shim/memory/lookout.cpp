#include "shim/memory/lookout.h"

#include "shim/base/background.h"
#include "shim/base/log.h"
#include "shim/base/timeouts.h"
#include "shim/driver/gate.h"

namespace hbmshim::memory {
namespace {

// A list that only grows, and is read without a lock.
struct Ward {
  Presence& presence;
  std::function<bool()> has_news;
  const Ward* next;
};
constinit std::atomic<const Ward*> wards = nullptr;

void tell_of_gpu_call() noexcept {
  for (const Ward* ward = wards; ward != nullptr; ward = ward->next) ward->presence.note_gpu_call();
}

void keep_watch() {
  while (true) {
    try {
      const bool has_rung = meeting::wait_for_ring(timeouts::kLookout);
      const auto pass = enter_driver();
      if (!pass) return;
      for (const Ward* ward = wards; ward != nullptr; ward = ward->next) {
        if (has_rung) ward->presence.wake();  // first, since a look may have to wait for the driver
      }
      for (const Ward* ward = wards; ward != nullptr; ward = ward->next) {
        if (ward->has_news()) ward->presence.wake();
      }
      if (!has_rung) continue;
    } catch (const std::exception& error) {
      log::debug("the lookout skips a look: %s", error.what());
    }
    sleep_for(timeouts::kKeeperRound);  // anybody can ring, and as often as they like
  }
}

}  // namespace

bool start_lookout(Presence& presence, std::function<bool()> has_news) {
  auto* ward = new Ward{presence, std::move(has_news), wards};
  while (!wards.compare_exchange_weak(ward->next, ward)) {
  }
  static constinit std::atomic<bool> is_started = false;
  return is_started.exchange(true) || (is_started = start_background_thread("hbmshim-lookout", keep_watch));
}

void watch_for_gpu_calls() { driver::Gate::on_next_call(tell_of_gpu_call); }

}  // namespace hbmshim::memory
