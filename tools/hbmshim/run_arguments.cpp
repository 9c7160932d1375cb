#include "tools/hbmshim/run_arguments.h"

#include <string_view>

#include "shim/config/names.h"
#include "shim/config/printable.h"
#include "tools/hbmshim/failure.h"

namespace hbmshim::command {
namespace {

bool is_followed_by_value(std::string_view word) {
  if (word == "-h" || word == "--help") return false;
  const std::string_view name = word.substr(0, word.find('='));
  const config::SettingSpec& setting = config::nearest_setting(name);
  if (name != setting.option()) {
    throw Failure(config::in_quotes(name) + " is not an option of hbmshim run; the nearest is " +
                  setting.option());
  }
  if (word.size() == name.size() + 1) throw Failure(setting.refusal(name, ""));
  return !setting.is_switch() && word == name;
}

}  // namespace

std::vector<std::string> take_program(std::vector<std::string>& arguments) {
  if (arguments.empty() || arguments.front() != "run") return {};

  auto word = arguments.begin() + 1;
  const auto ends_options = [&] { return word == arguments.end() || *word == "--"; };
  while (!ends_options() && word->starts_with('-')) {
    const std::string& option = *word++;
    if (!is_followed_by_value(option)) continue;
    if (ends_options()) {
      throw Failure(option + " needs a value: " + std::string(config::nearest_setting(option).forms));
    }
    ++word;
  }

  const bool has_separator = word != arguments.end() && *word == "--";
  std::vector<std::string> program(has_separator ? word + 1 : word, arguments.end());
  arguments.erase(word, arguments.end());
  return program;
}

}  // namespace hbmshim::command
