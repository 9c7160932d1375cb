#include "tools/hbmshim/status.h"

#include "tools/hbmshim/groups.h"
#include "tools/hbmshim/output.h"
#include "tools/hbmshim/report.h"
#include "tools/hbmshim/status_json.h"
#include "tools/hbmshim/status_table.h"

namespace hbmshim::command {

int status(const StatusRequest& request) {
  const std::string runtime_dir = load_settings(request.runtime_dir).runtime_dir;
  ledger::sweep(runtime_dir);
  const ledger::Survey survey = request.group
                                    ? ledger::Survey{.groups = {find_group(runtime_dir, *request.group)}}
                                    : ledger::read_all_groups(runtime_dir);
  if (request.json) {
    write_output(status_json(survey));
    return 0;
  }
  for (const std::string& problem : survey.problems) report_warning(problem);
  std::string text;
  for (const std::string& line : status_lines(survey.groups)) text.append(line).append("\n");
  write_output(text);
  return 0;
}

}  // namespace hbmshim::command
