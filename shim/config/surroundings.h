// The library's only view of the environment. A set-user-ID or otherwise privileged program sees an empty
// one, since whoever started it must not choose the files that it reads and writes.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace hbmshim::config {

// For a library's constructor. Should the program empty its environment later, the functions below still find
// the settings that it has now.
void keep_settings() noexcept;

// Nothing if the variable is unset or empty.
std::optional<std::string> environment_value(const char* name);

// The same without allocating: empty if unset, and valid until the environment changes.
std::string_view environment_view(const char* name) noexcept;

// environment_view(name) without the spaces and quotes around it.
std::string_view setting_view(const char* name) noexcept;

// True for an empty variable too.
bool environment_has(const char* name) noexcept;

// Like setenv, and usable before main in a program that brings its own setenv, as bash does. Does nothing if
// memory is short. No other thread may be changing the environment.
void put_in_environment(std::string_view name, std::string_view value) noexcept;

// Whether the name of any variable that is not empty starts with `name_prefix`.
bool environment_has_prefix(std::string_view name_prefix);

// The names of the variables that are not empty.
std::vector<std::string> environment_names();

}  // namespace hbmshim::config
