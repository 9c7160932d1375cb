#include "tools/hbmshim/run_help.h"

#include <algorithm>

#include "shim/config/table.h"

namespace hbmshim::command {
namespace {

constexpr std::string_view kIntroduction = R"(

Runs a program, and all that it starts, with libhbmshim.so preloaded.
Each option sets the environment variable shown beside it. Variables override
the file that --config names, and that overrides /etc/hbmshim.conf, except that
nothing raises a limit in that file.

Options:
)";

constexpr std::string_view kExitStatus = R"(  -h, --help
      Prints this text.

The exit status is the program's own, or 125 if hbmshim itself failed, 126 if
the program could not be run, and 127 if it was not found.
)";

std::string indented_paragraph(std::string_view text) {
  constexpr std::string_view kIndent = "      ";
  constexpr std::size_t kWidth = 80 - kIndent.size();
  std::string paragraph;
  while (!text.empty()) {
    const std::string_view line = text.size() <= kWidth ? text : text.substr(0, text.rfind(' ', kWidth));
    paragraph.append(kIndent).append(line).append("\n");
    text.remove_prefix(std::min(line.size() + 1, text.size()));
  }
  return paragraph;
}

std::string describe(const config::SettingSpec& setting) {
  constexpr std::size_t kVariableColumn = 28;
  std::string text = "  " + setting.option();
  text += setting.is_switch() ? "[=0]" : " " + std::string(setting.placeholder);
  text.resize(std::max(text.size() + 1, kVariableColumn), ' ');
  text.append(setting.variable).append("\n");
  return text + indented_paragraph(setting.help) +
         indented_paragraph("Values: " + std::string(setting.forms) +
                            ". Default: " + std::string(setting.default_text) + ".");
}

}  // namespace

std::string run_help() {
  std::string text = "Usage: ";
  text.append(kRunUsage).append(kIntroduction);
  for (const config::SettingSpec& setting : config::all_settings()) text += describe(setting);
  return text.append(kExitStatus);
}

}  // namespace hbmshim::command
