#include "tools/hbmshim/metrics.h"

#include "tools/hbmshim/groups.h"
#include "tools/hbmshim/listener.h"
#include "tools/hbmshim/metrics_server.h"
#include "tools/hbmshim/metrics_text.h"
#include "tools/hbmshim/output.h"

namespace hbmshim::command {

int metrics(const MetricsRequest& request) {
  const std::string runtime_dir = load_settings(request.runtime_dir).runtime_dir;
  const auto page = [&] { return metrics_text(ledger::read_all_groups(runtime_dir)); };
  if (!request.listen) {
    write_output(page());
    return 0;
  }
  const Listener listener = listen_on(*request.listen);
  write_output("Serving http://" + listener.address + "/metrics\n");
  serve_metrics(listener.socket, page);
}

}  // namespace hbmshim::command
