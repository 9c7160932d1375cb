// All that `status`, `top` and `metrics` show: each card with its processes, and the groups.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "shim/ledger/report.h"
#include "shim/meeting/seat.h"

namespace hbmshim::command {

struct CardProcess {
  std::int64_t pid = 0;
  std::optional<uid_t> user;
  std::string command;                // empty if /proc does not show it
  std::optional<std::uint64_t> held;  // by NVML
  std::optional<meeting::Seat> seat;  // nothing without the shim, or with another runtime folder

  std::uint64_t unused() const { return seat ? seat->record.unused.idle + seat->record.unused.holes : 0; }
  bool is_waiting() const { return seat && seat->record.waiting_calls > 0; }
  std::uint64_t waits_for() const { return is_waiting() ? seat->record.waits_for : 0; }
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
