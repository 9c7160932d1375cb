#include "tracer/read/trace_paths.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "shim/config/printable.h"
#include "tracer/format/error.h"
#include "tracer/format/header.h"

namespace hbmshim::analysis {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> traces_below(const std::string& folder) {
  std::vector<std::string> paths;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    std::error_code unknown_kind;
    // macOS keeps a file's attributes beside it, under its name with "._" in front.
    if (entry->path().filename().string().starts_with("._")) continue;
    if (entry->path().extension() == trace::kExtension && !entry->is_directory(unknown_kind)) {
      paths.push_back(entry->path());
    }
  }
  const std::string shown = config::printable(folder);
  if (error)
    throw trace::TraceError(shown + ": the folder or one below it cannot be read: " + error.message());
  if (paths.empty()) {
    throw trace::TraceError(shown + ": the folder holds no " + std::string(trace::kExtension) +
                            " file; a process writes one only once it uses CUDA");
  }
  std::ranges::sort(paths);
  return paths;
}

}  // namespace

std::vector<std::string> trace_paths(const std::vector<std::string>& named) {
  std::vector<std::string> paths;
  std::set<fs::path> seen;
  for (const std::string& name : named) {
    std::error_code error;
    if (!fs::exists(fs::status(name, error)))
      throw trace::TraceError(config::printable(name) + ": cannot be opened: " + error.message());
    for (const std::string& path : fs::is_directory(name, error) ? traces_below(name) : std::vector{name}) {
      const fs::path real = fs::canonical(path, error);
      if (error || seen.insert(real).second) paths.push_back(path);
    }
  }
  return paths;
}

}  // namespace hbmshim::analysis
