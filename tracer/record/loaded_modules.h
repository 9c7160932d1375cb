// Asks the loader what is loaded. No lock of ours may be held.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tracer/format/records.h"

namespace hbmshim::trace {

struct LoaderCounts {
  std::uint64_t loads = 0;
  std::uint64_t unloads = 0;
};
LoaderCounts loader_counts();

struct LoadedModule {
  // Of its code. The kernel leaves a gap before the loader's own data, and other libraries are mapped there.
  std::uint64_t start = 0;
  std::uint64_t end = 0;
  std::uint64_t first_segment = 0;  // which stays mapped from the file if the code is moved to huge pages
  std::uint64_t bias = 0;
  std::string name;  // the loader's: empty for the program, and perhaps relative
  std::string build_id;
  std::uint64_t layout = 0;  // a hash of its segments, which tells most builds apart that have no id

  [[nodiscard]] bool contains(std::uint64_t address) const { return address >= start && address < end; }
  bool operator==(const LoadedModule&) const = default;
};
std::vector<LoadedModule> loaded_modules();

// Finds the module's file.
Module record_of(const LoadedModule& module);
// Whether the file at the module's path is still the one that record_of found.
bool file_is_unchanged(const Module& module, int fd);

}  // namespace hbmshim::trace
