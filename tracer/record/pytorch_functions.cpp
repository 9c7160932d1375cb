#include "tracer/record/pytorch_functions.h"

#include <algorithm>

#include "shim/base/elf_object.h"
#include "shim/base/loaded_objects.h"
#include "tracer/holdings/libraries.h"

namespace hbmshim::trace {

std::vector<PyTorchFunction> pytorch_functions(const LoadedModule& module) {
  using analysis::contains_any;
  std::vector<PyTorchFunction> functions;
  if (!analysis::base_name(module.name).starts_with("libtorch")) return functions;
  for_each_loaded_object(LoaderWalk(), [&](const dl_phdr_info& loaded) {
    if (loaded.dlpi_addr != module.bias) return true;
    const ElfObject object(loaded);
    for (const ElfObject::Symbol& symbol : object.symbols()) {
      if (symbol.st_shndx == SHN_UNDEF || ELF64_ST_TYPE(symbol.st_info) != STT_FUNC) continue;
      const std::string_view name = object.name_of(symbol);
      const bool is_backward = name.starts_with("_ZN5torch8autograd") &&
                               contains_any(name, {"5applyEO", "6Engine17evaluate_function"});
      if (is_backward || (name.starts_with("_ZN2at4cuda") && contains_any(name, {"CUDABlas", "Workspace"})))
        functions.push_back({symbol.st_value, symbol.st_size, std::string(name), is_backward});
    }
    return false;
  });
  std::ranges::sort(functions, {}, &PyTorchFunction::start);
  return functions;
}

const PyTorchFunction* function_around(const std::vector<PyTorchFunction>& functions, std::uint64_t address) {
  auto next = std::ranges::upper_bound(functions, address, {}, &PyTorchFunction::start);
  if (next == functions.begin()) return nullptr;
  --next;
  return address - next->start < next->bytes ? &*next : nullptr;
}

}  // namespace hbmshim::trace
