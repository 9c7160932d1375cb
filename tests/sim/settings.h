// The environment variables that cudasim.h lists.
#pragma once

#include <cuda.h>

#include <cstddef>
#include <map>
#include <string>
#include <vector>

namespace cudasim {

inline constexpr int kMaxCards = 16;
inline constexpr size_t kMiB = size_t{1} << 20;
inline constexpr size_t kPage = 2 * kMiB;

constexpr size_t round_up(size_t value, size_t step) { return (value + step - 1) / step * step; }

struct Settings {
  std::vector<size_t> card_bytes;
  std::map<int, int> attributes;
  std::string state_file;
  size_t context_bytes;
  size_t reserved_bytes;
  size_t query_progress;
  size_t nvml_pid_offset;
  size_t nvml_unlisted;
  bool nvml_figures;
  bool vmm;
  bool host_vmm;
  bool numa;
  bool peers;
  bool links_lie;
  bool rdma;
  bool mps;
  bool exit_waits;
};

// Read at the first call.
const Settings& settings();
// Read apart from the rest, as programs ask for it before they set up the environment for cuInit.
int driver_version();

// A card is a physical index, and a device is a position in this list.
std::vector<int> visible_cards();

CUuuid card_uuid(int card);
std::string card_uuid_text(int card);

}  // namespace cudasim
