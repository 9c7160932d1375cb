// Splits or moves one of each pool's busy extents every few milliseconds, and counts the moves on stderr at
// exit.
#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <random>

#include "shim/base/background.h"
#include "shim/runtime/runtime.h"

namespace hbmshim {
namespace {

constexpr auto kInterval = std::chrono::milliseconds(3);

constinit std::atomic<std::uint64_t> moves = 0;

// Returns how many extents have moved.
std::uint64_t move_one(runtime::Runtime& runtime, memory::DeviceMemory& device, std::mt19937& random) {
  pool::Pool& pool = *device.pool();
  std::vector<pool::Extent> busy = pool.backing().extents(0, pool.geometry().address_bytes());
  std::erase_if(busy, [&](const pool::Extent& extent) {
    for (std::uint64_t offset = extent.offset; offset < extent.end(); offset += heap::kPage) {
      if (pool.find(pool.backing().base() + offset)) return extent.pins != 0;
    }
    return true;
  });
  if (busy.empty()) return 0;
  const std::uint64_t offset = busy[random() % busy.size()].offset;
  if constexpr (PAUSES) {
    const std::uint64_t before = device.mover().totals().splits;
    device.mover().move(pool, {&offset, 1}, pool::Pool::kEverything, memory::Urgency::kWanted);
    return device.mover().totals().splits - before;
  }
  pool::SplitFigures figures;
  runtime.contexts().in_any(device.ordinal(), [&] { pool::Splitter(pool).split(offset, figures); });
  return figures.splits;
}

void keep_moving() {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): a failure should repeat
  while (true) {
    sleep_for(kInterval);
    runtime::Runtime* runtime = runtime::Runtime::active();
    if (runtime == nullptr) continue;
    const auto pass = enter_driver();
    if (!pass) return;
    for (const auto& device : runtime->devices()) {
      if (device->pool() != nullptr) moves += move_one(*runtime, *device, random);
    }
  }
}

[[gnu::constructor]] void start() { start_background_thread("hbmshim-restless", keep_moving); }

[[gnu::destructor]] void count() {
  if (runtime::Runtime::active() != nullptr)
    std::fprintf(stderr, "restless: %" PRIu64 " moves\n", moves.load());
}

}  // namespace
}  // namespace hbmshim
