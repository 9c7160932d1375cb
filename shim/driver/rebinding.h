// Points a loaded object's references to other objects' functions at functions of this library.
#pragma once

#include <map>
#include <string_view>
#include <vector>

#include "shim/base/elf_object.h"

namespace hbmshim::driver {

// Addresses of this library's functions, by the symbol that each stands in for.
using Exports = std::map<std::string_view, std::uintptr_t>;

struct Reference {
  std::uintptr_t* entry;
  std::uintptr_t hook;
  bool is_read_only;

  bool is_bound() const { return *entry == hook; }
};

std::vector<Reference> references_of(const ElfObject& object, const Exports& exports);

// False if mprotect refuses. The loader's lock must be held, so that the object stays and no other thread
// protects the page meanwhile.
bool rebind(const Reference& reference);

}  // namespace hbmshim::driver
