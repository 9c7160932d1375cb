// The pool's own figures. All are 0 where there is no pool.
#pragma once

#include <hbmshim.h>

#include <chrono>
#include <thread>

#include "support/timing.h"

namespace holes {

inline hbmshim_stats pool_state() {
  hbmshim_stats stats{};
  const hbmshim_status status = hbmshim_get_stats(0, &stats, sizeof stats);
  CHECK(status == HBMSHIM_SUCCESS || status == HBMSHIM_ERROR_NOT_LOADED);
  return stats;
}

inline bool has_pool() { return pool_state().chunk_bytes > 0; }

inline std::size_t hole_bytes() {
  const hbmshim_stats now = pool_state();
  return now.mapped_bytes - now.live_bytes - now.idle_bytes;
}

// For when every block has been freed. The keeper releases the pieces of split chunks in the background.
inline void wait_for_whole_chunks() {
  constexpr double kGiveUpSeconds = 20;
  for (const support::Stopwatch watch; has_pool();) {
    const hbmshim_stats now = pool_state();
    if (now.idle_bytes == now.mapped_bytes && now.mapped_bytes % now.chunk_bytes == 0) return;
    if (watch.seconds() > kGiveUpSeconds) {
      support::fail("the empty pool keeps pieces: " + std::to_string(now.mapped_bytes) + " bytes mapped, " +
                    std::to_string(now.idle_bytes) + " idle, " + std::to_string(now.live_bytes) + " live");
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
}

}  // namespace holes
