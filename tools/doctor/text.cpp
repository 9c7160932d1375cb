// The findings for a terminal.
#include "shim/config/printable.h"
#include "text/size.h"
#include "tools/doctor/checks.h"

namespace hbmshim::doctor {
namespace {

constexpr std::size_t kTitleColumn = 11;
constexpr std::size_t kTextColumn = 27;
constexpr std::size_t kLineWidth = 110;

// Starts at kTextColumn, and breaks only at spaces: a path stays in one piece.
std::string wrapped(const std::string& raw) {
  std::string text = config::printable(raw);
  std::string lines;
  while (text.size() > kLineWidth - kTextColumn) {
    std::size_t space = text.rfind(' ', kLineWidth - kTextColumn);
    if (space == std::string::npos) space = text.find(' ');
    if (space == std::string::npos) break;
    lines += text.substr(0, space) + "\n" + std::string(kTextColumn, ' ');
    text.erase(0, space + 1);
  }
  return lines + text + "\n";
}

std::string findings_text(const std::vector<Finding>& findings) {
  std::string text;
  for (const Finding& finding : findings) {
    std::string start = std::string("  ") + status_name(finding.status);
    start.resize(kTitleColumn, ' ');
    start += finding.title;
    start.resize(kTextColumn, ' ');
    text += start + wrapped(finding.summary);
    const std::string indent(kTextColumn, ' ');
    for (const std::string& note : finding.notes) text += indent + wrapped(note);
    if (!finding.remedy.empty()) text += indent + wrapped("Remedy: " + finding.remedy);
  }
  return text;
}

std::string counted(int count, const char* noun) {
  return (count == 0 ? "no" : std::to_string(count)) + " " + noun + (count == 1 ? "" : "s");
}

}  // namespace

const char* status_name(Status status) {
  constexpr std::array kNames = {"ok", "info", "warning", "problem"};
  return kNames.at(static_cast<std::size_t>(status));
}

std::string checkup_text(const Checkup& checkup) {
  std::string text = "System\n" + findings_text(checkup.system);
  for (const DeviceFindings& device : checkup.devices) {
    text += "\nDevice " + std::to_string(device.ordinal) + ": " + config::printable(device.name) + ", " +
            size_text(device.bytes) + ", " + device.uuid + "\n" + findings_text(device.findings);
  }
  return text + "\nFound " + counted(checkup.count(Status::kProblem), "problem") + " and " +
         counted(checkup.count(Status::kWarning), "warning") + ".\n";
}

}  // namespace hbmshim::doctor
