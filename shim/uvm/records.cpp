#include "shim/uvm/records.h"

#include <algorithm>

#include "shim/base/background.h"
#include "shim/base/units.h"

namespace hbmshim::uvm {
namespace {

trace::Cause cause_of(std::uint32_t flags) {
  using enum trace::Cause;
  // In the order of cupti::MigrationCause. What CUPTI calls a prefetch is the driver's own.
  constexpr std::array kCauses = {kUnknown, kPrefetch, kFault, kSpeculation, kEviction, kAccessCounters};
  return flags < kCauses.size() ? kCauses[flags] : kUnknown;
}

}  // namespace

std::uint64_t clock_offset(const cupti::Library& api) {
  Clock::duration best = Clock::duration::max();
  std::uint64_t offset = 0;
  for (int reading = 0; reading < 3; ++reading) {
    std::uint64_t theirs = 0;
    const Clock::time_point before = Clock::now();
    const cupti::Result result = api.cuptiGetTimestamp(&theirs);
    const Clock::duration took = Clock::now() - before;
    if (result != cupti::Result::kSuccess || took >= best) continue;
    best = took;
    offset = std::chrono::nanoseconds((before + took / 2).time_since_epoch()).count() - theirs;
  }
  return offset;
}

std::optional<trace::PageEvent> event_of(const cupti::Counter& record, std::uint64_t offset) {
  using enum trace::PageEventKind;
  const auto* known = std::ranges::find(kKinds, record.kind);
  if (known == kKinds.end()) return std::nullopt;
  const auto kind = static_cast<trace::PageEventKind>(known - kKinds.begin());
  const bool has_end = is_transfer(kind) || kind == kGpuFault || kind == kThrottling;
  const bool has_source =
      kind == kToHost || kind == kBetweenDevices || kind == kGpuFault || kind == kRemoteMap;
  const bool has_destination = kind == kToDevice || kind == kBetweenDevices || kind == kRemoteMap;
  return trace::PageEvent{
      .kind = kind,
      .cause = is_transfer(kind) ? cause_of(record.flags) : trace::Cause::kUnknown,
      .start_ns = record.start + offset,
      .duration_ns = has_end ? saturating_sub(record.end, record.start) : 0,
      .address = record.address,
      .amount = kind == kCpuFault ? 1 : record.value,
      .source = has_source ? static_cast<std::int32_t>(record.source) : trace::kHost,
      .destination = has_destination ? static_cast<std::int32_t>(record.destination) : trace::kHost};
}

}  // namespace hbmshim::uvm
