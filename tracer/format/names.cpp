#include "tracer/format/names.h"

#include <array>

namespace hbmshim::trace {

std::string_view name_of(Route route) {
  constexpr std::array<std::string_view, kRouteCount> kNames = {
      "pool",  "driver",      "stream-ordered", "managed", "vmm",  "array",
      "graph", "pinned-host", "growable",       "window",  "spill"};
  const auto index = static_cast<std::size_t>(route);
  return index < kNames.size() ? kNames[index] : "unknown";
}

std::string_view name_of(TensorKind kind) {
  constexpr std::array<std::string_view, kTensorKindCount> kNames = {
      "other tensors",          "weights",           "gradients",
      "optimizer state",        "activations",       "cuBLAS workspaces",
      "DDP's gradient buckets", "read by torch.load"};
  return kNames.at(static_cast<std::size_t>(kind));
}

std::string_view key_of(TensorKind kind) {
  constexpr std::array<std::string_view, kTensorKindCount> kKeys = {
      "other",       "weights",    "gradients",        "optimizer_state",
      "activations", "workspaces", "gradient_buckets", "loaded"};
  return kKeys.at(static_cast<std::size_t>(kind));
}

}  // namespace hbmshim::trace
