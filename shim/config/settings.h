// What the user asked for, after the environment and the config files have been read.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "shim/config/limit.h"

namespace hbmshim::config {

inline constexpr std::size_t kLongestGroup = 64;  // bytes
inline constexpr int kHighestPriority = 1'000'000;

struct PoolSetting {
  enum class Kind { kAuto, kGrow, kOff, kBytes, kPercent };
  Kind kind = Kind::kAuto;
  std::uint64_t bytes = 0;  // for kBytes
  double percent = 0;       // for kPercent: of the memory that is free when the pool opens

  bool operator==(const PoolSetting&) const = default;
};

enum class FreeMode { kSync, kOrdered };

enum class AsyncMode { kPool, kDriver };

enum class LogLevel { kTrace, kDebug, kInfo, kWarn, kError, kCritical, kOff };

struct Settings {
  PoolSetting pool;
  FreeMode free = FreeMode::kSync;
  AsyncMode async = AsyncMode::kPool;
  std::optional<std::uint64_t> native_above;
  bool zero = false;
  bool move = true;
  std::optional<bool> rdma;  // nothing: the machine's kernel modules decide
  bool disable = false;
  Limit limit;                     // from the environment or the further file
  Limit ceiling;                   // from /etc/hbmshim.conf; where both apply, the smaller holds
  std::string group;               // empty exactly when nothing needs the process's memory counted
  bool group_is_optional = false;  // it has no limit, and only serves the figures of a trace or of spill
  bool group_is_shared = false;    // by all users of a container
  std::chrono::milliseconds wait{0};
  std::uint64_t spill = 0;
  std::uint64_t swap = 0;
  std::chrono::milliseconds swap_after = std::chrono::seconds(2);
  std::chrono::milliseconds turn = std::chrono::seconds(30);
  int priority = 0;
  int max_priority = kHighestPriority;  // it binds everybody but root
  std::string trace;                    // a folder; empty: no trace
  std::uint64_t trace_cap = std::uint64_t{1} << 30;
  bool uvm = false;
  std::string cupti;  // empty: search for it
  LogLevel log = LogLevel::kWarn;
  std::string log_file;  // empty: a standard stream
  bool logs_to_stdout = false;
  std::string runtime_dir;  // may have %u in it; empty: a private folder of the user's
  std::string config_file;  // the further file that was read, if any

  bool operator==(const Settings&) const = default;
};

// Each message is one line without a prefix, safe to print on a terminal.
struct Loaded {
  Settings settings;
  std::vector<std::string> errors;  // not empty: the settings must not be used
  std::vector<std::string> warnings;
  std::vector<std::string> accounts;  // the users and @groups that have a ceiling of their own
};

// Reads /etc/hbmshim.conf, then the file that HBMSHIM_CONFIG names, then the environment; later ones win.
// But a limit in /etc/hbmshim.conf is the ceiling: that file alone then gives the group and the runtime
// folder, and `disable` is false. If it is sound and has no limit, HBMSHIM_DISABLE=1 silences every mistake.
Loaded load();

// The same, with the file at `path` in the place of /etc/hbmshim.conf.
Loaded load_with_system_file(const std::string& path);

// The ceiling that /etc/hbmshim.conf gives another user, who is taken to be in the groups that `id` lists.
Limit ceiling_of(uid_t user);

}  // namespace hbmshim::config
