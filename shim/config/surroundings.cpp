#include "shim/config/surroundings.h"

#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "shim/config/text.h"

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

std::string_view setting_view(const char* name) noexcept { return unwrapped(environment_view(name)); }

bool environment_has(const char* name) noexcept { return secure_getenv(name) != nullptr; }

void put_in_environment(std::string_view name, std::string_view value) noexcept {
  std::size_t count = 0;
  while (environ != nullptr && environ[count] != nullptr) ++count;

  // The new entry, the null that ends the list, and an empty auxiliary vector for code that seeks one there.
  const std::size_t slots = count + 4;
  const std::size_t bytes = slots * sizeof(char*) + name.size() + value.size() + sizeof("=");
  // Not from the heap: a leak checker would report the list once the program's setenv has replaced it.
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return;

  auto** list = static_cast<char**>(memory);
  char* entry = static_cast<char*>(memory) + slots * sizeof(char*);
  char* equals = std::copy(name.begin(), name.end(), entry);
  *equals = '=';
  std::copy(value.begin(), value.end(), equals + 1);

  const std::string_view start(entry, name.size() + 1);
  const auto is_replaced = [&](std::string_view old) { return old.starts_with(start); };
  *std::remove_copy_if(environ, environ + count, list, is_replaced) = entry;
  environ = list;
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
