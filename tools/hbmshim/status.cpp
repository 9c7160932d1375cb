#include "tools/hbmshim/status.h"

#include "shim/meeting/order.h"
#include "tools/hbmshim/groups.h"
#include "tools/hbmshim/output.h"
#include "tools/hbmshim/report.h"
#include "tools/hbmshim/status_json.h"
#include "tools/hbmshim/status_table.h"

namespace hbmshim::command {

int status(const StatusRequest& request) {
  const std::string runtime_dir = load_settings(request.runtime_dir).runtime_dir;
  ledger::sweep(runtime_dir);
  meeting::sweep_seats(meeting_place(runtime_dir));
  meeting::sweep_orders(meeting_place(runtime_dir));
  Overview overview = read_overview(runtime_dir);
  const std::optional<uid_t> user = read_user(request.user);
  if (request.group) overview.survey = {.groups = {find_group(runtime_dir, *request.group, user)}};
  std::erase_if(overview.survey.groups, [&](const auto& group) { return user && group.home.user != user; });
  const auto is_left_out = [&](const CardProcess& process) {
    if (user && process.user != user) return true;
    if (!request.group) return false;
    const ledger::GroupReport& group = overview.survey.groups.front();
    return !process.seat || process.seat->group() != group.name ||
           (!group.home.is_shared && process.user != group.home.user);
  };
  for (CardOverview& card : overview.cards) std::erase_if(card.processes, is_left_out);

  if (request.json) {
    write_output(status_json(overview));
    return 0;
  }
  for (const std::string& problem : overview.survey.problems) report_warning(problem);
  std::string text;
  for (const std::string& line : status_lines(overview)) text.append(line).append("\n");
  write_output(text);
  return 0;
}

}  // namespace hbmshim::command
