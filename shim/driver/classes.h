// Which of the driver's functions must pass the Gate. classes.def has the list.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>

namespace hbmshim::driver {

enum class Class : std::uint8_t { kUnknown, kGated, kPlain };

struct Classified {
  std::string_view name;
  Class kind;
};

#define GATED(name) {#name, Class::kGated},
#define PLAIN(name) {#name, Class::kPlain},
inline constexpr Classified kClasses[] = {
#include "shim/driver/classes.def"
};

constexpr bool is_driver_name(const char* name) {
  return name[0] == 'c' && name[1] == 'u' && name[2] >= 'A' && name[2] <= 'Z';
}

// The name under which cuGetProcAddress knows a symbol: no driver function has an underscore in it.
constexpr std::string_view base_name(std::string_view symbol) { return symbol.substr(0, symbol.find('_')); }

constexpr Class class_of(std::string_view symbol) {
  const std::string_view name = base_name(symbol);
  const Classified* row =
      std::lower_bound(std::begin(kClasses), std::end(kClasses), name,
                       [](const Classified& one, std::string_view wanted) { return one.name < wanted; });
  return row != std::end(kClasses) && row->name == name ? row->kind : Class::kUnknown;
}

}  // namespace hbmshim::driver
