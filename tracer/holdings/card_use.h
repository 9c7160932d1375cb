// Splits nvidia-smi's figure for a process into what holds it, for the log and for the reports alike.
#pragma once

#include <array>
#include <span>
#include <string_view>

#include "tracer/format/amount.h"
#include "tracer/format/tensors.h"

namespace hbmshim::analysis {

using trace::Amount;

struct Share {
  std::string name;
  std::uint64_t bytes = 0;
  std::uint64_t segments = 0;  // the part of `bytes` that a cache cuts its tensors from
};

struct ByKind {
  // In the order in which they are shown.
  static constexpr std::array kKinds = {trace::TensorKind::kWeights,        trace::TensorKind::kGradients,
                                        trace::TensorKind::kOptimizerState, trace::TensorKind::kActivations,
                                        trace::TensorKind::kOther,          trace::TensorKind::kWorkspace,
                                        trace::TensorKind::kBuckets,        trace::TensorKind::kLoaded};
  std::array<std::uint64_t, trace::kTensorKindCount> bytes{};

  std::uint64_t& operator[](trace::TensorKind kind) { return bytes[static_cast<std::size_t>(kind)]; }
  std::uint64_t operator[](trace::TensorKind kind) const { return bytes[static_cast<std::size_t>(kind)]; }
  [[nodiscard]] std::uint64_t sum() const;
};

// What a process holds on one card at one moment. The libraries and the next four add up to `total`.
struct CardUse {
  std::int32_t device = 0;
  std::vector<Share> libraries;  // as requested, largest first
  std::uint64_t rounding = 0;
  std::uint64_t unused_pool = 0;
  std::uint64_t unused_reserves = 0;  // of stream-ordered pools and graphs
  std::uint64_t overhead = 0;
  std::uint64_t total = 0;  // nvidia-smi's figure for the process
  bool estimated = false;   // the overhead is not NVML's figure

  std::uint64_t managed = 0;  // these two are not in `total`
  std::uint64_t spilled = 0;
  std::uint64_t limit = 0;  // 0: none

  // Of the caches that report their tensors, with what lies in spilled or managed segments.
  ByKind tensors;
  std::uint64_t segments = 0;
  bool segments_grow = false;  // they are made by cuMemCreate, as PyTorch's expandable ones are

  [[nodiscard]] std::uint64_t free_in_cache() const;
  // The part of `segments` that is spilled or managed.
  [[nodiscard]] std::uint64_t segments_elsewhere() const;
};

// Live allocations that have these things in common.
struct Held {
  std::string_view library;
  trace::Route route;
  bool is_segment;
  Amount amount;
};

CardUse card_use(const trace::Sample& sample, std::uint64_t pool_on_card, std::span<const Held> held,
                 const ByKind& tensors);

}  // namespace hbmshim::analysis
