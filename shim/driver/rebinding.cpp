#include "shim/driver/rebinding.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>

namespace hbmshim::driver {
namespace {

#if defined(__x86_64__)
constexpr std::array<unsigned, 3> kAddressRelocations = {R_X86_64_JUMP_SLOT, R_X86_64_GLOB_DAT, R_X86_64_64};
#else
constexpr std::array<unsigned, 3> kAddressRelocations = {R_AARCH64_JUMP_SLOT, R_AARCH64_GLOB_DAT,
                                                         R_AARCH64_ABS64};
#endif

// The loader protects the whole pages of PT_GNU_RELRO once it has bound the object.
bool is_protected(const ElfObject& object, const std::uintptr_t* entry) {
  const ElfObject::Segment* segment = object.segment_at(entry, PT_GNU_RELRO);
  const auto page = static_cast<std::uintptr_t>(getpagesize());
  return segment != nullptr && reinterpret_cast<std::uintptr_t>(entry) / page <
                                   (object.base() + segment->p_vaddr + segment->p_memsz) / page;
}

}  // namespace

std::vector<Reference> references_of(const ElfObject& object, const Exports& exports) {
  std::vector<Reference> found;
  const std::span<const ElfObject::Symbol> symbols = object.symbols();
  for (const auto& relocations :
       {object.relocations(DT_RELA, DT_RELASZ), object.relocations(DT_JMPREL, DT_PLTRELSZ)}) {
    for (const ElfObject::Relocation& relocation : relocations) {
      if (std::ranges::count(kAddressRelocations, ELF64_R_TYPE(relocation.r_info)) == 0) continue;
      // Not through the span, which ends early in an object that defines nothing.
      const ElfObject::Symbol& symbol = symbols.data()[ELF64_R_SYM(relocation.r_info)];
      const auto hook = symbol.st_shndx == SHN_UNDEF ? exports.find(object.name_of(symbol)) : exports.end();
      if (hook == exports.end()) continue;
      auto* entry = reinterpret_cast<std::uintptr_t*>(object.base() + relocation.r_offset);
      const ElfObject::Segment* segment = object.segment_at(entry);
      if (segment != nullptr && (segment->p_flags & PF_W) != 0)
        found.push_back({entry, hook->second + relocation.r_addend, is_protected(object, entry)});
    }
  }
  return found;
}

bool rebind(const Reference& reference) {
  const auto bytes = static_cast<std::uintptr_t>(getpagesize());
  void* page = reinterpret_cast<void*>(reinterpret_cast<std::uintptr_t>(reference.entry) / bytes * bytes);
  if (reference.is_read_only && mprotect(page, bytes, PROT_READ | PROT_WRITE) != 0) return false;
  *reference.entry = reference.hook;
  if (reference.is_read_only) mprotect(page, bytes, PROT_READ);
  return true;
}

}  // namespace hbmshim::driver
