#include "tools/hbmshim/status_json.h"

#include <nlohmann/json.hpp>

#include "shim/config/printable.h"
#include "tools/hbmshim/groups.h"
#include "tools/hbmshim/quantities.h"

namespace hbmshim::command {
namespace {

using Json = nlohmann::ordered_json;

// Goes up only if a key is removed or changes its meaning.
constexpr int kJsonVersion = 1;

Json process_json(const ledger::MemberReport& member) {
  Json process = {{"pid", member.pid}, {"slot", member.slot}, {"command", config::printable(member.command)}};
  for (const SplitQuantity& quantity : kSplitQuantities)
    process[std::string(quantity.key)] = member.splits ? Json(*member.splits.*quantity.figure) : Json();
  for (const Quantity& quantity : kQuantities) process[std::string(quantity.key)] = quantity.of(member);
  for (const PagingQuantity& quantity : kPagingQuantities)
    process[std::string(quantity.key)] = member.paging ? Json(*member.paging.*quantity.figure) : Json();
  return process;
}

Json device_json(const ledger::CardReport& card) {
  Json device = {{"uuid", config::printable(card.uuid)},
                 {"ordinal", card.ordinal},
                 {"capacity_bytes", card.card_bytes},
                 {"limit_bytes", card.limit == ledger::kNoLimit ? Json() : Json(card.limit)}};
  for (const Quantity& quantity : kQuantities) {
    if (quantity.adds_up()) device[std::string(quantity.key)] = quantity.total(card);
  }
  Json& processes = device["processes"] = Json::array();
  for (const ledger::MemberReport& member : card.members) processes.push_back(process_json(member));
  return device;
}

template <typename Value>
Json or_null(const std::optional<Value>& value) {
  return value ? Json(*value) : Json();
}

Json card_process_json(const CardProcess& process) {
  const meeting::Seat seat = process.seat.value_or(meeting::Seat{});
  const auto with_shim = [&](const Json& value) { return process.seat ? value : Json(); };
  const meeting::SwapRecord swap = process.swap();
  Json json = {
      {"pid", process.pid},
      {"uid", or_null(process.user)},
      {"user", process.user ? Json(shown_user(*process.user)) : Json()},
      {"command", process.command.empty() ? Json() : Json(config::printable(process.command))},
      {"shim", process.seat.has_value()},
      {"group", seat.group().empty() ? Json() : Json(shown_name(seat.group()))},
      {"limit_bytes", seat.record.limit == 0 ? Json() : Json(seat.record.limit)},
      {"held_bytes", or_null(process.held)},
      {"idle_bytes", with_shim(seat.record.unused.idle)},
      {"holes_bytes", with_shim(seat.record.unused.holes)},
      {"state", process.state()},
      {"waiting_bytes", process.waits_for()},
      {"waiting_seconds", process.waiting_seconds()},
      {"unresponsive", process.is_unresponsive()},
      {"priority", with_shim(swap.tenure.priority)},
      {"allows_swap", swap.tenure.allows_swap != 0},
      {"swapped_bytes", swap.holding.swapped},
      {"unmovable_bytes", process.unmovable()},
      {"pinned_bytes", with_shim(swap.holding.pinned)},
      {"swap_obstacle", swap.obstacle().empty() ? Json() : Json(config::printable(swap.obstacle()))}};
  for (const SwapTotal& total : kSwapTotals)
    json[std::string(total.key)] = with_shim(swap.totals.*total.figure);
  return json;
}

Json card_json(const CardOverview& card) {
  Json processes = Json::array();
  for (const CardProcess& process : card.processes) processes.push_back(card_process_json(process));
  return {{"uuid", config::printable(card.uuid)},
          {"index", or_null(card.index)},
          {"capacity_bytes", card.capacity},
          {"used_bytes", or_null(card.used)},
          {"processes", processes}};
}

}  // namespace

std::string status_json(const Overview& overview) {
  const ledger::Survey& survey = overview.survey;
  Json cards = Json::array();
  for (const CardOverview& card : overview.cards) cards.push_back(card_json(card));
  Json groups = Json::array();
  for (const ledger::GroupReport& group : survey.groups) {
    Json devices = Json::array();
    for (const ledger::CardReport& card : group.cards) devices.push_back(device_json(card));
    groups.push_back({{"name", shown_name(group.name)},
                      {"devices", devices},
                      {"uid", group.home.user},
                      {"user", shown_user(group.home.user)}});
  }
  const Json status = {
      {"version", kJsonVersion}, {"groups", groups}, {"problems", survey.problems}, {"cards", cards}};
  return status.dump(2) + "\n";
}

}  // namespace hbmshim::command
