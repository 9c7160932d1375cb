#include "shim/config/surroundings.h"

#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <span>

#include "shim/config/text.h"

namespace hbmshim::config {
namespace {

// A program that sets its title overwrites the strings that it was started with, so these are copies. Each
// entry ends in a NUL, and an empty one ends the list.
constinit const char* kept_settings = "";

// A program that has removed one of these has emptied its environment, and not chosen other settings.
struct Staple {
  const char* name;
  bool was_there = false;
};
constinit std::array<Staple, 2> staples = {{{"PATH"}, {"LD_PRELOAD"}}};

bool is_setting(std::string_view entry) {
  return entry.starts_with("HBMSHIM_") || entry.starts_with("CUDA_DEVICE_MEMORY_");
}

bool may_be_emptied() {
  return std::ranges::none_of(staples, &Staple::was_there) ||
         std::ranges::any_of(staples,
                             [](const Staple& one) { return one.was_there && !environment_has(one.name); });
}

// Visits the entries that the program has lost by emptying its environment.
template <typename Visit>
void for_each_lost_setting(const Visit& visit) {
  if (*kept_settings == '\0' || !may_be_emptied()) return;
  for (std::string_view entry = kept_settings; !entry.empty(); entry = entry.end() + 1) visit(entry);
}

// Not from the heap, which a sanitizer may not have set up yet, and whose leaks it reports.
char* take_pages(std::size_t bytes) {
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return memory != MAP_FAILED ? static_cast<char*>(memory) : nullptr;
}

// AT_SECURE is the test that secure_getenv makes. clearenv leaves a null `environ`.
std::span<char*> entries() {
  std::size_t count = 0;
  while (getauxval(AT_SECURE) == 0 && environ != nullptr && environ[count] != nullptr) ++count;
  return {environ, count};
}

}  // namespace

void keep_settings() noexcept {
  std::size_t bytes = 0;
  for (const std::string_view entry : entries()) bytes += is_setting(entry) ? entry.size() + 1 : 0;
  char* next = bytes > 0 ? take_pages(bytes + 1) : nullptr;
  if (next == nullptr) return;
  kept_settings = next;
  for (const std::string_view entry : entries()) {
    if (is_setting(entry)) next = std::ranges::copy(entry, next).out + 1;
  }
  for (Staple& staple : staples) staple.was_there = environment_has(staple.name);
}

std::string_view environment_view(const char* name) noexcept {
  if (const char* value = secure_getenv(name)) return value;
  std::string_view lost;
  for_each_lost_setting([&](std::string_view entry) {
    if (entry.substr(0, entry.find('=')) == name) lost = entry.substr(entry.find('=') + 1);
  });
  return lost;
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
  const std::size_t pointers = count + 4;
  const std::size_t bytes = pointers * sizeof(char*) + name.size() + value.size() + sizeof("=");
  char* memory = take_pages(bytes);
  if (memory == nullptr) return;

  auto** list = reinterpret_cast<char**>(memory);
  char* entry = memory + pointers * sizeof(char*);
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
  const auto add = [&](std::string_view entry) {
    const std::size_t equals = entry.find('=');
    if (equals != std::string_view::npos && equals + 1 < entry.size())
      names.emplace_back(entry.substr(0, equals));
  };
  std::ranges::for_each(entries(), add);
  for_each_lost_setting([&](std::string_view entry) {
    if (!environment_has(std::string(entry.substr(0, entry.find('='))).c_str())) add(entry);
  });
  return names;
}

}  // namespace hbmshim::config
