#include "tools/hbmshim/metrics_text.h"

#include <vector>

#include "shim/config/printable.h"
#include "tools/hbmshim/card_metrics.h"
#include "tools/hbmshim/groups.h"
#include "tools/hbmshim/quantities.h"

namespace hbmshim::command {
namespace {

template <typename Report>
struct Labelled {
  std::string labels;
  const Report* report;
};
using Devices = std::vector<Labelled<ledger::CardReport>>;
using Processes = std::vector<Labelled<ledger::MemberReport>>;

// Exact, and whatever the locale.
std::string seconds_text(std::uint64_t ns) {
  constexpr std::uint64_t kSecond = 1'000'000'000;
  return std::to_string(ns / kSecond) + "." + std::to_string(kSecond + ns % kSecond).substr(1);
}

void add_group_metrics(const Devices& devices, Exposition& metrics) {
  metrics.begin("group_limit_bytes", "gauge", "The group's limit on the device; absent if there is none.");
  for (const auto& [labels, card] : devices) {
    if (card->limit != ledger::kNoLimit) metrics.sample(labels, card->limit);
  }
  metrics.begin("group_charge_bytes", "gauge", "The sum of the charges of the group's processes.");
  for (const auto& [labels, card] : devices) metrics.sample(labels, kCharge.total(*card));
  metrics.begin("group_processes", "gauge", "The group's processes that have used the device.");
  for (const auto& [labels, card] : devices) metrics.sample(labels, card->members.size());
  metrics.begin("group_device_capacity_bytes", "gauge", "The real size of the device.");
  for (const auto& [labels, card] : devices) metrics.sample(labels, card->card_bytes);
}

void add_process_metrics(const Processes& processes, Exposition& metrics) {
  metrics.begin("process_info", "gauge", "Always 1; has the command as a label.");
  for (const auto& [labels, member] : processes) {
    metrics.sample(labels + "," + label("command", config::printable(member->command)), 1);
  }
  for (const Quantity& quantity : kQuantities) {
    const bool counts = quantity.kind == Quantity::Kind::kCount;
    metrics.begin("process_" + std::string(quantity.key) + (counts ? "_total" : ""),
                  counts ? "counter" : "gauge", quantity.help);
    for (const auto& [labels, member] : processes) metrics.sample(labels, quantity.of(*member));
  }
  for (const PagingQuantity& quantity : kPagingQuantities) {
    metrics.begin("process_" + std::string(quantity.key) + "_total", "counter", quantity.help);
    for (const auto& [labels, member] : processes) {
      if (member->paging) metrics.sample(labels, *member->paging.*quantity.figure);
    }
  }
}

void add_split_metrics(const Processes& processes, Exposition& metrics) {
  for (const SplitQuantity& quantity : kSplitQuantities) {
    std::string name(quantity.key);
    const bool is_time = name.ends_with(kNanosecondsSuffix);
    if (is_time) name.replace(name.rfind(kNanosecondsSuffix), kNanosecondsSuffix.size(), "_seconds");
    metrics.begin("process_" + name + "_total", "counter", quantity.help);
    for (const auto& [labels, member] : processes) {
      if (!member->splits) continue;
      const std::uint64_t value = *member->splits.*quantity.figure;
      metrics.sample(labels, is_time ? seconds_text(value) : std::to_string(value));
    }
  }
}

}  // namespace

std::string metrics_text(const Overview& overview) {
  const ledger::Survey& survey = overview.survey;
  Devices devices;
  Processes processes;
  for (const ledger::GroupReport& group : survey.groups) {
    for (const ledger::CardReport& card : group.cards) {
      const std::string labels =
          label("group", shown_name(group.name)) + "," + label("uuid", config::printable(card.uuid));
      devices.push_back({labels + "," + label("user", shown_user(group.home.user)), &card});
      for (const ledger::MemberReport& member : card.members) {
        // Processes in different PID namespaces can have the same pid, but not the same slot.
        processes.push_back({labels + "," + label("pid", std::to_string(member.pid)) + "," +
                                 label("slot", std::to_string(member.slot)) + "," +
                                 label("user", shown_user(member.user.value_or(group.home.user))),
                             &member});
      }
    }
  }

  Exposition metrics;
  metrics.begin("groups", "gauge", "Running groups.");
  metrics.sample("", survey.groups.size());
  metrics.begin("unreadable_ledgers", "gauge",
                "Ledgers that cannot be read or trusted; their groups are left out.");
  metrics.sample("", survey.problems.size());
  add_card_metrics(overview.cards, metrics);
  add_group_metrics(devices, metrics);
  add_process_metrics(processes, metrics);
  add_split_metrics(processes, metrics);
  return metrics.text();
}

}  // namespace hbmshim::command
