#include "tools/hbmshim/metrics.h"

#include <mntent.h>

#include "shim/base/scope_exit.h"
#include "tools/hbmshim/groups.h"
#include "tools/hbmshim/listener.h"
#include "tools/hbmshim/metrics_server.h"
#include "tools/hbmshim/metrics_text.h"
#include "tools/hbmshim/output.h"

namespace hbmshim::command {

namespace {

bool proc_hides_processes() {
  FILE* mounts = setmntent("/proc/self/mounts", "re");
  if (mounts == nullptr) return true;
  const ScopeExit close([&] { endmntent(mounts); });
  bool hides = false;
  while (const mntent* mount =
             getmntent(mounts)) {  // NOLINT(concurrency-mt-unsafe): the command has one thread
    if (std::string_view(mount->mnt_dir) == "/proc") hides = hasmntopt(mount, "hidepid") != nullptr;
  }
  return hides;
}

void hide_commands(Overview& overview) {
  for (CardOverview& card : overview.cards) {
    for (CardProcess& process : card.processes) process.command.clear();
  }
  for (ledger::GroupReport& group : overview.survey.groups) {
    for (ledger::CardReport& card : group.cards) {
      for (ledger::MemberReport& member : card.members) member.command.clear();
    }
  }
}

}  // namespace

int metrics(const MetricsRequest& request) {
  const std::string runtime_dir = load_settings(request.runtime_dir).runtime_dir;
  const auto page = [&] {
    Overview overview = read_overview(runtime_dir);
    // Any user can fetch the page, so it must not show more than /proc shows to them.
    if (request.hide_commands || (request.listen && proc_hides_processes())) hide_commands(overview);
    return metrics_text(overview);
  };
  if (!request.listen) {
    write_output(page());
    return 0;
  }
  const Listener listener = listen_on(*request.listen);
  write_output("Serving http://" + listener.address + "/metrics\n");
  serve_metrics(listener.socket, page);
}

}  // namespace hbmshim::command
