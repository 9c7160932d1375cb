#include "tracer/paging/words.h"

#include <array>

#include "text/size.h"

namespace hbmshim::paging {
namespace {

template <typename Value, typename... Names>
std::string_view pick(Value value, Names... names) {
  const std::array<std::string_view, sizeof...(names)> all = {names...};
  const auto index = static_cast<std::size_t>(value);
  return index < all.size() ? all[index] : "unknown";
}

// To one decimal, whatever the program's locale.
std::string in_units(std::uint64_t value, std::uint64_t unit, std::string_view name) {
  const std::uint64_t tenths = value / unit * 10 + (value % unit * 10 + unit / 2) / unit;
  return std::to_string(tenths / 10) + "." + std::to_string(tenths % 10) + " " + std::string(name);
}

}  // namespace

std::string_view key_of(trace::PageEventKind kind) {
  return pick(kind, "to_device", "to_host", "between_devices", "cpu_faults", "gpu_faults", "thrashing",
              "throttling", "remote_maps");
}

std::string_view key_of(trace::Cause cause) {
  return pick(cause, "unknown", "fault", "speculation", "prefetch", "eviction", "access_counters");
}

std::string_view key_of(trace::HintKind kind) {
  return pick(kind, "prefetch", "advise", "discard", "discard_and_prefetch");
}

std::string_view key_of(trace::RegionKind kind) { return pick(kind, "allocation", "variable", "system"); }

std::string hint_text(const trace::Hint& hint) {
  constexpr std::uint32_t kSetPreferredLocation = 3;
  constexpr std::uint32_t kSetAccessedBy = 5;
  const std::string place =
      hint.location == trace::kHost ? "the host" : "device " + std::to_string(hint.location);
  switch (hint.kind) {
    case trace::HintKind::kPrefetch:
      return "prefetch to " + place;
    case trace::HintKind::kDiscardAndPrefetch:
      return "discard and prefetch to " + place;
    case trace::HintKind::kAdvise:
      return "advise " +
             std::string(pick(hint.advice, "unknown", "SetReadMostly", "UnsetReadMostly",
                              "SetPreferredLocation", "UnsetPreferredLocation", "SetAccessedBy",
                              "UnsetAccessedBy")) +
             (hint.advice == kSetPreferredLocation || hint.advice >= kSetAccessedBy ? " for " + place : "");
    default:
      return std::string(key_of(hint.kind));
  }
}

std::string region_text(const trace::Region& region) {
  switch (region.kind) {
    case trace::RegionKind::kAllocation:
      return {};
    case trace::RegionKind::kVariable:
      return "__managed__ " + (region.name.empty() ? "variables" : region.name);
    case trace::RegionKind::kSystem:
      return "system memory";
    default:
      return "unknown memory";
  }
}

std::string amount_text(trace::PageEventKind kind, std::uint64_t amount) {
  return is_transfer(kind) ? size_text(amount) : std::to_string(amount);
}

std::string time_text(std::uint64_t ns) {
  if (ns >= 1'000'000'000) return in_units(ns, 1'000'000'000, "s");
  return ns >= 1'000'000 ? in_units(ns, 1'000'000, "ms") : in_units(ns, 1000, "us");
}

std::string counted(std::uint64_t count, std::string_view noun) {
  return std::to_string(count) + " " + std::string(noun) + (count == 1 ? "" : "s");
}

}  // namespace hbmshim::paging
