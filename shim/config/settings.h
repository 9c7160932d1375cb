// What the user asked for, after the environment and the config files have been read.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace hbmshim::config {

struct PoolSetting {
  enum class Kind { kAuto, kGrow, kOff, kBytes, kPercent };
  Kind kind = Kind::kAuto;
  std::uint64_t bytes = 0;  // for kBytes
  double percent = 0;       // for kPercent: of the memory that is free when the pool opens

  bool operator==(const PoolSetting&) const = default;
};

enum class FreeMode { kSync, kOrdered };

enum class LogLevel { kTrace, kDebug, kInfo, kWarn, kError, kCritical, kOff };

struct Settings {
  PoolSetting pool;
  FreeMode free = FreeMode::kSync;
  std::optional<std::uint64_t> native_above;
  bool zero = false;
  bool disable = false;
  LogLevel log = LogLevel::kWarn;
  std::string log_file;     // empty: stderr
  std::string runtime_dir;  // empty: a private folder of the user's
  std::string config_file;  // the further file that was read, if any

  bool operator==(const Settings&) const = default;
};

// Each message is one line without a prefix, safe to print on a terminal.
struct Loaded {
  Settings settings;
  std::vector<std::string> errors;  // not empty: the settings must not be used
  std::vector<std::string> warnings;
};

// Reads /etc/hbmshim.conf, then the file that HBMSHIM_CONFIG names, then the environment; later ones win.
Loaded load();

// The same, with the file at `path` in the place of /etc/hbmshim.conf.
Loaded load_with_system_file(const std::string& path);

// Whether the environment alone turns the shim off. Opens no file and allocates nothing, so that a symbol
// lookup can ask before cuInit.
bool disabled_by_environment() noexcept;

}  // namespace hbmshim::config
