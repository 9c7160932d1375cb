#include "tools/hbmshim/cdi_files.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "shim/config/container.h"
#include "shim/config/printable.h"
#include "shim/config/text.h"
#include "shim/config/text_file.h"
#include "tools/hbmshim/failure.h"
#include "tools/hbmshim/report.h"

namespace hbmshim::command {
namespace {

using Json = nlohmann::ordered_json;

// In the container. The library and the command find each other as in any installation.
constexpr const char* kLibraryInside = "/opt/hbmshim/lib/libhbmshim.so";
constexpr const char* kCommandInside = "/opt/hbmshim/bin/hbmshim";
constexpr const char* kMeetingPlaceInside = "/run/hbmshim";

bool is_decimal_digit(char letter) { return letter >= '0' && letter <= '9'; }

bool is_letter_or_digit(char letter) {
  return is_decimal_digit(letter) || (config::to_lower(letter) >= 'a' && config::to_lower(letter) <= 'z');
}

std::string own_group(const std::string& device) { return device + std::string(config::kContainerMark); }

// A config file has no escapes, so a value is put in the kind of quote that it lacks.
std::string config_line(const config::SettingSpec& setting, std::string_view value) {
  const auto has = [&](const char* letters) {
    return value.find_first_of(letters) != std::string_view::npos;
  };
  if (has("\r\n") || (has("\"") && has("'"))) {
    throw Failure(setting.option() + ": a config file cannot hold " + config::in_quotes(value) +
                  ", as it has a line break or both kinds of quote");
  }
  const std::string quote = has("\"") ? "'" : has("'#;") ? "\"" : "";
  return setting.key() + " = " + quote + std::string(value) + quote + "\n";
}

// It would be taken from the container's /etc.
void refuse_relative_path(const config::SettingSpec& setting, const config::Settings& parsed) {
  if (setting.path == nullptr) return;
  if (const std::string& path = parsed.*setting.path; !path.empty() && !path.starts_with('/')) {
    throw Failure(setting.option() + ": " + config::in_quotes(path) +
                  " is a path in the container, and has to start with /");
  }
}

Json mount_json(const std::string& source, const char* target, std::initializer_list<const char*> options) {
  if (config::printable(source) != source) {
    throw Failure("a CDI file cannot name " + config::printable(source) +
                  ", as that path has control characters or is not UTF-8");
  }
  Json all_options = {"bind", "nosuid", "nodev"};
  for (const char* option : options) all_options.push_back(option);
  return {{"hostPath", source}, {"containerPath", target}, {"options", all_options}};
}

}  // namespace

void check_device_name(const std::string& device) {
  const auto is_allowed = [](char letter) {
    return is_letter_or_digit(letter) || letter == '.' || letter == '_' || letter == '-';
  };
  const std::size_t longest = config::kLongestGroup - config::for_this_container(own_group("")).size();
  if (device.empty() || device.size() > longest || !std::ranges::all_of(device, is_allowed) ||
      !is_letter_or_digit(device.front()) || !is_letter_or_digit(device.back())) {
    throw Failure("DEVICE: cannot use " + config::in_quotes(device) + "; expected at most " +
                  std::to_string(longest) + " letters and digits, which may have . _ and - between them");
  }
}

std::string device_preload() { return std::string(kLibraryInside) + "\n"; }

std::string device_config(const std::string& device, const std::vector<SettingOption>& options) {
  std::string text = "# From hbmshim cdi. It is /etc/hbmshim.conf in a container with this device.\n";
  config::Settings parsed;
  for (const SettingOption& option : options) {
    option.check();
    const config::SettingSpec& setting = *option.setting;
    const std::string_view value = config::unwrapped(option.value);
    if (value.empty()) continue;
    setting.parse(value, parsed);
    refuse_relative_path(setting, parsed);
    if (const std::string doubt = setting.doubt(setting.option(), value); !doubt.empty())
      report_warning(doubt);
    text += config_line(setting, value);
  }
  if (parsed.disable && !parsed.limit.empty()) report_warning("--disable has no effect beside --limit");
  // As it is, that name would be one group for all containers in the meeting place.
  if (parsed.group == config::kContainerGroup)
    throw Failure("--group: leave it out, and each container has a group of its own");
  if (parsed.group.empty()) text += "group = " + own_group(device) + "\n";
  text.append("runtime_dir = ").append(kMeetingPlaceInside).append("\n");
  if (text.size() > config::kLargestTextFile) throw Failure("the settings are too long for a config file");
  return text;
}

std::string device_spec(const std::string& device, const DeviceSources& sources) {
  // An engine passes over a file of a version that it does not know, and over one that understates its own.
  const std::string version = is_decimal_digit(device.front()) ? "0.5.0" : "0.3.0";
  const Json mounts = {mount_json(sources.library, kLibraryInside, {"ro"}),
                       mount_json(sources.command, kCommandInside, {"ro"}),
                       mount_json(sources.preload, "/etc/ld.so.preload", {"noexec", "ro"}),
                       mount_json(sources.config, "/etc/hbmshim.conf", {"noexec", "ro"}),
                       mount_json(sources.meeting_place, kMeetingPlaceInside, {"noexec", "rw"})};
  const Json entry = {{"name", device}, {"containerEdits", {{"mounts", mounts}}}};
  const Json spec = {{"cdiVersion", version}, {"kind", kDeviceKind}, {"devices", Json::array({entry})}};
  return spec.dump(2) + "\n";
}

}  // namespace hbmshim::command
