#include "tools/hbmshim/outline.h"

#include <algorithm>

namespace hbmshim::command {

std::vector<std::string> fixed_words(const config::SettingSpec& setting) {
  const auto accepts = [&](std::string_view word) {
    config::Settings ignored;
    return setting.parse(word, ignored);
  };
  if (setting.is_switch() || accepts("anything")) return {};
  std::vector<std::string> words = words_of(setting.forms);
  std::erase_if(words, [&](const std::string& word) { return word.front() < 'a' || !accepts(word); });
  return words;
}

std::vector<std::string> words_of(std::string_view list) {
  std::vector<std::string> words;
  while (!list.empty()) {
    const std::string_view word = list.substr(0, list.find_first_of(" ,"));
    if (!word.empty()) words.emplace_back(word);
    list.remove_prefix(std::min(word.size() + 1, list.size()));
  }
  return words;
}

SubcommandOutline run_outline(const std::string& summary) {
  std::vector<OptionOutline> options;
  for (const config::SettingSpec& setting : config::all_settings()) {
    options.push_back({.names = {setting.option()},
                       .placeholder = std::string(setting.placeholder),
                       .help = std::string(setting.help) + " Values: " + std::string(setting.forms) +
                               ". Default: " + std::string(setting.default_text) + ".",
                       .words = fixed_words(setting),
                       .variable = setting.variable});
  }
  options.push_back({.placeholder = "PROGRAM",
                     .help = "The program, then its arguments; -- may stand before it",
                     .required = true,
                     .repeats = true});
  return {.name = "run", .summary = summary, .options = options};
}

}  // namespace hbmshim::command
