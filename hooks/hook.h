// The hooks as data: the real function behind each, and the way from a name or an address to the hook.
#pragma once

#include <string_view>

#include "shim/driver/entry.h"

namespace hbmshim::hooks {

// The driver's function behind a hook.
template <typename Function>
class Real : public driver::Entry<Function> {
 public:
  constexpr explicit Real(const char* name)
      : driver::Entry<Function>(name),
        per_thread_(std::string_view(name).ends_with("_ptsz") || std::string_view(name).ends_with("_ptds")) {}

  // The stream that this variant means by `stream`.
  CUstream resolve_stream(CUstream stream) const {
    if (stream != nullptr) return stream;
    return per_thread_ ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
  }

 private:
  bool per_thread_;
};

namespace real {
// NOLINTNEXTLINE(bugprone-macro-parentheses): it is a name being declared
#define HOOK(symbol, arity, handler) inline constinit Real<decltype(::symbol)> symbol{#symbol};
#include "hooks/table.def"
}  // namespace real

struct Hook {
  driver::Symbol* real;
  void* exported;
  driver::Library library;
  bool only_gates;
};

// Null if the symbol is not hooked.
const Hook* find_hook(std::string_view symbol) noexcept;

// Finds a library and all its entry points, unless that has been done. False if it is not there.
bool attach(driver::Library which, driver::Load load) noexcept;

// What to hand out in place of the `address` that cuGetProcAddress found for `name`.
void* swap_address(const char* name, int cuda_version, void* address) noexcept;

// Logs, once each, the hooked names for which the driver has handed out a variant that has no hook.
void warn_of_unknown_variants() noexcept;

}  // namespace hbmshim::hooks
