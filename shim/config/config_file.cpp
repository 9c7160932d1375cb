#include "shim/config/config_file.h"

#include "shim/config/config_lines.h"
#include "shim/config/names.h"
#include "shim/config/printable.h"
#include "shim/config/text.h"

namespace hbmshim::config {
namespace {

// Naming the wrong file should not fill the screen.
constexpr std::size_t kMostErrors = 10;

void anchor_beside(const std::string& file, std::string& path) {
  const std::size_t slash = file.rfind('/');
  if (slash != std::string::npos && !path.empty() && !path.starts_with('/'))
    path.insert(0, file, 0, slash + 1);
}

// The name in a key such as limit[alice]. Nothing for any other key.
std::optional<std::string_view> account_in(std::string_view key) {
  const std::size_t bracket = key.find('[');
  if (bracket == std::string_view::npos || !key.ends_with(']')) return std::nullopt;
  const SettingSpec* setting = find_setting(trimmed(key.substr(0, bracket)));
  if (setting == nullptr || !setting->is_limit()) return std::nullopt;
  return key.substr(bracket + 1, key.size() - bracket - 2);
}

// Returns what is wrong with the line, if anything.
std::string add_personal(const ConfigLine& line, std::string_view names,
                         std::vector<PersonalLimit>* personal) {
  if (personal == nullptr) return in_quotes(line.key) + " can only be set in /etc/hbmshim.conf";
  const std::optional<Limit> limit = parse_limit(line.value);
  if (!limit) return find_setting(kLimitVariable)->refusal(line.key, line.value);
  for (const std::string_view name : split_at(',', names)) {
    const std::string_view account = unwrapped(name);
    if (account.empty() || account == "@")
      return in_quotes(line.key) + " lacks a name; expected limit[USER] or limit[@GROUP]";
    personal->push_back({std::string(account), *limit});
  }
  return {};
}

void apply_line(const ConfigLine& line, const std::string& path, Loaded& loaded,
                std::vector<PersonalLimit>* personal) {
  const std::string place = printable(path) + ":" + std::to_string(line.number) + ": ";
  if (!line.fault.empty()) {
    loaded.errors.push_back(place + "cannot read " + in_quotes(line.text) + "; " + std::string(line.fault));
    return;
  }
  if (const auto names = account_in(line.key)) {
    if (const std::string fault = add_personal(line, *names, personal); !fault.empty())
      loaded.errors.push_back(place + fault);
    if (const std::string doubt = find_setting(kLimitVariable)->doubt(line.key, line.value); !doubt.empty())
      loaded.warnings.push_back(place + doubt);
    return;
  }
  const SettingSpec* setting = find_setting(line.key);
  if (setting == nullptr && resembles_limit(line.key)) {
    loaded.errors.push_back(place + in_quotes(line.key) +
                            " is not a setting; a limit is set with the key limit" +
                            (personal != nullptr ? ", limit[USER] or limit[@GROUP]" : ""));
    return;
  }
  if (setting == nullptr) {
    loaded.warnings.push_back(place + in_quotes(line.key) +
                              " is not a setting and is ignored; the nearest is " +
                              nearest_setting(line.key).key());
    return;
  }
  // A template that was left unfilled must not mean no limit.
  if (line.value.empty() && !setting->is_limit()) return;

  if (setting->path == &Settings::config_file) {
    loaded.errors.push_back(place + "a config file cannot name another; set " + kConfigVariable + " instead");
  } else if (!setting->parse(line.value, loaded.settings)) {
    loaded.errors.push_back(place + setting->refusal(line.key, line.value));
  } else if (setting->path != nullptr) {
    anchor_beside(path, loaded.settings.*setting->path);
  } else if (const std::string doubt = setting->doubt(line.key, line.value); !doubt.empty()) {
    loaded.warnings.push_back(place + doubt);
  }
}

}  // namespace

void apply_config(std::string_view text, const std::string& path, Loaded& loaded,
                  std::vector<PersonalLimit>* personal) {
  for (const ConfigLine& line : split_config(text)) {
    if (loaded.errors.size() >= kMostErrors) return;
    apply_line(line, path, loaded, personal);
  }
}

}  // namespace hbmshim::config
