// Without cuda.h, whose macros would rename the symbols.
#include "tests/preload/support/hooks.h"

// Weak, since the simulator lacks some.
#define HOOK(symbol, arity, handler) extern "C" [[gnu::weak]] void symbol();
#include "hooks/table.def"

namespace hbmshim::test {

std::span<const LinkedHook> linked_hooks() {
#define HOOK(symbol, arity, handler) {#symbol, reinterpret_cast<void*>(&(symbol))},
  static const LinkedHook kHooks[] = {
#include "hooks/table.def"
  };
  return kHooks;
}

}  // namespace hbmshim::test
