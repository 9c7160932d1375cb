#include "shim/base/elf_object.h"

#include <algorithm>

namespace hbmshim {

ElfObject::ElfObject(const dl_phdr_info& object)
    : base_(object.dlpi_addr), segments_(object.dlpi_phdr, object.dlpi_phnum) {}

const ElfObject::Segment* ElfObject::segment_at(const void* address, unsigned type) const {
  for (const Segment& segment : segments_) {
    if (segment.p_type == type &&
        reinterpret_cast<std::uintptr_t>(address) - base_ - segment.p_vaddr < segment.p_memsz)
      return &segment;
  }
  return nullptr;
}

std::uintptr_t ElfObject::value(ElfW(Sxword) tag) const {
  for (const Segment& segment : segments_) {
    if (segment.p_type != PT_DYNAMIC) continue;
    for (const auto* entry = reinterpret_cast<const ElfW(Dyn)*>(base_ + segment.p_vaddr);
         entry->d_tag != DT_NULL; ++entry) {
      if (entry->d_tag == tag) return entry->d_un.d_val;
    }
  }
  return 0;
}

std::span<const ElfObject::Symbol> ElfObject::symbols() const {
  const auto* first = table<Symbol>(DT_SYMTAB);
  return {first, first != nullptr && text_ != nullptr ? symbol_count() : 0};
}

// Only the hash tables tell how long DT_SYMTAB is. In DT_GNU_HASH, the last chain ends with the last symbol.
std::size_t ElfObject::symbol_count() const {
  if (const auto* hash = table<std::uint32_t>(DT_HASH)) return hash[1];
  const auto* hash = table<std::uint32_t>(DT_GNU_HASH);
  if (hash == nullptr || hash[0] == 0) return 0;
  const std::span buckets(hash + 4 + hash[2] * (sizeof(ElfW(Addr)) / sizeof *hash), hash[0]);
  const std::uint32_t first = hash[1];
  std::uint32_t last = std::ranges::max(buckets);
  if (last < first) return first;
  while ((buckets.data()[buckets.size() + last - first] & 1U) == 0) ++last;
  return last + 1;
}

}  // namespace hbmshim
