#include "tracer/read/source_text.h"

#include <sys/stat.h>

#include <fstream>
#include <utility>

#include "shim/base/units.h"
#include "shim/config/printable.h"
#include "shim/config/text.h"

namespace hbmshim::analysis {
namespace {

constexpr std::uint64_t kLargestFile = 16 * kMiB;
constexpr std::size_t kLongestLine = 120;

}  // namespace

SourceText::File SourceText::read(const std::string& path) const {
  std::vector<std::string> places = {path};
  for (const std::string& folder : folders_) places.push_back(folder + path);
  for (const std::string& place : places) {
    struct stat status {};
    if (stat(place.c_str(), &status) != 0 || !S_ISREG(status.st_mode) ||
        std::cmp_greater(status.st_size, kLargestFile))
      continue;
    File file{.is_newer = std::cmp_greater(status.st_mtim.tv_sec, traced_unix_ns_ / 1'000'000'000)};
    std::ifstream stream(place);
    for (std::string line; std::getline(stream, line);) file.lines.push_back(std::move(line));
    return file;
  }
  return {};
}

// A trace can name any file, and a report is passed on, so only Python's are read.
std::string SourceText::of(const Frame& frame) const {
  if (!frame.python || frame.line == 0 || !frame.file.starts_with('/') || !frame.file.ends_with(".py"))
    return "";
  const auto [entry, is_new] = files_.try_emplace(frame.file);
  File& file = entry->second;
  if (is_new) file = read(frame.file);
  if (frame.line > file.lines.size()) return "";

  const std::string_view line = config::trimmed(file.lines[frame.line - 1]);
  std::size_t length = std::min(line.size(), kLongestLine);
  while (length > 0 && length < line.size() && (line[length] & 0xC0) == 0x80) --length;  // inside a character
  if (length == 0) return "";
  return config::printable(line.substr(0, length)) + (length < line.size() ? "..." : "") +
         (file.is_newer ? "  (the file is newer than the trace)" : "");
}

}  // namespace hbmshim::analysis
