#include "shim/driver/unhooked_imports.h"

#include <algorithm>
#include <atomic>
#include <set>
#include <span>

#include "shim/base/loaded_objects.h"
#include "shim/driver/api.h"

namespace hbmshim::driver {
namespace {

bool contains(const dl_phdr_info& object, const void* address) {
  return std::ranges::any_of(std::span(object.dlpi_phdr, object.dlpi_phnum), [&](const auto& segment) {
    return segment.p_type == PT_LOAD &&
           reinterpret_cast<std::uintptr_t>(address) - object.dlpi_addr - segment.p_vaddr < segment.p_memsz;
  });
}

// Null if the object has no such table. glibc relocates the entry only where the segment is writable.
template <typename Row>
const Row* dynamic_table(const dl_phdr_info& object, ElfW(Sxword) tag) {
  for (const auto& segment : std::span(object.dlpi_phdr, object.dlpi_phnum)) {
    if (segment.p_type != PT_DYNAMIC) continue;
    const auto* entry = reinterpret_cast<const ElfW(Dyn)*>(object.dlpi_addr + segment.p_vaddr);
    while (entry->d_tag != DT_NULL && entry->d_tag != tag) ++entry;
    if (entry->d_tag == DT_NULL) break;
    const auto* table = reinterpret_cast<const Row*>(entry->d_un.d_ptr);
    return contains(object, table) ? table
                                   : reinterpret_cast<const Row*>(object.dlpi_addr + entry->d_un.d_ptr);
  }
  return nullptr;
}

// Only the hash tables tell how long DT_SYMTAB is. In DT_GNU_HASH, the last chain ends with the last symbol.
std::size_t symbol_count(const dl_phdr_info& object) {
  if (const auto* hash = dynamic_table<std::uint32_t>(object, DT_HASH)) return hash[1];
  const auto* hash = dynamic_table<std::uint32_t>(object, DT_GNU_HASH);
  if (hash == nullptr || hash[0] == 0) return 0;
  const std::span buckets(hash + 4 + hash[2] * (sizeof(ElfW(Addr)) / sizeof *hash), hash[0]);
  const std::uint32_t first = hash[1];
  std::uint32_t last = std::ranges::max(buckets);
  if (last < first) return first;
  while ((buckets.data()[buckets.size() + last - first] & 1U) == 0) ++last;
  return last + 1;
}

// Adds the names that look like the driver's and are not plain.
void add_names(const dl_phdr_info& object, bool defined, std::set<std::string>& names) {
  const auto* symbols = dynamic_table<ElfW(Sym)>(object, DT_SYMTAB);
  const auto* text = dynamic_table<char>(object, DT_STRTAB);
  if (symbols == nullptr || text == nullptr) return;
  for (const auto& symbol : std::span(symbols, symbol_count(object))) {
    if ((symbol.st_shndx != SHN_UNDEF) != defined) continue;
    const char* name = text + symbol.st_name;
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
  for_each_loaded_object(LoaderWalk(), [&](const dl_phdr_info& object) {
    if ((loads = object.dlpi_adds) == cleared) return false;
    if (contains(object, cuCtxGetCurrent.address())) {
      add_names(object, true, offered);
    } else if (contains(object, &cleared)) {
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
