// The processes on a card that hold unused memory, and cannot be asked for it.
#include "shim/base/runtime_dir.h"
#include "shim/meeting/seat.h"
#include "text/size.h"
#include "tools/doctor/checks.h"

namespace hbmshim::doctor {

Finding check_holders(const DeviceFacts& device, const config::Settings& settings) {
  Finding finding{"holders", "Holders"};
  std::vector<int> pids;
  std::uint64_t stranded = 0;
  for (const meeting::Seat& seat : meeting::read_all_seats(meeting_place(settings.runtime_dir))) {
    const std::uint64_t unused = seat.record.unused.idle + seat.record.unused.holes;
    if (seat.uuid != config::bare_uuid(device.uuid.get()) || !seat.is_silent || unused == 0) continue;
    finding.notes.push_back(seat.describe() + ": " + size_text(unused));
    pids.push_back(static_cast<int>(seat.record.pid));
    stranded += unused;
  }
  finding.facts = {{"unresponsive_pids", pids}, {"stranded_bytes", static_cast<std::int64_t>(stranded)}};
  if (pids.empty()) return finding.ok("all that hold unused memory answer");
  return finding.warning(size_text(stranded) + " of unused memory are held by processes that do not answer",
                         "Let them go on, with fg, bg or kill -CONT PID, or end them.");
}

}  // namespace hbmshim::doctor
