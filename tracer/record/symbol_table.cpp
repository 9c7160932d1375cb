#include "tracer/record/symbol_table.h"

#include <cxxabi.h>
#include <elf.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <vector>

#include "tracer/record/loaded_modules.h"

namespace hbmshim::trace {
namespace {

constexpr std::uint64_t kSymbolsAtOnce = 4096;
constexpr std::uint64_t kLongestName = 1024;

// As many of `count` as the file has.
template <typename Element>
std::vector<Element> read_array(int fd, std::uint64_t offset, std::uint64_t count) {
  std::vector<Element> elements(count);
  const ssize_t bytes = pread(fd, elements.data(), count * sizeof(Element), static_cast<off_t>(offset));
  elements.resize(std::max<ssize_t>(bytes, 0) / sizeof(Element));
  return elements;
}

std::string symbol_in(int fd, const Elf64_Shdr& table, const Elf64_Shdr& names, std::uint64_t address) {
  const std::uint64_t count = table.sh_size / sizeof(Elf64_Sym);
  for (std::uint64_t first = 0; first < count; first += kSymbolsAtOnce) {
    const auto symbols = read_array<Elf64_Sym>(fd, table.sh_offset + first * sizeof(Elf64_Sym),
                                               std::min(kSymbolsAtOnce, count - first));
    if (symbols.empty()) break;
    for (const Elf64_Sym& symbol : symbols) {
      if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC || address - symbol.st_value >= symbol.st_size) continue;
      const auto name = read_array<char>(fd, names.sh_offset + symbol.st_name, kLongestName);
      return {name.begin(), std::find(name.begin(), name.end(), '\0')};
    }
  }
  return {};
}

std::string symbol_at(int fd, std::uint64_t address) {
  const auto header = read_array<Elf64_Ehdr>(fd, 0, 1);
  if (header.empty()) return {};
  const auto sections = read_array<Elf64_Shdr>(fd, header[0].e_shoff, header[0].e_shnum);
  for (const Elf64_Shdr& table : sections) {
    if ((table.sh_type != SHT_SYMTAB && table.sh_type != SHT_DYNSYM) || table.sh_link >= sections.size())
      continue;
    if (std::string name = symbol_in(fd, table, sections[table.sh_link], address); !name.empty()) return name;
  }
  return {};
}

}  // namespace

std::string function_at(const Module& module, std::uint64_t address) {
  const int fd = open(module.path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (fd < 0) return {};
  const std::unique_ptr<const int, void (*)(const int*)> closer(&fd, [](const int* file) { close(*file); });
  return file_is_unchanged(module, fd) ? demangled(symbol_at(fd, address)) : std::string();
}

std::string demangled(const std::string& symbol) {
  if (!symbol.starts_with("_Z")) return symbol;
  const std::unique_ptr<char, void (*)(void*)> plain(
      abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr), std::free);
  return plain != nullptr ? plain.get() : symbol;
}

}  // namespace hbmshim::trace
