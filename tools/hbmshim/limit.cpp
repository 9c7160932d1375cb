#include "tools/hbmshim/limit.h"

#include <algorithm>
#include <set>

#include "shim/base/poll.h"
#include "shim/base/timeouts.h"
#include "shim/config/names.h"
#include "shim/config/printable.h"
#include "shim/config/table.h"
#include "shim/config/text.h"
#include "shim/meeting/seat.h"
#include "text/size.h"
#include "tools/hbmshim/groups.h"
#include "tools/hbmshim/output.h"
#include "tools/hbmshim/quantities.h"
#include "tools/hbmshim/report.h"

namespace hbmshim::command {
namespace {

config::Limit read_limit(const std::string& text) {
  const std::string_view value = config::unwrapped(text);
  const config::SettingSpec& setting = *config::find_setting(config::kLimitVariable);
  const std::optional<config::Limit> parsed = config::parse_limit(value);
  if (!parsed) throw Failure(setting.refusal("LIMIT", value));
  if (const std::string doubt = setting.doubt("LIMIT", value); !doubt.empty()) report_warning(doubt);
  return *parsed;
}

std::optional<std::uint64_t> bytes_on(const config::Limit& asked, const ledger::CardReport& card) {
  return asked.bytes_for(card.ordinal, card.uuid, card.card_bytes);
}

std::string device_name(const ledger::CardReport& card) {
  return "device " + std::to_string(card.ordinal) + " (" + config::printable(card.uuid) + ")";
}

void require_device(const ledger::GroupReport& group, const config::Limit::Entry& entry) {
  std::string devices;
  for (const ledger::CardReport& card : group.cards) {
    if (bytes_on({.entries = {entry}}, card)) return;
    devices += (devices.empty() ? "; it has " : ", ") + device_name(card);
  }
  const std::string named = entry.ordinal ? std::to_string(*entry.ordinal) : entry.uuid;
  throw Failure("group " + config::in_quotes(group.name) + " has no device" + (named.empty() ? "" : " ") +
                named + devices);
}

std::string limit_text(std::uint64_t limit) { return limit == ledger::kNoLimit ? "none" : size_text(limit); }

std::string describe_change(const LimitChange& change) {
  std::string text = "The limit on " + device_name(change.card) + " was " + limit_text(change.card.limit) +
                     " and is now " + limit_text(change.limit) + ".\n";
  if (const std::uint64_t charge = kCharge.total(change.card); charge > change.limit) {
    text += "The group holds " + size_text(charge) +
            " there. Nothing is killed: idle memory goes back, and the group gets no more until it is "
            "under the limit.\n";
  }
  return text;
}

// A grant, a container's device or a process's own limit under a ceiling is known only to that process.
void warn_of_lower_limits(const std::string& place, const ledger::GroupReport& group,
                          const std::vector<LimitChange>& changes) {
  std::set<std::string> warnings;
  poll_until({2 * timeouts::kLookout, std::chrono::milliseconds(2)}, [&] {
    warnings.clear();
    for (const meeting::Seat& seat : meeting::read_all_seats(place)) {
      if (seat.group() != group.name || (!group.home.is_shared && seat.user != group.home.user)) continue;
      for (const LimitChange& change : changes) {
        if (seat.uuid != change.card.uuid || seat.record.limit == 0 || seat.record.limit >= change.limit)
          continue;
        warnings.insert("a process of the group still has " + size_text(seat.record.limit) + " on " +
                        device_name(change.card) + ": it has a ceiling of its own, or is stopped");
      }
    }
    return warnings.empty();
  });
  for (const std::string& warning : warnings) report_warning(warning);
}

}  // namespace

std::vector<LimitChange> plan_limit(const ledger::GroupReport& group, const config::Limit& wanted,
                                    const config::Limit& ceiling) {
  for (const config::Limit::Entry& entry : wanted.entries) require_device(group, entry);
  std::vector<LimitChange> changes;
  for (const ledger::CardReport& card : group.cards) {
    const std::optional<std::uint64_t> bytes = wanted.empty() ? ledger::kNoLimit : bytes_on(wanted, card);
    if (!bytes) continue;
    if (const std::uint64_t most = bytes_on(ceiling, card).value_or(ledger::kNoLimit); *bytes > most) {
      // The rounded size may be above the ceiling, and would then be refused as well.
      throw Failure("/etc/hbmshim.conf allows at most " + size_text(most) + " (" + std::to_string(most) +
                    " bytes) on " + device_name(card) + "; nothing was changed");
    }
    changes.push_back({card, *bytes});
  }
  return changes;
}

int limit(const LimitRequest& request) {
  const config::Limit wanted = read_limit(request.limit);
  const config::Settings settings = load_settings(request.runtime_dir);
  const ledger::GroupReport group = find_group(settings.runtime_dir, request.group, read_user(request.user));
  // A shared group that is not the caller's own belongs to a container, which has another /etc/hbmshim.conf.
  const bool is_foreign = group.home.is_shared && group.name != settings.group;
  const std::vector<LimitChange> changes =
      plan_limit(group, wanted, is_foreign ? config::Limit{} : config::ceiling_of(group.home.user));
  for (const LimitChange& change : changes) {
    std::string why_not;
    if (!ledger::set_limit(group.home, group.name, change.card.uuid, change.limit, why_not)) {
      throw Failure(why_not);
    }
    write_output(describe_change(change));
  }
  const std::string place = meeting_place(settings.runtime_dir);
  for (const meeting::Seat& seat : meeting::read_all_seats(place)) {
    if (seat.group() == group.name) meeting::ring(seat.id);
  }
  warn_of_lower_limits(place, group, changes);
  return 0;
}

}  // namespace hbmshim::command
