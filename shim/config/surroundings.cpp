#include "shim/config/surroundings.h"

#include <sys/auxv.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

namespace hbmshim::config {

std::string_view environment_view(const char* name) noexcept {
  const char* value = secure_getenv(name);
  return value != nullptr ? value : "";
}

std::optional<std::string> environment_value(const char* name) {
  const std::string_view value = environment_view(name);
  if (value.empty()) return std::nullopt;
  return std::string(value);
}

bool environment_has_prefix(std::string_view name_prefix) {
  const std::vector<std::string> names = environment_names();
  return std::any_of(names.begin(), names.end(),
                     [&](const std::string& name) { return name.starts_with(name_prefix); });
}

std::vector<std::string> environment_names() {
  std::vector<std::string> names;
  // AT_SECURE is the test that secure_getenv makes. clearenv leaves a null `environ`.
  if (getauxval(AT_SECURE) != 0 || environ == nullptr) return names;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const std::size_t equals = text.find('=');
    if (equals != std::string_view::npos && equals + 1 < text.size())
      names.emplace_back(text.substr(0, equals));
  }
  return names;
}

}  // namespace hbmshim::config
