#include "tools/hbmshim/run_arguments.h"

#include <string_view>

#include "shim/config/names.h"
#include "shim/config/printable.h"
#include "tools/hbmshim/failure.h"

namespace hbmshim::command {
namespace {

using Word = std::vector<std::string>::const_iterator;

bool is_followed_by_value(std::string_view word, const std::string& subcommand) {
  if (word == "-h" || word == "--help") return false;
  const std::string_view name = word.substr(0, word.find('='));
  const config::SettingSpec& setting = config::nearest_setting(name);
  if (name != setting.option()) {
    throw Failure(config::in_quotes(name) + " is not an option of hbmshim " + subcommand +
                  "; the nearest is " + setting.option());
  }
  if (word.size() == name.size() + 1) throw Failure(setting.refusal(name, ""));
  return !setting.is_switch() && word == name;
}

// Returns the word after the option and its value.
Word skip_option(Word word, const std::vector<std::string>& arguments) {
  const std::string& option = *word++;
  if (!is_followed_by_value(option, arguments.front())) return word;
  if (word == arguments.end() || *word == "--") {
    throw Failure(option + " needs a value: " + std::string(config::nearest_setting(option).forms));
  }
  return word + 1;
}

}  // namespace

std::vector<std::string> take_program(std::vector<std::string>& arguments) {
  if (arguments.empty() || arguments.front() != "run") return {};

  auto word = arguments.cbegin() + 1;
  while (word != arguments.end() && *word != "--" && word->starts_with('-'))
    word = skip_option(word, arguments);

  const bool has_separator = word != arguments.end() && *word == "--";
  std::vector<std::string> program(has_separator ? word + 1 : word, arguments.cend());
  arguments.erase(word, arguments.end());
  return program;
}

void check_cdi_options(const std::vector<std::string>& arguments) {
  if (arguments.empty() || arguments.front() != "cdi") return;
  for (auto word = arguments.begin() + 1; word != arguments.end() && *word != "--";) {
    const bool is_setting = word->starts_with('-') && !word->starts_with("--cdi");
    if (word->substr(0, word->find('=')) == "--config")
      throw Failure("--config is not an option of hbmshim cdi; give the file's settings as options");
    word = is_setting ? skip_option(word, arguments) : word + 1;
  }
}

}  // namespace hbmshim::command
