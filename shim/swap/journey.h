// What a Departure and a Homecoming have in common.
#pragma once

#include "shim/base/alarm.h"
#include "shim/swap/signal_watch.h"
#include "shim/swap/travel_log.h"

namespace hbmshim::swap {

// One for the process. The atomics are for the calls that are held; the rest is for the one thread that
// swaps.
struct Journey {
  explicit Journey(std::vector<memory::DeviceMemory*> all)
      : devices(std::move(all)),
        shared(devices.front()->shared()),
        cargo(shared.settings.swap, devices.size()) {}

  // Opens the Gate. Nothing may be swapped, unless the driver has shut down.
  void end() {
    cargo.all_back();
    stop_watching_signals();
    shared.standing.set_residence(meeting::Residence::kOnCard);
    shared.standing.note_gpu_call();
    driver::Gate::come_back();
    shared.keepers.open();
    log.publish([](meeting::SwapRecord& record) { record.moved = record.to_move = 0; });
    for (memory::DeviceMemory* device : devices) device->presence().wake();
  }

  const std::vector<memory::DeviceMemory*> devices;
  const memory::DeviceMemory::Shared& shared;
  Cargo cargo;
  const TravelLog log{devices};
  // By device: how far the group was over its limit when the process left. It may come back to that.
  std::vector<std::uint64_t> overdrafts = std::vector<std::uint64_t>(devices.size());

  void (*wait_while_away)() = nullptr;  // for the Gate
  void (*on_signal)(int) = nullptr;
  bool stops_for_exit = true;  // unless a held call does the work
  Alarm alarm;
  std::atomic<Clock::time_point> called_at{};  // of the first call that is held; 0 while there is none
  std::atomic<bool> is_to_end = false;         // by SIGTERM, or by SIGINT while a call is held
  std::atomic<bool> is_about_to_end = false;   // so held calls look more often
};

}  // namespace hbmshim::swap
