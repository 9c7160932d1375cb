#include "shim/driver/deep_binding.h"

#include <algorithm>
#include <atomic>
#include <string_view>
#include <utility>
#include <vector>

#include "shim/base/elf_object.h"
#include "shim/base/loaded_objects.h"
#include "shim/driver/gate.h"
#include "shim/driver/loader.h"
#include "shim/driver/rebinding.h"

namespace hbmshim::driver {
namespace {

// The loader's count of the objects that it had ever loaded before the expected dlopen; 0 if none is
// expected.
[[gnu::tls_model("initial-exec")]] constinit thread_local unsigned long long loads_before = 0;
// The least of those while any thread expects one. Both change under the loader's lock.
constinit std::atomic<unsigned long long> loads_before_any = 0;
constinit int expecting_threads = 0;

template <typename Visit>
void for_each_definition(const ElfObject& object, const Visit& visit) {
  for (const ElfObject::Symbol& symbol : object.symbols()) {
    if (symbol.st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol.st_info) == STT_FUNC)
      visit(object.name_of(symbol), object.base() + symbol.st_value);
  }
}

bool is_nvidias(const ElfObject& object) {
  const std::string_view name = object.soname();
  return name.starts_with("libcuda.so") || name.starts_with("libnvidia-ml.so") ||
         name.starts_with("libcupti.so");
}

// Calls visit(references, whether it calls our __gmon_start__) for each object that has come since `loads`.
// Those are the last in the loader's list.
template <typename Visit>
void for_each_newer_object(unsigned long long loads, bool is_inside_dlopen, const Visit& visit) {
  const LoaderWalk walk;
  // The outer walk holds the loader's lock, so that no object goes meanwhile.
  for_each_loaded_object(walk, [&](const dl_phdr_info& first) {
    if (first.dlpi_adds == loads) return false;
    std::vector<ElfObject> objects;
    Exports exports;
    for_each_loaded_object(walk, [&](const dl_phdr_info& loaded) {
      if (objects.emplace_back(loaded).segment_at(&loads_before_any) != nullptr)
        for_each_definition(objects.back(),
                            [&](const char* name, std::uintptr_t address) { exports[name] = address; });
      return true;
    });
    Exports start;
    start.insert(exports.extract("__gmon_start__"));
    const auto fresh =
        std::span(objects).last(std::min<std::size_t>(first.dlpi_adds - loads, objects.size()));
    // A definition that the library brings along is what the flag is for. Only its own dlopen knows which
    // that is.
    for (const ElfObject& object : fresh) {
      if (is_inside_dlopen && !is_nvidias(object) && object.segment_at(&loads_before_any) == nullptr)
        for_each_definition(object, [&](const char* name, std::uintptr_t) { exports.erase(name); });
    }
    for (const ElfObject& object : fresh)
      visit(references_of(object, exports),
            std::ranges::any_of(references_of(object, start), &Reference::is_bound));
    return false;
  });
}

// Nothing tells when a dlopen has ended, or which objects it brought. But one that calls __gmon_start__ was
// either bound anew or opened without the flag.
bool has_unbound_object(unsigned long long loads) {
  bool found = false;
  for_each_newer_object(loads, false, [&](const std::vector<Reference>& references, bool calls_start) {
    found |= !calls_start && !std::ranges::all_of(references, &Reference::is_bound);
  });
  return found;
}

bool rebind_objects(unsigned long long loads) {
  bool is_bound = true;
  for_each_newer_object(loads, true, [&](const std::vector<Reference>& references, bool /*calls_start*/) {
    is_bound &= std::ranges::all_of(references, rebind);
  });
  return is_bound;
}

[[gnu::noinline]] void settle(bool is_inside_dlopen) noexcept {
  const unsigned long long loads = std::exchange(loads_before, 0);
  bool is_bound = false;
  try {
    is_bound = is_inside_dlopen ? rebind_objects(loads) : !has_unbound_object(loads);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): it counts as not bound
  }
  if (!is_bound) Gate::note_bypass("has opened a library with RTLD_DEEPBIND whose calls are not seen");
  for_each_loaded_object(LoaderWalk(), [](const dl_phdr_info& /*first*/) {
    if (--expecting_threads == 0) loads_before_any = 0;
    return false;
  });
}

}  // namespace

void expect_deep_binding() noexcept {
  for_each_loaded_object(LoaderWalk(), [](const dl_phdr_info& first) {
    loads_before = first.dlpi_adds;
    if (expecting_threads++ == 0) loads_before_any = loads_before;
    return false;
  });
}

HBMSHIM_BEFORE_SANITIZERS void bind_to_hooks() noexcept {
  if (loads_before != 0) settle(true);
}

HBMSHIM_BEFORE_SANITIZERS void end_deep_binding() noexcept {
  if (loads_before != 0) settle(false);
}

bool may_have_deep_bound_library() {
  const unsigned long long loads = loads_before_any;
  return loads != 0 && has_unbound_object(loads);
}

}  // namespace hbmshim::driver
