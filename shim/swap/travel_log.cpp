#include "shim/swap/travel_log.h"

#include "text/size.h"

namespace hbmshim::swap {
namespace {

std::uint64_t nanoseconds_in(Clock::duration time) { return std::chrono::nanoseconds(time).count(); }
double milliseconds_in(Clock::duration time) {
  return std::chrono::duration<double, std::milli>(time).count();
}

trace::Swap record_of(const memory::DeviceMemory& device, trace::SwapEvent event,
                      const Cargo::Figures& figures, Clock::duration took) {
  const meeting::Holding holding = device.holding();
  return {.event = event,
          .duration_ns = nanoseconds_in(took),
          .copied = figures.copied,
          .not_copied = figures.not_copied,
          .swapped = holding.swapped,
          .pinned = holding.pinned};
}

}  // namespace

void TravelLog::publish(FunctionRef<void(meeting::SwapRecord&)> change) const {
  std::uint64_t swapped = 0;
  for (const memory::DeviceMemory* device : devices_) swapped += device->bytes_at(pool::Place::kSwapped);
  devices_.front()->shared().standing.set_swapped(swapped);
  for (memory::DeviceMemory* device : seated(devices_)) {
    // First, so that whoever reads of the change finds the figures that go with it.
    device->count_pins();
    device->publish_figures(0);
    device->presence().publish();
    device->presence().neighbours().publish([&](meeting::SeatRecord& record) { change(record.swap); });
  }
}

void TravelLog::progress(std::uint64_t done, std::uint64_t total) const {
  for (memory::DeviceMemory* device : seated(devices_)) {
    device->presence().neighbours().publish([&](meeting::SeatRecord& record) {
      record.swap.moved = done;
      record.swap.to_move = total;
    });
  }
}

void TravelLog::left(memory::DeviceMemory& device, const Cargo::Figures& figures,
                     Clock::duration took) const {
  const bool is_suspended = device.shared().standing.residence() == meeting::Residence::kSuspended;
  const trace::Swap record = record_of(
      device, is_suspended ? trace::SwapEvent::kSuspended : trace::SwapEvent::kSwapped, figures, took);
  device.trace().swapped(record);
  log::info("device %d: %s in %.1f ms, with %s off the card; %s were copied, and %s were unchanged or zero",
            device.ordinal(), is_suspended ? "suspended" : "swapped out", milliseconds_in(took),
            size_text(record.swapped).c_str(), size_text(figures.copied).c_str(),
            size_text(figures.not_copied).c_str());
  device.presence().neighbours().publish([&](meeting::SeatRecord& seat) {
    meeting::SwapTotals& totals = seat.swap.totals;
    ++totals.departures;
    totals.copied_out += figures.copied;
    totals.not_copied += figures.not_copied;
    totals.moving_ns += record.duration_ns;
  });
}

void TravelLog::returned(memory::DeviceMemory& device, const Cargo::Figures& figures, Clock::duration took,
                         Clock::duration held) const {
  trace::Swap record = record_of(device, trace::SwapEvent::kReturned, figures, took);
  record.held_ns = nanoseconds_in(held);
  device.trace().swapped(record);
  log::info("device %d: back on the card after copying %s in %.1f ms; GPU calls were held for %.1f ms",
            device.ordinal(), size_text(figures.copied).c_str(), milliseconds_in(took),
            milliseconds_in(held));
  device.presence().neighbours().publish([&](meeting::SeatRecord& seat) {
    meeting::SwapTotals& totals = seat.swap.totals;
    ++totals.returns;
    totals.copied_in += figures.copied;
    totals.moving_ns += record.duration_ns;
    totals.held_ns += record.held_ns;
  });
}

void TravelLog::stayed(const std::string& obstacle, Clock::duration took) const {
  for (memory::DeviceMemory* device : seated(devices_)) {
    trace::Swap record = record_of(*device, trace::SwapEvent::kStayed, {}, took);
    record.obstacle = obstacle;
    device->trace().swapped(record);
  }
  static constinit log::Sparingly message;
  if (message.is_due()) log::warn("cannot leave the card: %s", obstacle.c_str());
  publish([&](meeting::SwapRecord& record) { record.set_obstacle(obstacle); });
}

}  // namespace hbmshim::swap
