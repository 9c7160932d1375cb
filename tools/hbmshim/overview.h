// All that `status`, `top` and `metrics` show: each card with its processes, and the groups.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "shim/ledger/report.h"
#include "shim/meeting/seat.h"

namespace hbmshim::command {

inline constexpr std::array<std::string_view, 4> kStates = {"running", "waiting", "swapped", "suspended"};

// For JSON and, with `metric`, for Prometheus.
struct SwapTotal {
  std::string_view key;
  const char* metric;
  const char* help;
  std::uint64_t meeting::SwapTotals::*figure;
};
inline constexpr SwapTotal kSwapTotals[] = {
    {"swap_outs", "swap_outs_total", "How often it has left the card, wholly or in part.",
     &meeting::SwapTotals::departures},
    {"swap_ins", "swap_ins_total", "How often it has come back.", &meeting::SwapTotals::returns},
    {"swap_out_bytes", "swap_out_bytes_total", "What was copied to the host.",
     &meeting::SwapTotals::copied_out},
    {"swap_skipped_bytes", "swap_skipped_bytes_total",
     "What left without a copy, as it was unchanged or zero.", &meeting::SwapTotals::not_copied},
    {"swap_in_bytes", "swap_in_bytes_total", "What was copied back.", &meeting::SwapTotals::copied_in},
    {"swap_moving_ns", "swap_moving_seconds_total", "The time that leaving and coming back took.",
     &meeting::SwapTotals::moving_ns},
    {"swap_held_ns", "swap_held_seconds_total",
     "For how long its GPU calls were held, up to its last return.", &meeting::SwapTotals::held_ns},
};

struct CardProcess {
  std::int64_t pid = 0;
  std::optional<uid_t> user;
  std::string command;                // empty if /proc does not show it
  std::optional<std::uint64_t> held;  // by NVML
  std::optional<meeting::Seat> seat;  // nothing without the shim, or with another runtime folder

  std::uint64_t unused() const { return seat ? seat->record.unused.idle + seat->record.unused.holes : 0; }
  // All zero without a seat.
  meeting::SwapRecord swap() const { return seat ? seat->record.swap : meeting::SwapRecord{}; }
  bool is_waiting() const { return seat && (seat->record.waiting_calls > 0 || swap().want.bytes > 0); }
  std::uint64_t waits_for() const;
  // One of kStates.
  std::string_view state() const;
  // What a suspend would leave on the card. Without NVML, only what is pinned is known.
  std::uint64_t unmovable() const;
  std::uint64_t waiting_seconds() const;
  // It holds memory that others could have, if it answered.
  bool is_unresponsive() const { return seat && seat->is_silent && unused() > 0; }
};

struct CardOverview {
  std::string uuid;
  std::optional<int> index;  // NVML's
  std::uint64_t capacity = 0;
  std::optional<std::uint64_t> used;
  std::vector<CardProcess> processes;  // the largest first
};

struct Overview {
  std::vector<CardOverview> cards;
  ledger::Survey survey;
};

// Without NVML, there are only the cards and processes that have a seat.
std::vector<CardOverview> read_cards(const std::string& runtime_dir);

inline Overview read_overview(const std::string& runtime_dir) {
  return {read_cards(runtime_dir), ledger::read_all_groups(runtime_dir)};
}

// As plain text, and looked up once.
const std::string& shown_user(uid_t user);

}  // namespace hbmshim::command
