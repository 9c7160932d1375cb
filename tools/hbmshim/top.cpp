#include "tools/hbmshim/top.h"

#include <algorithm>

#include "shim/base/units.h"
#include "tools/hbmshim/groups.h"
#include "tools/hbmshim/status.h"
#include "tools/hbmshim/status_table.h"
#include "tools/hbmshim/terminal.h"

namespace hbmshim::command {
namespace {

constexpr std::chrono::milliseconds kRedrawPeriod{500};

// Brings `scrolled` within what there is to scroll.
std::vector<std::string> screen_lines(const Overview& overview, Terminal::Size size, std::size_t& scrolled) {
  std::vector<std::string> lines = status_lines(overview, size.columns);
  for (const std::string& problem : overview.survey.problems) lines.push_back("warning: " + problem);

  const std::size_t room = std::max<std::size_t>(size.rows - 1, 1);
  const std::size_t hidden = saturating_sub(lines.size(), room);
  scrolled = std::min(scrolled, hidden);
  std::string footer = "q quits";
  if (hidden > 0) {
    footer += ", j/k scroll: lines " + std::to_string(scrolled + 1) + "-" + std::to_string(scrolled + room) +
              " of " + std::to_string(lines.size());
  }
  lines.erase(lines.begin(), lines.begin() + static_cast<std::ptrdiff_t>(scrolled));
  lines.resize(room);
  lines.push_back(footer);
  return lines;
}

}  // namespace

int top(const TopRequest& request) {
  if (!Terminal::is_available()) return status({.runtime_dir = request.runtime_dir});
  const std::string runtime_dir = load_settings(request.runtime_dir).runtime_dir;
  Terminal terminal;
  for (std::size_t scrolled = 0;;) {
    Terminal::draw(screen_lines(read_overview(runtime_dir), Terminal::size(), scrolled));
    const Terminal::Event event = terminal.wait(kRedrawPeriod);
    if (event == Terminal::Event::kQuit) return 0;
    if (event == Terminal::Event::kDown) ++scrolled;
    if (event == Terminal::Event::kUp && scrolled > 0) --scrolled;
  }
}

}  // namespace hbmshim::command
