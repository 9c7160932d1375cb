// The one table of settings. Environment variables, options of `hbmshim run`, keys of config files, help
// text and error messages all come from it, and a test holds docs/reference/settings.md to it.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "shim/config/settings.h"

namespace hbmshim::config {

inline constexpr std::string_view kVariablePrefix = "HBMSHIM_";
inline constexpr const char* kConfigVariable = "HBMSHIM_CONFIG";
inline constexpr const char* kDisableVariable = "HBMSHIM_DISABLE";
inline constexpr const char* kGroupVariable = "HBMSHIM_GROUP";
inline constexpr const char* kLimitVariable = "HBMSHIM_LIMIT";
inline constexpr const char* kTraceVariable = "HBMSHIM_TRACE";

struct SettingSpec {
  const char* variable;
  std::string_view placeholder;  // what help calls the value; empty for a switch, whose option needs none
  std::string_view forms;
  std::string_view default_text;
  std::string_view help;
  // Stores an unwrapped value; only a limit may be empty. False, with nothing stored, if it is none of
  // `forms`.
  bool (*parse)(std::string_view value, Settings& settings);
  std::string Settings::*path = nullptr;  // where `parse` stores the value, if that is a path
  bool takes_sizes = false;

  std::string key() const;     // native_above
  std::string option() const;  // --native-above
  bool is_switch() const { return placeholder.empty(); }
  bool is_limit() const { return std::string_view(variable) == kLimitVariable; }

  // The message for a value that `parse` refused. `name` is the setting as the user spelled it.
  std::string refusal(std::string_view name, std::string_view value) const;
  // The warning for a value that `parse` took, but in which a size seems to lack its unit. Else empty.
  std::string doubt(std::string_view name, std::string_view value) const;
};

std::span<const SettingSpec> all_settings() noexcept;

}  // namespace hbmshim::config
