#include "tools/hbmshim/card_metrics.h"

#include "shim/base/function_ref.h"
#include "shim/config/printable.h"
#include "tools/hbmshim/groups.h"

namespace hbmshim::command {
namespace {

using Figure = std::optional<std::uint64_t>;

std::string labels_of(const CardOverview& card) { return label("uuid", config::printable(card.uuid)); }

// Processes in different PID namespaces can have the same pid, but not the same seat.
std::string labels_of(const CardOverview& card, const CardProcess& process) {
  return labels_of(card) + "," + label("pid", std::to_string(process.pid)) + "," +
         label("seat", process.seat ? std::to_string(process.seat->id) : "") + "," +
         label("user", process.user ? shown_user(*process.user) : "");
}

}  // namespace

void add_card_metrics(const std::vector<CardOverview>& cards, Exposition& metrics) {
  metrics.begin("card_capacity_bytes", "gauge", "The size of the card.");
  for (const CardOverview& card : cards) metrics.sample(labels_of(card), card.capacity);
  metrics.begin("card_used_bytes", "gauge", "What all processes hold of the card; absent without NVML.");
  for (const CardOverview& card : cards) {
    if (card.used) metrics.sample(labels_of(card), *card.used);
  }

  metrics.begin("card_process_info", "gauge", "Always 1; has the group and the command as labels.");
  for (const CardOverview& card : cards) {
    for (const CardProcess& process : card.processes) {
      metrics.sample(labels_of(card, process) + "," +
                         label("group", process.seat ? shown_name(process.seat->group()) : "") + "," +
                         label("command", config::printable(process.command)),
                     1);
    }
  }

  const auto add = [&](const char* name, const char* help, FunctionRef<Figure(const CardProcess&)> figure) {
    metrics.begin(std::string("card_process_") + name, "gauge", help);
    for (const CardOverview& card : cards) {
      for (const CardProcess& process : card.processes) {
        if (const Figure value = figure(process)) metrics.sample(labels_of(card, process), *value);
      }
    }
  };
  const auto with_shim = [](const CardProcess& process, std::uint64_t value) {
    return process.seat ? Figure(value) : std::nullopt;
  };
  add("held_bytes", "What the process holds of the card, by NVML.",
      [](const CardProcess& one) { return one.held; });
  add("unused_bytes", "The idle chunks and holes of its pool.",
      [&](const CardProcess& one) { return with_shim(one, one.unused()); });
  add("limit_bytes", "The limit that binds it; absent if there is none.", [](const CardProcess& one) {
    return one.seat && one.seat->record.limit != 0 ? Figure(one.seat->record.limit) : std::nullopt;
  });
  add("waiting", "1 while a call waits for room.",
      [&](const CardProcess& one) { return with_shim(one, one.is_waiting() ? 1 : 0); });
  add("waiting_bytes", "What those calls ask for, as far as that is known.",
      [&](const CardProcess& one) { return with_shim(one, one.waits_for()); });
  add("unresponsive", "1 while it holds unused memory and does not answer.",
      [&](const CardProcess& one) { return with_shim(one, one.is_unresponsive() ? 1 : 0); });
  add("swapped_bytes", "What it has off the card.",
      [&](const CardProcess& one) { return with_shim(one, one.swap().holding.swapped); });
  add("unmovable_bytes", "What a suspend would leave on the card.",
      [&](const CardProcess& one) { return with_shim(one, one.unmovable()); });
  add("pinned_bytes", "The part of that which is exported, or marked for a network card or a peer.",
      [&](const CardProcess& one) { return with_shim(one, one.swap().holding.pinned); });

  const auto for_each_with_shim = [&](FunctionRef<void(const std::string&, const CardProcess&)> visit) {
    for (const CardOverview& card : cards) {
      for (const CardProcess& process : card.processes) {
        if (process.seat) visit(labels_of(card, process), process);
      }
    }
  };
  metrics.begin("card_process_state", "gauge", "1 for the state that it is in, and 0 for the others.");
  for_each_with_shim([&](const std::string& labels, const CardProcess& process) {
    for (const std::string_view state : kStates)
      metrics.sample(labels + "," + label("state", state), process.state() == state ? 1 : 0);
  });
  for (const SwapTotal& total : kSwapTotals) {
    metrics.begin(std::string("card_process_") + total.metric, "counter", total.help);
    for_each_with_shim([&](const std::string& labels, const CardProcess& process) {
      const std::uint64_t figure = process.swap().totals.*total.figure;
      metrics.sample(labels, total.key.ends_with("_ns") ? std::to_string(static_cast<double>(figure) / 1e9)
                                                        : std::to_string(figure));
    });
  }
}

}  // namespace hbmshim::command
