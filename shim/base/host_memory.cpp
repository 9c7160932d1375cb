#include "shim/base/host_memory.h"

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <optional>
#include <string_view>

#include "shim/base/descriptor.h"
#include "shim/base/units.h"
#include "shim/config/printable.h"
#include "shim/config/text.h"

namespace hbmshim {
namespace {

using config::split_at;

// The two versions of cgroups differ only in names.
struct CgroupNames {
  std::string_view controller;  // as /proc/self/cgroup and the mount's options have it
  std::string_view file_system;
  std::array<const char*, 2> limits;
  const char* usage;
  std::array<std::string_view, 2> cached;
  std::array<std::string_view, 2> unwritten;
};

// Above memory.high a process is not killed, but throttled for good, as page-locked pages are never
// reclaimed.
constexpr std::array<CgroupNames, 2> kCgroupVersions = {{
    {"",
     "cgroup2",
     {"/memory.max", "/memory.high"},
     "/memory.current",
     {"active_file", "inactive_file"},
     {"file_dirty", "file_writeback"}},
    {"memory",
     "cgroup",
     {"/memory.limit_in_bytes", "/memory.memsw.limit_in_bytes"},
     "/memory.usage_in_bytes",
     {"total_active_file", "total_inactive_file"},
     {"total_dirty", "total_writeback"}},
}};

// Empty if it cannot be read.
std::string kernel_file(const std::string& path) {
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::string text;
  std::array<char, 4096> buffer{};
  while (file) {
    const ssize_t count = ::read(file.get(), buffer.data(), buffer.size());
    if (count > 0) {
      text.append(buffer.data(), count);
    } else if (count == 0 || errno != EINTR) {
      break;
    }
  }
  return text;
}

std::optional<std::uint64_t> leading_number(std::string_view text) {
  text = config::trimmed(text);
  std::uint64_t number = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), number).ec != std::errc()) return std::nullopt;
  return text.ends_with(" kB") ? number * 1024 : number;
}

// From a line "KEY NUMBER", which may have more words in front.
std::optional<std::uint64_t> figure_in(std::string_view text, std::string_view key) {
  for (const std::string_view line : split_at('\n', text)) {
    const std::size_t at = line.find(key);
    if (at == std::string_view::npos || (at > 0 && line[at - 1] != ' ')) continue;
    const std::string_view rest = line.substr(at + key.size());
    if (rest.starts_with(' ')) return leading_number(rest);
  }
  return std::nullopt;
}

std::uint64_t sum_in(std::string_view text, const std::array<std::string_view, 2>& keys) {
  return figure_in(text, keys[0]).value_or(0) + figure_in(text, keys[1]).value_or(0);
}

bool lists(std::string_view list, std::string_view item) {
  const auto items = split_at(',', list);
  return std::find(items.begin(), items.end(), item) != items.end();
}

// mountinfo writes a space, for one, as \040.
std::string unescaped(std::string_view text) {
  std::string plain;
  for (std::size_t i = 0; i < text.size(); ++i) {
    unsigned code = static_cast<unsigned char>(text[i]);
    if (text[i] == '\\' && i + 3 < text.size()) {
      std::from_chars(&text[i + 1], &text[i + 3] + 1, code, 8);
      i += 3;
    }
    plain += static_cast<char>(code);
  }
  return plain;
}

void narrow(HostRoom& room, std::uint64_t size, std::uint64_t left, const std::string& bound) {
  const std::uint64_t bytes = saturating_sub(left, std::min(size / 16, 4 * kGiB));
  if (bytes < room.bytes) room = {bytes, bound};
}

void narrow_by_cgroup(HostRoom& room, const CgroupNames& names, const std::string& folder,
                      std::uint64_t page_locked) {
  const std::string stat = kernel_file(folder + "/memory.stat");
  // Version 1 also tells the limit of ancestors that a container cannot see.
  std::uint64_t limit = figure_in(stat, "hierarchical_memory_limit").value_or(UINT64_MAX);
  for (const char* file : names.limits)
    limit = std::min(limit, leading_number(kernel_file(folder + file)).value_or(UINT64_MAX));
  const std::uint64_t usage = leading_number(kernel_file(folder + names.usage)).value_or(0);
  const std::uint64_t clean = saturating_sub(sum_in(stat, names.cached), sum_in(stat, names.unwritten));
  const std::uint64_t kernel =
      figure_in(stat, "kernel")
          .value_or(leading_number(kernel_file(folder + "/memory.kmem.usage_in_bytes")).value_or(0));
  narrow(room, limit,
         saturating_sub(limit, saturating_sub(usage, clean) + saturating_sub(page_locked, kernel)),
         "the cgroup " + config::printable(folder));
}

// `path` is the process's cgroup. A mount may show only a part of the hierarchy.
void narrow_by_hierarchy(HostRoom& room, const CgroupNames& names, const std::string& path,
                         std::uint64_t page_locked, const std::string& root) {
  const std::string mounts = kernel_file(root + "/proc/self/mountinfo");
  for (const std::string_view line : split_at('\n', mounts)) {
    const auto words = split_at(' ', line);
    const auto dash = std::find(words.begin(), words.end(), "-");
    if (dash - words.begin() < 5 || words.end() - dash < 4 || dash[1] != names.file_system) continue;
    if (!names.controller.empty() && !lists(dash[3], names.controller)) continue;
    const std::string shown = words[3] == "/" ? "" : unescaped(words[3]);
    const std::string top = root + unescaped(words[4]);
    std::string below = (path + "/").starts_with(shown + "/") ? path.substr(shown.size()) : "";
    if (below == "/" || below.starts_with("/..")) below.clear();
    for (; below.starts_with('/'); below.erase(below.rfind('/')))
      narrow_by_cgroup(room, names, top + below, page_locked);
    narrow_by_cgroup(room, names, top, page_locked);
  }
}

}  // namespace

HostRoom host_room(int node, std::uint64_t page_locked, const std::string& root) {
  const std::string machine = kernel_file(root + "/proc/meminfo");
  const auto available = figure_in(machine, "MemAvailable:");
  if (!available) return {0, "/proc/meminfo, which cannot be read"};
  HostRoom room{UINT64_MAX};
  narrow(room, figure_in(machine, "MemTotal:").value_or(0), *available, "the machine's available memory");

  const std::string number = std::to_string(node);
  const std::string near = kernel_file(root + "/sys/devices/system/node/node" + number + "/meminfo");
  if (const auto total = figure_in(near, "MemTotal:")) {
    const std::uint64_t left =
        sum_in(near, {"MemFree:", "SReclaimable:"}) + sum_in(near, {"Active(file):", "Inactive(file):"});
    // With one node, the kernel's own estimate above is the better one.
    if (total != figure_in(machine, "MemTotal:")) narrow(room, *total, left, "NUMA node " + number);
  }

  const std::string memberships = kernel_file(root + "/proc/self/cgroup");
  for (const std::string_view line : split_at('\n', memberships)) {
    const std::size_t first = line.find(':');
    const std::size_t second = line.find(':', first + 1);
    if (second == std::string_view::npos) continue;
    for (const CgroupNames& names : kCgroupVersions) {
      if (lists(line.substr(first + 1, second - first - 1), names.controller))
        narrow_by_hierarchy(room, names, std::string(line.substr(second + 1)), page_locked, root);
    }
  }
  return room;
}

}  // namespace hbmshim
