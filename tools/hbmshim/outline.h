// The subcommands and their options as plain data. The man page and the completion are written from it when
// the command is built, so an option needs no mention in either.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "shim/config/table.h"

namespace hbmshim::command {

struct OptionOutline {
  std::vector<std::string> names;  // "-o", "--output"; none for an argument that goes by its place
  std::string placeholder;         // empty for a switch
  std::string help;
  std::vector<std::string> words;  // the values that are a fixed word
  std::string variable;            // of a setting
  bool required = false;
  bool repeats = false;
};

struct SubcommandOutline {
  std::string name;
  std::string summary;
  std::string footer;
  std::vector<OptionOutline> options;
};

using Outline = std::vector<SubcommandOutline>;

// Splits at spaces and commas.
std::vector<std::string> words_of(std::string_view list);

// The words of a setting's description that the setting accepts, unless it accepts any word.
std::vector<std::string> fixed_words(const config::SettingSpec& setting);

// `hbmshim run`, whose options are the settings.
SubcommandOutline run_outline(const std::string& summary);

// The section of packaging/hbmshim.1.in that lists the subcommands.
std::string outline_as_roff(const Outline& outline);

// The function from which packaging/completion.bash learns them.
std::string outline_as_bash(const Outline& outline);

}  // namespace hbmshim::command
