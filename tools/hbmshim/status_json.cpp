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

}  // namespace

std::string status_json(const ledger::Survey& survey) {
  Json groups = Json::array();
  for (const ledger::GroupReport& group : survey.groups) {
    Json devices = Json::array();
    for (const ledger::CardReport& card : group.cards) devices.push_back(device_json(card));
    groups.push_back({{"name", shown_name(group.name)}, {"devices", devices}});
  }
  const Json status = {{"version", kJsonVersion}, {"groups", groups}, {"problems", survey.problems}};
  return status.dump(2) + "\n";
}

}  // namespace hbmshim::command
