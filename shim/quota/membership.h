// Joining the group's ledger, and what the user is told when the limit says no.
#pragma once

#include <memory>
#include <span>

#include "shim/config/settings.h"
#include "shim/driver/card.h"
#include "shim/ledger/ledger.h"

namespace hbmshim::quota {

// The limit that the settings give a card, or kNoLimit: the job's own, and the machine's. `ordinal` is
// CUDA's, and `index` counts the cards that CUDA_VISIBLE_DEVICES hides too.
struct ConfiguredLimit {
  std::uint64_t own = ledger::kNoLimit;
  std::uint64_t ceiling = ledger::kNoLimit;
};
ConfiguredLimit configured_limit(const config::Settings& settings, int ordinal, int index,
                                 std::string_view uuid, std::uint64_t card_bytes);

// False, with the reason printed, if the limit cannot be kept. `ledger` stays null if the
// process has no group. Cards are listed by ordinal.
bool join_group(const config::Settings& settings, std::span<const driver::Card> devices,
                std::unique_ptr<ledger::Ledger>& ledger);

// One line: what was asked, the limit, and who holds what.
void explain_refusal(const ledger::Ledger& ledger, const driver::Card& device, std::uint64_t bytes,
                     std::uint64_t limit);

}  // namespace hbmshim::quota
