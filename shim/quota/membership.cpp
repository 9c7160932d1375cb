#include "shim/quota/membership.h"

#include <algorithm>

#include "shim/base/log.h"
#include "shim/config/printable.h"
#include "shim/config/visible_devices.h"
#include "shim/quota/overhead_probe.h"
#include "text/size.h"

namespace hbmshim::quota {
namespace {

constexpr std::size_t kMostHoldersNamed = 5;

// A MIG instance has no index.
int index_among_all_cards(const driver::Card& device) {
  const auto watch = driver::ProcessWatch::open(driver::uuid_text(device.uuid));
  const int index = watch ? driver::identify(watch->card()).index : -1;
  return index >= 0 ? index : config::listed_index(device.ordinal).value_or(device.ordinal);
}

ledger::Card describe(const config::Settings& settings, const driver::Card& device) {
  ledger::Card card{driver::uuid_text(device.uuid), device.ordinal, device.bytes};
  const int index = settings.limit.counts_hidden_cards ? index_among_all_cards(device) : device.ordinal;
  const auto [own, ceiling] = configured_limit(settings, card.ordinal, index, card.uuid, card.card_bytes);
  card.limit = own;
  // Under a ceiling the group is fixed, so a job's own lower limit must bind that job alone.
  if (ceiling != ledger::kNoLimit) card.cap = std::min(std::exchange(card.limit, ceiling), ceiling);
  return card;
}

// One line for the first card that differs, since most jobs bring one limit for all.
void warn_of_other_limit(ledger::Ledger& ledger, const std::string& group,
                         const std::vector<ledger::Card>& cards) {
  for (std::size_t i = 0; i < cards.size(); ++i) {
    const std::uint64_t brought = std::min(cards[i].limit, cards[i].cap);
    const std::uint64_t holds = ledger.limit(i);
    if (brought == ledger::kNoLimit || brought == holds) continue;
    log::warn(
        "device %d: the running group %s has %s, which holds in the place of this process's %s. hbmshim "
        "limit changes it, and HBMSHIM_GROUP gives a job a group of its own",
        cards[i].ordinal, config::in_quotes(group).c_str(),
        holds == ledger::kNoLimit ? "no limit" : ("a limit of " + size_text(holds)).c_str(),
        size_text(brought).c_str());
    return;
  }
}

// A limit for a device that is not there is most likely a limit for the wrong device.
bool every_entry_has_a_device(const config::Limit& limit, const std::vector<ledger::Card>& cards) {
  return std::all_of(limit.entries.begin(), limit.entries.end(), [&](const config::Limit::Entry& entry) {
    return std::any_of(cards.begin(), cards.end(), [&](const ledger::Card& card) {
      return config::Limit{{entry}}.bytes_for(card.ordinal, card.uuid, card.card_bytes).has_value();
    });
  });
}

}  // namespace

ConfiguredLimit configured_limit(const config::Settings& settings, int ordinal, int index,
                                 std::string_view uuid, std::uint64_t card_bytes) {
  const int number = settings.limit.counts_hidden_cards && index >= 0 ? index : ordinal;
  return {settings.limit.bytes_for(number, uuid, card_bytes).value_or(ledger::kNoLimit),
          settings.ceiling.bytes_for(ordinal, uuid, card_bytes).value_or(ledger::kNoLimit)};
}

bool join_group(const config::Settings& settings, std::span<const driver::Card> devices,
                std::unique_ptr<ledger::Ledger>& ledger) {
  if (settings.group.empty()) return true;
  std::vector<ledger::Card> cards;
  for (const driver::Card& device : devices) {
    cards.push_back(describe(settings, device));
    const std::uint64_t limit = std::min(cards.back().limit, cards.back().cap);
    const std::uint64_t context = OverheadProbe::context_estimate(device.ordinal);
    if (limit >= context) continue;
    log::refuse("the limit of " + size_text(limit) + " on device " + std::to_string(device.ordinal) +
                " is too small: a context alone takes " + size_text(context) + " or more");
    return false;
  }
  if (!settings.limit.counts_hidden_cards && !every_entry_has_a_device(settings.limit, cards)) {
    log::warn(
        "the limit names a device that this process cannot see; numbers count the visible devices from 0");
  }

  std::string why_not;
  ledger = ledger::Ledger::join(ledger::home_of(settings), settings.group, cards, why_not);
  if (ledger != nullptr) {
    warn_of_other_limit(*ledger, settings.group, cards);
    return true;
  }
  const std::string message = "cannot join the group " + config::in_quotes(settings.group) + ": " + why_not;
  if (settings.group_is_optional) {
    log::warn("%s; the driver's overhead is not measured, and hbmshim status does not list this process",
              message.c_str());
    return true;
  }
  log::refuse(message);  // also without a limit of its own: the group may have one
  return false;
}

void explain_refusal(const ledger::Ledger& ledger, const driver::Card& device, std::uint64_t bytes,
                     std::uint64_t limit) {
  const ledger::GroupReport group = ledger.report();
  std::vector<ledger::MemberReport> holders;
  for (const ledger::CardReport& card : group.cards) {
    if (card.uuid == driver::uuid_text(device.uuid)) holders = card.members;
  }
  std::sort(holders.begin(), holders.end(), [](const auto& a, const auto& b) { return a.charge > b.charge; });

  std::uint64_t total = 0;
  std::string who;
  for (std::size_t i = 0; i < holders.size(); ++i) {
    const ledger::MemberReport& holder = holders[i];
    total += holder.charge;
    if (i == kMostHoldersNamed) who += "; and " + std::to_string(holders.size() - i) + " more";
    if (i >= kMostHoldersNamed) continue;
    who += (i == 0 ? ": pid " : "; pid ") + std::to_string(holder.pid) + " " +
           config::in_quotes(holder.command) + " " + size_text(holder.charge) + " (" +
           size_text(holder.figures.live) + " live, " +
           size_text(holder.figures.idle + holder.figures.holes) + " unused pool, " +
           size_text(holder.figures.overhead) + " driver overhead)";
  }
  log::warn("device %d: refused %s, as the group %s has a limit of %s and holds %s%s", device.ordinal,
            size_text(bytes).c_str(), config::in_quotes(group.name).c_str(), size_text(limit).c_str(),
            size_text(total).c_str(), who.c_str());
}

}  // namespace hbmshim::quota
