// CUDA_VISIBLE_DEVICES, for a process that uses only NVML and so cannot ask the driver what it made of it.
#pragma once

#include <limits>
#include <optional>
#include <string_view>

namespace hbmshim::config {

// The CUDA ordinal of a card, or -1 if CUDA does not show it. The list ends at its first invalid item; an
// index of `card_count` or more is one. Indexes are taken to be NVML's, as with CUDA_DEVICE_ORDER=PCI_BUS_ID
// or cards of one kind. `uuid` may start with GPU- or MIG-.
int visible_ordinal(int nvml_index, std::string_view uuid, int card_count = std::numeric_limits<int>::max());

// The other way: the index that the list has for a CUDA ordinal. Nothing if it has none, or a UUID.
std::optional<int> listed_index(int ordinal);

}  // namespace hbmshim::config
