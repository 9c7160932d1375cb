#include "hooks/cupti_hooks.h"

#include <dlfcn.h>

#include <algorithm>
#include <exception>
#include <string_view>

#include "shim/cupti/abi.h"
#include "shim/cupti/places.h"
#include "shim/driver/loader.h"
#include "shim/uvm/counters.h"

namespace hbmshim::hooks {
namespace {

#define CUPTI_HOOK(symbol, parameters, arguments) #symbol,
constexpr std::string_view kCuptiHooks[] = {
#include "hooks/cupti.def"
};

std::string file_at(const void* address) {
  Dl_info info{};
  return address != nullptr && dladdr(address, &info) != 0 && info.dli_fname != nullptr ? info.dli_fname : "";
}

bool is_in_this_library(const void* address) {
  return driver::object_at(address) == driver::object_at(kCuptiHooks);
}

// In the file or one of its dependencies, this library aside.
void* defined_from(const std::string& file, const char* name) {
  void* handle = !file.empty() ? dlopen(file.c_str(), RTLD_LAZY | RTLD_NOLOAD) : nullptr;
  if (handle == nullptr) return nullptr;
  void* found = driver::glibc_dlsym()(handle, name);
  dlclose(handle);
  return is_in_this_library(found) ? nullptr : found;
}

void* first_defined(const std::vector<std::string>& files, const char* name) {
  for (const std::string& file : files) {
    if (void* found = defined_from(file, name)) return found;
  }
  return nullptr;
}

// What the loader would have bound `caller` to. Python loads CUPTI outside the global scope, and the symbols
// of two releases differ in their versions, so that each caller gets the one that it was linked with.
void* real_cupti(const char* name, const void* caller) noexcept {
  void* found = driver::glibc_dlsym()(RTLD_NEXT, name);
  try {
    const std::vector<std::string> copies = cupti::loaded_copies();
    const auto is_in_a_copy = [&](const void* address) {
      return std::ranges::count(copies, file_at(address)) > 0;
    };
    void* linked = defined_from(file_at(caller), name);
    if (found == nullptr || (is_in_a_copy(found) && is_in_a_copy(linked))) found = linked;
    // After a tail call, `caller` is somebody else.
    if (found == nullptr) found = first_defined(copies, name);
    if (found == nullptr)
      found = first_defined(cupti::loaded_objects(), name);  // one that has CUPTI linked in
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the global definition has to do
  }
  dlerror();  // NOLINT(concurrency-mt-unsafe): per thread in glibc
  return found;
}

}  // namespace

bool is_lone_cupti_hook(void* handle, const char* name, const void* caller) noexcept {
  if (std::ranges::find(kCuptiHooks, std::string_view(name)) == std::end(kCuptiHooks)) return false;
  const void* found = driver::glibc_dlsym()(handle == RTLD_NEXT ? RTLD_DEFAULT : handle, name);
  if (found == nullptr) return false;
  if (!is_in_this_library(found) || real_cupti(name, caller) != nullptr) {
    uvm::counters::step_aside();
    return false;
  }
  return true;
}

}  // namespace hbmshim::hooks

// NOLINTBEGIN(bugprone-macro-parentheses): they are lists
#define CUPTI_HOOK(symbol, parameters, arguments)                                      \
  extern "C" [[gnu::visibility("default")]] hbmshim::cupti::Result symbol parameters { \
    void* real = hbmshim::hooks::real_cupti(#symbol, __builtin_return_address(0));     \
    if (real == nullptr) return hbmshim::cupti::Result::kNotInitialized;               \
    hbmshim::uvm::counters::step_aside();                                              \
    return reinterpret_cast<decltype(&symbol)>(real) arguments;                        \
  }
// NOLINTEND(bugprone-macro-parentheses)
#include "hooks/cupti.def"
