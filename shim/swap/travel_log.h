// Tells the seats, the trace and the log what swap does.
#pragma once

#include <ranges>
#include <span>

#include "shim/memory/device_memory.h"
#include "shim/swap/cargo.h"

namespace hbmshim::swap {

// The devices on whose cards the process has a seat. It has no memory on the others.
inline auto seated(std::span<memory::DeviceMemory* const> devices) {
  return std::views::filter(
      devices, [](memory::DeviceMemory* device) { return device->presence().known_neighbours() != nullptr; });
}

class TravelLog {
 public:
  explicit TravelLog(std::span<memory::DeviceMemory* const> devices) : devices_(devices) {}

  // On all the process's seats, along with its figures.
  void publish(FunctionRef<void(meeting::SwapRecord&)> change) const;
  void progress(std::uint64_t done, std::uint64_t total) const;

  void left(memory::DeviceMemory& device, const Cargo::Figures& figures, Clock::duration took) const;
  void returned(memory::DeviceMemory& device, const Cargo::Figures& figures, Clock::duration took,
                Clock::duration held) const;
  void stayed(const std::string& obstacle, Clock::duration took) const;

 private:
  std::span<memory::DeviceMemory* const> devices_;
};

}  // namespace hbmshim::swap
