// The one table of what is reported for a process. Columns, JSON keys and metric names all come from it, and
// a test holds docs/reference/status.md to it. Others' scripts and dashboards depend on the keys: never
// change one.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "shim/ledger/report.h"

namespace hbmshim::command {

struct Quantity {
  enum class Kind { kBytes, kPeakBytes, kCount };

  std::string_view column;
  std::string_view key;
  Kind kind;
  std::uint64_t ledger::Figures::*figure;  // null for the charge
  std::string_view help;

  // Processes peak at different times, so the sum of their peaks means nothing.
  bool adds_up() const { return kind != Kind::kPeakBytes; }

  std::uint64_t of(const ledger::MemberReport& member) const {
    return figure != nullptr ? member.figures.*figure : member.charge;
  }

  std::uint64_t total(const ledger::CardReport& card) const {
    std::uint64_t sum = 0;
    for (const ledger::MemberReport& member : card.members) sum += of(member);
    return sum;
  }
};

inline constexpr Quantity kCharge = {"CHARGE", "charge_bytes", Quantity::Kind::kBytes, nullptr,
                                     "GPU memory that counts against the limit."};

inline constexpr std::array<Quantity, 9> kQuantities = {{
    kCharge,
    {"LIVE", "live_bytes", Quantity::Kind::kBytes, &ledger::Figures::live,
     "The program's allocations on every route, at their physical size."},
    {"IDLE", "idle_bytes", Quantity::Kind::kBytes, &ledger::Figures::idle,
     "Pool chunks without a block, which can be given back."},
    {"HOLES", "holes_bytes", Quantity::Kind::kBytes, &ledger::Figures::holes,
     "The unused rest of pool chunks that are in use."},
    {"OVERHEAD", "overhead_bytes", Quantity::Kind::kBytes, &ledger::Figures::overhead,
     "What the driver took unasked: contexts, modules, stacks."},
    {"MANAGED", "managed_bytes", Quantity::Kind::kBytes, &ledger::Figures::managed,
     "The part of the live bytes that is managed memory."},
    {"PEAK", "peak_bytes", Quantity::Kind::kPeakBytes, &ledger::Figures::peak,
     "The most that the process has held, idle chunks aside."},
    {"REFUSALS", "refusals", Quantity::Kind::kCount, &ledger::Figures::refusals,
     "Calls that failed because of the limit."},
    {"SPILLED", "spilled_bytes", Quantity::Kind::kBytes, &ledger::Figures::spilled,
     "Host memory that backs allocations for which the card or the limit had no room."},
}};

// The same for what only `--uvm` counts. Each of these only grows.
struct PagingQuantity {
  std::string_view column;
  std::string_view key;
  Quantity::Kind kind;
  std::uint64_t ledger::Paging::*figure;
  std::string_view help;
};

inline constexpr std::array<PagingQuantity, 4> kPagingQuantities = {{
    {"MIGRATED_IN", "migrated_in_bytes", Quantity::Kind::kBytes, &ledger::Paging::migrated_in,
     "Managed memory that moved to the device."},
    {"MIGRATED_OUT", "migrated_out_bytes", Quantity::Kind::kBytes, &ledger::Paging::migrated_out,
     "Managed memory that left the device."},
    {"FAULTS", "page_faults", Quantity::Kind::kCount, &ledger::Paging::faults,
     "The device's fault groups and the CPU's faults on managed memory."},
    {"DROPPED", "dropped_records", Quantity::Kind::kCount, &ledger::Paging::dropped,
     "Records of migrations and faults that were lost."},
}};

// The same for splits, which have no column. Each of these only grows.
struct SplitQuantity {
  std::string_view key;
  std::uint64_t ledger::Splits::*figure;
  std::string_view help;
};

// A key that ends in this is of nanoseconds. Its metric ends in "_seconds", as Prometheus has it.
inline constexpr std::string_view kNanosecondsSuffix = "_ns";

inline constexpr std::array<SplitQuantity, 4> kSplitQuantities = {{
    {"splits", &ledger::Splits::count, "Pool chunks, or pieces of them, whose live blocks were moved."},
    {"split_moved_bytes", &ledger::Splits::moved, "Live memory that splits copied."},
    {"split_freed_bytes", &ledger::Splits::freed, "Holes that splits gave back to the driver."},
    {"pause_ns", &ledger::Splits::pause_ns,
     "For how long the program's GPU calls were held back, also by pauses that gave up."},
}};

}  // namespace hbmshim::command
