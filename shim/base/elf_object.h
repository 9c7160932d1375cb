// The dynamic section of an object that the loader has mapped.
#pragma once

#include <link.h>

#include <cstdint>
#include <span>

namespace hbmshim {

class ElfObject {
 public:
  using Symbol = ElfW(Sym);
  using Relocation = ElfW(Rela);
  using Segment = ElfW(Phdr);

  explicit ElfObject(const dl_phdr_info& object);

  std::uintptr_t base() const { return base_; }
  // The segment of that type around the address, or null.
  const Segment* segment_at(const void* address, unsigned type = PT_LOAD) const;

  // Empty if it has none.
  const char* soname() const { return text_ != nullptr ? text_ + value(DT_SONAME) : ""; }
  std::span<const Symbol> symbols() const;
  const char* name_of(const Symbol& symbol) const { return text_ + symbol.st_name; }
  // Takes DT_RELA and DT_RELASZ, or DT_JMPREL and DT_PLTRELSZ.
  std::span<const Relocation> relocations(ElfW(Sxword) tag, ElfW(Sxword) size_tag) const {
    return {table<Relocation>(tag), value(size_tag) / sizeof(Relocation)};
  }

 private:
  // 0 if it has no such entry.
  std::uintptr_t value(ElfW(Sxword) tag) const;
  // glibc relocates the entry only where the segment is writable.
  template <typename Row>
  const Row* table(ElfW(Sxword) tag) const {
    const auto* found = reinterpret_cast<const Row*>(value(tag));
    return found == nullptr || segment_at(found) != nullptr
               ? found
               : reinterpret_cast<const Row*>(base_ + value(tag));
  }
  std::size_t symbol_count() const;

  std::uintptr_t base_;
  std::span<const Segment> segments_;
  const char* text_ = table<char>(DT_STRTAB);
};

}  // namespace hbmshim
