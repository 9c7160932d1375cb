// The card's memory as NVML sees it without the shim, which counts the pool as free and shows only a limit.
#pragma once

#include <nvml.h>

#include <chrono>
#include <thread>

#include "support/check.h"
#include "support/memory.h"
#include "support/real_symbol.h"
#include "support/timing.h"

namespace support {

class Card {
 public:
  Card() {
    char bus_id[NVML_DEVICE_PCI_BUS_ID_BUFFER_SIZE];
    CHECK(cudaDeviceGetPCIBusId(bus_id, sizeof bus_id, 0));
    CHECK(find<decltype(nvmlInit_v2)>("nvmlInit_v2")() == NVML_SUCCESS);
    auto* by_bus_id = find<decltype(nvmlDeviceGetHandleByPciBusId_v2)>("nvmlDeviceGetHandleByPciBusId_v2");
    CHECK(by_bus_id(bus_id, &device_) == NVML_SUCCESS);
    get_memory_ = find<decltype(nvmlDeviceGetMemoryInfo)>("nvmlDeviceGetMemoryInfo");
  }

  nvmlMemory_t memory() const {
    nvmlMemory_t memory{};
    CHECK(get_memory_(device_, &memory) == NVML_SUCCESS);
    return memory;
  }

  // Returns once the used memory has stood still, with the time on `watch` at which it last changed.
  double wait_until_steady(const Stopwatch& watch = {}) const {
    auto used = memory().used;
    double changed_at = watch.seconds();
    while (watch.seconds() - changed_at < kQuietSeconds) {
      if (watch.seconds() > kGiveUpSeconds) fail("the card's used memory keeps changing");
      std::this_thread::sleep_for(kPollPeriod);
      if (const auto now = memory().used; now != used) {
        used = now;
        changed_at = watch.seconds();
      }
    }
    return changed_at;
  }

 private:
  static constexpr std::chrono::milliseconds kPollPeriod{5};
  static constexpr double kQuietSeconds = 0.25;
  static constexpr double kGiveUpSeconds = 10;

  template <typename Function>
  static Function* find(const char* name) {
    return real_symbol<Function>("libnvidia-ml.so.1", name);
  }

  nvmlDevice_t device_{};
  decltype(nvmlDeviceGetMemoryInfo)* get_memory_ = nullptr;
};

// Opens the pool, if one is preloaded, and lets it finish mapping.
inline void settle(const Card& card = {}) {
  CHECK(cudaFree(allocate(1)));
  card.wait_until_steady();
}

}  // namespace support
