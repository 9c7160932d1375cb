#include "shim/driver/unhooked_imports.h"

#include <atomic>
#include <set>

#include "shim/base/elf_object.h"
#include "shim/base/loaded_objects.h"
#include "shim/driver/api.h"

namespace hbmshim::driver {
namespace {

// Adds the names that look like the driver's and are not plain.
void add_names(const ElfObject& object, bool defined, std::set<std::string>& names) {
  for (const ElfObject::Symbol& symbol : object.symbols()) {
    if ((symbol.st_shndx != SHN_UNDEF) != defined) continue;
    const char* name = object.name_of(symbol);
    if (is_driver_name(name) && class_of(name) != Class::kPlain) names.insert(name);
  }
}

}  // namespace

std::string find_unhooked_import() {
  // The loader's count of objects at the last search that found nothing.
  static constinit std::atomic<unsigned long long> cleared = 0;
  unsigned long long loads = 0;
  std::set<std::string> imported;
  std::set<std::string> offered;
  std::set<std::string> hooked;
  for_each_loaded_object(LoaderWalk(), [&](const dl_phdr_info& loaded) {
    if ((loads = loaded.dlpi_adds) == cleared) return false;
    const ElfObject object(loaded);
    if (object.segment_at(cuCtxGetCurrent.address()) != nullptr) {
      add_names(object, true, offered);
    } else if (object.segment_at(&cleared) != nullptr) {
      add_names(object, true, hooked);
    } else {
      add_names(object, false, imported);
    }
    return true;
  });
  for (const std::string& name : imported) {
    if (offered.contains(name) && !hooked.contains(name)) return name;
  }
  cleared = loads;
  return "";
}

}  // namespace hbmshim::driver
