// Splits or moves one of each pool's busy extents every few milliseconds, and counts the moves on stderr at
// exit.
#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <thread>

#include "shim/base/background.h"
#include "shim/runtime/runtime.h"

namespace hbmshim {
namespace {

constexpr auto kInterval = std::chrono::milliseconds(3);

constinit std::atomic<std::uint64_t> moves = 0;

// Returns how many extents have moved.
std::uint64_t move_one(runtime::Runtime& runtime, memory::DeviceMemory& device, std::mt19937& random) {
  pool::Pool& pool = *device.pool();
  std::vector<std::uint64_t> busy = pool::Splitter(pool).plan().offsets;
  for (const pool::Extent& extent : pool.backing().extents(0, pool.geometry().address_bytes())) {
    const bool is_piece = extent.bytes < pool.geometry().chunk_bytes;
    if (extent.pins == 0 && (is_piece || pool.find(pool.backing().base() + extent.offset)))
      busy.push_back(extent.offset);
  }
  if (busy.empty()) return 0;
  const std::uint64_t offset = busy[random() % busy.size()];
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
  runtime::Runtime& runtime = *runtime::Runtime::active();
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): a failure should repeat
  while (true) {
    sleep_for(kInterval);
    const auto pass = enter_driver();
    if (!pass) return;
    for (const auto& device : runtime.devices()) {
      if (device->pool() != nullptr) moves += move_one(runtime, *device, random);
    }
  }
}

// start_background_thread must come after the driver has registered its exit handlers, as the keeper's does.
[[gnu::constructor]] void start() {
  std::thread([] {
    const auto has_pool = [](const auto& device) { return device->pool() != nullptr; };
    while (runtime::Runtime::active() == nullptr ||
           std::ranges::none_of(runtime::Runtime::active()->devices(), has_pool))
      sleep_for(kInterval);
    start_background_thread("hbmshim-restless", keep_moving);
  }).detach();
}

[[gnu::destructor]] void count() {
  if (runtime::Runtime::active() != nullptr)
    std::fprintf(stderr, "restless: %" PRIu64 " moves\n", moves.load());
}

}  // namespace
}  // namespace hbmshim
