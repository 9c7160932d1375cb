#include "hooks/hook.h"

#include <dlfcn.h>

#include <array>
#include <atomic>

#include "hooks/thunks.h"
#include "shim/base/log.h"
#include "shim/driver/api.h"
#include "shim/runtime/runtime.h"

namespace hbmshim::hooks {
namespace {

// The library is linked with -Bsymbolic-functions, so these are its own exports. dlsym reads the table before
// any constructor has run, so each value must be one that the linker can fill in.
#define HOOK(symbol, arity, handler)                                             \
  Hook{&real::symbol, reinterpret_cast<void*>(&::symbol), real::symbol.kLibrary, \
       std::bool_constant<std::string_view(#handler) == "pass">::value},
const Hook kHooks[] = {
#include "hooks/table.def"
};

constexpr int kFirstHookedVersion = 4000;

// By hook: 0, the version at which an unknown variant was handed out, or kWarned.
constexpr int kWarned = -1;
constinit std::array<std::atomic<int>, std::size(kHooks)> unknown_variants{};

void note_unknown_variant(std::string_view name, int cuda_version) {
  for (std::size_t i = 0; i < std::size(kHooks); ++i) {
    if (kHooks[i].only_gates || driver::base_name(kHooks[i].real->name()) != name) continue;
    int none = 0;
    unknown_variants[i].compare_exchange_strong(none, cuda_version);
    warn_of_unknown_variants();
    return;
  }
}

}  // namespace

const Hook* find_hook(std::string_view symbol) noexcept {
  for (const Hook& hook : kHooks) {
    if (symbol == hook.real->name()) return &hook;
  }
  return nullptr;
}

// Threads may race through this, all storing the same addresses. A lock could deadlock with the loader's.
bool attach(driver::Library which, driver::Load load) noexcept {
  static constinit std::array<std::atomic<bool>, 2> libraries{};
  std::atomic<bool>& attached = libraries[static_cast<std::size_t>(which)];
  if (attached.load(std::memory_order_acquire)) return true;
  void* library = driver::library(which, load);
  if (library != nullptr) {
    if (which == driver::Library::kCuda) driver::resolve_api(library);
    for (const Hook& hook : kHooks) {
      if (hook.library == which) hook.real->resolve(library);
    }
    attached.store(true, std::memory_order_release);
  }
  dlerror();  // NOLINT(concurrency-mt-unsafe): per thread in glibc. What failed here was not the program's
              // call.
  return library != nullptr;
}

void* swap_address(const char* name, int cuda_version, void* address) noexcept {
  if (address == nullptr) return address;
  for (const Hook& hook : kHooks) {
    if (hook.real->is_at(address) || hook.exported == address) return hook.exported;
  }
  if (cuda_version >= kFirstHookedVersion) note_unknown_variant(name, cuda_version);
  return driver::class_of(name) == driver::Class::kPlain ? address : thunk_for(name, address);
}

void warn_of_unknown_variants() noexcept {
  if (runtime::Runtime::active() == nullptr)
    return;  // nothing is printed before cuInit, which calls this again
  for (std::size_t i = 0; i < std::size(kHooks); ++i) {
    if (unknown_variants[i] <= 0) continue;
    const int version = unknown_variants[i].exchange(kWarned);
    const std::string_view name = driver::base_name(kHooks[i].real->name());
    if (version == kWarned) continue;
    log::warn(
        "the program uses a variant of %.*s (CUDA %d.%d) that this hbmshim does not know, so those calls "
        "bypass it",
        static_cast<int>(name.size()), name.data(), version / 1000, version % 1000 / 10);
  }
}

}  // namespace hbmshim::hooks
