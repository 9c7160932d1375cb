// How the summary at exit and the reports word managed memory.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "tracer/format/managed.h"

namespace hbmshim::paging {

// As JSON has them: "to_device", "cpu_faults", "access_counters", "discard_and_prefetch", "variable".
std::string_view key_of(trace::PageEventKind kind);
std::string_view key_of(trace::Cause cause);
std::string_view key_of(trace::HintKind kind);
std::string_view key_of(trace::RegionKind kind);

// "prefetch to device 0", "advise SetReadMostly".
std::string hint_text(const trace::Hint& hint);
// "__managed__ table", "system memory". Empty for an allocation, which its call site names.
std::string region_text(const trace::Region& region);

// A size for a transfer, else a number.
std::string amount_text(trace::PageEventKind kind, std::uint64_t amount);
std::string time_text(std::uint64_t ns);
// "1 fault", "2 faults".
std::string counted(std::uint64_t count, std::string_view noun);

}  // namespace hbmshim::paging
