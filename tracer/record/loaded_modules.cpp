#include "tracer/record/loaded_modules.h"

#include <link.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <span>
#include <string_view>

#include "shim/base/hash.h"

namespace hbmshim::trace {
namespace {

using namespace std::string_view_literals;

std::string build_id_in(std::string_view notes, std::size_t alignment) {
  const auto aligned = [&](std::size_t bytes) { return (bytes + alignment - 1) / alignment * alignment; };
  for (ElfW(Nhdr) note{}; notes.size() >= sizeof note;) {
    std::memcpy(&note, notes.data(), sizeof note);
    const std::size_t value = aligned(sizeof note + note.n_namesz);
    if (value + note.n_descsz > notes.size()) break;
    if (note.n_type == NT_GNU_BUILD_ID && notes.substr(sizeof note, note.n_namesz) == "GNU\0"sv)
      return std::string(notes.substr(value, note.n_descsz));
    notes.remove_prefix(std::min(notes.size(), aligned(value + note.n_descsz)));
  }
  return {};
}

LoadedModule module_of(const dl_phdr_info& info) {
  LoadedModule module{.start = UINT64_MAX, .bias = info.dlpi_addr, .name = info.dlpi_name};
  const std::span segments(info.dlpi_phdr, info.dlpi_phnum);
  for (const auto& segment : segments) {
    if (segment.p_type != PT_LOAD) continue;
    if (module.first_segment == 0) module.first_segment = module.bias + segment.p_vaddr;
    if ((segment.p_flags & PF_X) == 0) continue;
    module.start = std::min(module.start, module.bias + segment.p_vaddr);
    module.end = std::max(module.end, module.bias + segment.p_vaddr + segment.p_memsz);
  }
  module.layout = Hash().add({reinterpret_cast<const char*>(segments.data()), segments.size_bytes()}).value();
  for (const auto& notes : segments) {
    // Tools that rewrite a library can leave its notes outside what is mapped.
    const auto maps_notes = [&](const auto& segment) {
      return segment.p_type == PT_LOAD && (segment.p_flags & PF_R) != 0 && segment.p_vaddr <= notes.p_vaddr &&
             notes.p_vaddr + notes.p_filesz <= segment.p_vaddr + segment.p_filesz;
    };
    if (notes.p_type != PT_NOTE || !module.build_id.empty() || std::ranges::none_of(segments, maps_notes))
      continue;
    module.build_id =
        build_id_in({reinterpret_cast<const char*>(module.bias + notes.p_vaddr), notes.p_filesz},
                    notes.p_align == 8 ? 8 : 4);
  }
  return module;
}

// The kernel's name for the file that is mapped there, which is absolute. Empty if it has none.
std::string mapped_path(std::uint64_t address) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> maps(std::fopen("/proc/self/maps", "re"),
                                                             std::fclose);
  std::string line;
  for (int letter = 0; maps != nullptr && (letter = getc_unlocked(maps.get())) !=
                                              EOF;) {  // NOLINT(concurrency-mt-unsafe): ours alone
    if (letter != '\n') {
      line += static_cast<char>(letter);
      continue;
    }
    char* dash = nullptr;
    if (std::strtoull(line.c_str(), &dash, 16) <= address && *dash == '-' &&
        address < std::strtoull(dash + 1, nullptr, 16))
      return line.substr(std::min(line.size(), line.find('/')));
    line.clear();
  }
  return {};
}

std::uint64_t modified_ns(const struct stat& status) {
  return static_cast<std::uint64_t>(status.st_mtim.tv_sec) * 1'000'000'000 + status.st_mtim.tv_nsec;
}

}  // namespace

LoaderCounts loader_counts() {
  LoaderCounts counts;
  dl_iterate_phdr(
      [](dl_phdr_info* info, std::size_t, void* out) {
        *static_cast<LoaderCounts*>(out) = {info->dlpi_adds, info->dlpi_subs};
        return 1;
      },
      &counts);
  return counts;
}

std::vector<LoadedModule> loaded_modules() {
  std::vector<LoadedModule> modules;
  dl_iterate_phdr(
      [](dl_phdr_info* info, std::size_t, void* out) {
        try {
          static_cast<std::vector<LoadedModule>*>(out)->push_back(module_of(*info));
          return 0;
        } catch (const std::bad_alloc&) {
          return 1;  // it must not pass through the loader, which holds a lock
        }
      },
      &modules);
  return modules;
}

Module record_of(const LoadedModule& module) {
  constexpr std::string_view kDeleted = " (deleted)";
  Module record{
      .path = mapped_path(module.first_segment), .build_id = module.build_id, .load_bias = module.bias};
  if (record.path.empty()) record.path = module.name;
  if (struct stat status{}; record.path.ends_with(kDeleted)) {
    record.path.resize(record.path.size() - kDeleted.size());  // what is there now is another file
  } else if (stat(record.path.c_str(), &status) == 0) {
    record.file_bytes = status.st_size;
    record.modified_unix_ns = modified_ns(status);
  }
  return record;
}

bool file_is_unchanged(const Module& module, int fd) {
  struct stat status {};
  return fstat(fd, &status) == 0 && static_cast<std::uint64_t>(status.st_size) == module.file_bytes &&
         modified_ns(status) == module.modified_unix_ns;
}

}  // namespace hbmshim::trace
