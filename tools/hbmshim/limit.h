// `hbmshim limit`: changes the limit of a running group.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "shim/config/limit.h"
#include "shim/ledger/report.h"

namespace hbmshim::command {

struct LimitRequest {
  std::optional<std::string> runtime_dir;
  std::optional<std::string> user;
  std::string group;
  std::string limit;
};

int limit(const LimitRequest& request);

struct LimitChange {
  ledger::CardReport card;
  std::uint64_t limit;
};

// One for each card that `wanted` covers; an empty `wanted` lifts every limit. Throws Failure if it names a
// device that the group does not have, or goes above the ceiling.
std::vector<LimitChange> plan_limit(const ledger::GroupReport& group, const config::Limit& wanted,
                                    const config::Limit& ceiling);

}  // namespace hbmshim::command
