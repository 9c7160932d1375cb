// Asks NVML who is on a card, and with how much.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "shim/driver/cuda.h"
#include "shim/driver/nvml.h"

namespace hbmshim::driver {

// 8-4-4-4-12 hexadecimal digits.
std::string uuid_text(const CUuuid& uuid);

struct CardIdentity {
  int index = -1;  // NVML's; a MIG instance has none
  int card_count = 0;
  std::string uuid;  // as uuid_text gives it
};

// For a handle that the program got from NVML.
CardIdentity identify(nvmlDevice_t card);

// The distance between two entries of a version 3 list of processes, which some drivers get wrong.
std::size_t version_3_stride();

// NVML's lists hold a lock on every GPU of the machine, and so hold up other processes' driver calls. The
// card's used memory is cheap to read.
class ProcessWatch {
 public:
  struct Process {
    std::int64_t pid;  // may be another namespace's
    std::optional<std::uint64_t> bytes;
  };

  // These load NVML, so no lock may be held. Nothing if NVML is missing or does not know the card.
  static std::optional<ProcessWatch> open(const std::string& uuid);
  static std::vector<ProcessWatch> open_all();

  // Those with a context. Under MPS that is the server, and its clients are listed apart.
  std::vector<Process> compute_processes() const;
  std::vector<Process> mps_clients() const;
  std::vector<Process> graphics_processes() const;
  // The MPS clients if there are any, and else the compute processes.
  std::vector<Process> processes() const;

  // Without what the driver reserves for itself.
  std::optional<std::uint64_t> used_bytes() const;
  std::optional<std::uint64_t> total_bytes() const;

  nvmlDevice_t card() const { return card_; }

 private:
  explicit ProcessWatch(nvmlDevice_t card) : card_(card) {}

  nvmlDevice_t card_;
};

}  // namespace hbmshim::driver
