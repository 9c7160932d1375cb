#include "shim/config/table.h"

#include <algorithm>
#include <array>
#include <initializer_list>
#include <utility>

#include "shim/config/container.h"
#include "shim/config/printable.h"
#include "shim/config/text.h"
#include "shim/config/values.h"

namespace hbmshim::config {
namespace {

template <typename Value>
bool choose(std::string_view text, std::initializer_list<std::pair<std::string_view, Value>> words,
            Value& chosen) {
  for (const auto& [word, value] : words) {
    if (!equals_any_case(text, word)) continue;
    chosen = value;
    return true;
  }
  return false;
}

bool parse_pool(std::string_view text, Settings& settings) {
  using enum PoolSetting::Kind;
  if (const auto bytes = parse_size(text)) {
    settings.pool = {.kind = kBytes, .bytes = *bytes};
    return true;
  }
  if (const auto percent = parse_percent(text)) {
    settings.pool = {.kind = kPercent, .percent = *percent};
    return true;
  }
  return choose(text, {{"auto", {kAuto}}, {"grow", {kGrow}}, {"off", {kOff}}}, settings.pool);
}

bool parse_free(std::string_view text, Settings& settings) {
  return choose(text, {{"sync", FreeMode::kSync}, {"ordered", FreeMode::kOrdered}}, settings.free);
}

bool parse_async(std::string_view text, Settings& settings) {
  return choose(text, {{"pool", AsyncMode::kPool}, {"driver", AsyncMode::kDriver}}, settings.async);
}

bool parse_native_above(std::string_view text, Settings& settings) {
  const auto bytes = parse_size(text);
  if (!bytes && !equals_any_case(text, "none")) return false;
  settings.native_above = bytes;
  return true;
}

bool parse_limit_setting(std::string_view text, Settings& settings) {
  auto limit = parse_limit(text);
  if (limit) settings.limit = std::move(*limit);
  return limit.has_value();
}

bool parse_group(std::string_view text, Settings& settings) {
  if (for_this_container(std::string(text)).size() > kLongestGroup) return false;
  settings.group = text;
  return true;
}

template <std::chrono::milliseconds Settings::*kMember>
bool parse_time_into(std::string_view text, Settings& settings) {
  const auto time = parse_duration(text);
  if (time) settings.*kMember = *time;
  return time.has_value();
}

template <std::uint64_t Settings::*kMember>
bool parse_host_memory_into(std::string_view text, Settings& settings) {
  const auto bytes = parse_size(text);
  if (!bytes && !equals_any_case(text, "none")) return false;
  settings.*kMember = bytes.value_or(0);
  return true;
}

template <int Settings::*kMember>
bool parse_priority_into(std::string_view text, Settings& settings) {
  const bool is_negative = consume(text, "-");
  if (!is_negative) consume(text, "+");
  const auto number = parse_ordinal(text);
  if (!number || *number > kHighestPriority) return false;
  settings.*kMember = is_negative ? -*number : *number;
  return true;
}

bool parse_rdma(std::string_view text, Settings& settings) {
  const auto on = parse_switch(text);
  if (!on && !equals_any_case(text, "auto")) return false;
  settings.rdma = on;
  return true;
}

bool parse_trace_cap(std::string_view text, Settings& settings) {
  constexpr std::uint64_t kSmallest = std::uint64_t{64} << 10;
  constexpr std::uint64_t kLargest = std::uint64_t{512} << 30;
  const auto bytes = parse_size(text);
  if (!bytes || *bytes < kSmallest || *bytes > kLargest) return false;
  settings.trace_cap = *bytes;
  return true;
}

bool parse_log(std::string_view text, Settings& settings) {
  using enum LogLevel;
  // "warning" and "err" are spdlog's other spellings.
  return choose(text,
                {{"trace", kTrace},
                 {"debug", kDebug},
                 {"info", kInfo},
                 {"warn", kWarn},
                 {"warning", kWarn},
                 {"error", kError},
                 {"err", kError},
                 {"critical", kCritical},
                 {"off", kOff}},
                settings.log);
}

bool names_stream(std::string_view text) {
  return equals_any_case(text, "stdout") || equals_any_case(text, "stderr");
}

bool parse_log_file(std::string_view text, Settings& settings) {
  settings.log_file = names_stream(text) || means_off(text) ? std::string_view() : text;
  settings.logs_to_stdout = equals_any_case(text, "stdout");
  return true;
}

template <bool Settings::*kMember>
bool parse_switch_into(std::string_view text, Settings& settings) {
  const auto on = parse_switch(text);
  if (on) settings.*kMember = *on;
  return on.has_value();
}

template <std::string Settings::*kMember>
bool parse_path_into(std::string_view text, Settings& settings) {
  if (names_stream(text)) return false;
  settings.*kMember = means_off(text) ? std::string_view() : text;
  return true;
}

constexpr std::string_view kSwitchForms = "1 or 0 (also on/off, true/false, yes/no)";

constexpr std::string_view kTimeForms =
    "a time (500ms, 30s, 2m, 1h; a bare number is seconds) of at most 10000h";
constexpr std::string_view kPriorityForms = "a whole number from -1000000 to 1000000";

constexpr std::array kSettings = {
    SettingSpec{
        .variable = "HBMSHIM_POOL",
        .placeholder = "AMOUNT",
        .forms = "auto, grow, off, a size (8G, 7.5GiB) or a percentage of free memory (0% to 100%)",
        .default_text = "auto",
        .help = "How much GPU memory to map ahead of use; not a cap. grow maps on demand, and off leaves "
                "every allocation to the driver.",
        .parse = parse_pool,
        .takes_sizes = true,
    },
    SettingSpec{
        .variable = "HBMSHIM_FREE",
        .placeholder = "MODE",
        .forms = "sync or ordered",
        .default_text = "sync",
        .help = "sync waits for GPU work in a free, as the driver does. ordered returns at once, and still "
                "never lets two uses of a block overlap.",
        .parse = parse_free,
    },
    SettingSpec{
        .variable = "HBMSHIM_ASYNC",
        .placeholder = "SOURCE",
        .forms = "pool or driver",
        .default_text = "pool",
        .help = "Who serves cudaMallocAsync and cudaMallocFromPoolAsync.",
        .parse = parse_async,
    },
    SettingSpec{
        .variable = "HBMSHIM_NATIVE_ABOVE",
        .placeholder = "SIZE",
        .forms = "a size (512M, 1.5GiB) or none",
        .default_text = "none",
        .help = "Blocks larger than this come from the driver, not from the pool.",
        .parse = parse_native_above,
        .takes_sizes = true,
    },
    SettingSpec{
        .variable = "HBMSHIM_ZERO",
        .forms = kSwitchForms,
        .default_text = "0",
        .help = "Clears reused blocks, for programs that count on fresh memory being zero.",
        .parse = parse_switch_into<&Settings::zero>,
    },
    SettingSpec{
        .variable = "HBMSHIM_MOVE",
        .forms = kSwitchForms,
        .default_text = "1",
        .help = "When memory is short, pauses the GPU's work and moves live blocks, which keep their "
                "addresses, to give back the holes between them.",
        .parse = parse_switch_into<&Settings::move>,
    },
    SettingSpec{
        .variable = "HBMSHIM_RDMA",
        .placeholder = "MODE",
        .forms = "auto, 1 or 0",
        .default_text = "auto",
        .help = "Whether the program may register GPU memory through nvidia-peermem, gdrcopy or GPUDirect "
                "Storage. Blocks above 1 MiB then come from the driver. auto says yes where one of them is "
                "within the process's reach.",
        .parse = parse_rdma,
    },
    SettingSpec{
        .variable = kDisableVariable,
        .forms = kSwitchForms,
        .default_text = "0",
        .help = "Turns every hook off, unless /etc/hbmshim.conf sets a limit.",
        .parse = parse_switch_into<&Settings::disable>,
    },
    SettingSpec{
        .variable = kLimitVariable,
        .placeholder = "AMOUNT",
        .forms = "a size (20G) or a percentage of the card (25%) above 0, a list that names each device once "
                 "(0=20G,1=8G or 4G,GPU-<uuid>=20G), or none",
        .default_text = "none",
        .help = "The most GPU memory that the group may hold on a device, and the size that the card seems "
                "to have.",
        .parse = parse_limit_setting,
        .takes_sizes = true,
    },
    SettingSpec{
        .variable = kGroupVariable,
        .placeholder = "NAME",
        .forms = "a name of at most 64 bytes",
        .default_text = "the started process and its descendants",
        .help = "Processes with the same group share one limit. A name that ends in -%c gives each "
                "container its own.",
        .parse = parse_group,
    },
    SettingSpec{
        .variable = "HBMSHIM_SHARE_GROUP",
        .forms = kSwitchForms,
        .default_text = "0",
        .help = "Makes the group one for all users that have its runtime folder and set this, as in a pod. "
                "Anybody can then write to its ledger.",
        .parse = parse_switch_into<&Settings::group_is_shared>,
    },
    SettingSpec{
        .variable = "HBMSHIM_WAIT",
        .placeholder = "TIME",
        .forms = kTimeForms,
        .default_text = "0",
        .help = "How long an allocation waits for room before it fails.",
        .parse = parse_time_into<&Settings::wait>,
    },
    SettingSpec{
        .variable = "HBMSHIM_SPILL",
        .placeholder = "SIZE",
        .forms = "a size (32G) or none",
        .default_text = "none",
        .help = "Host memory that may back this process's allocations once the card or the limit is full.",
        .parse = parse_host_memory_into<&Settings::spill>,
        .takes_sizes = true,
    },
    SettingSpec{
        .variable = "HBMSHIM_SWAP",
        .placeholder = "SIZE",
        .forms = "a size (32G) or none",
        .default_text = "none",
        .help = "Host memory to which this process may be moved when another needs the room.",
        .parse = parse_host_memory_into<&Settings::swap>,
        .takes_sizes = true,
    },
    SettingSpec{
        .variable = "HBMSHIM_SWAP_AFTER",
        .placeholder = "TIME",
        .forms = kTimeForms,
        .default_text = "2s",
        .help = "A process that has given the GPU nothing for this long is idle, and makes way for anybody.",
        .parse = parse_time_into<&Settings::swap_after>,
    },
    SettingSpec{
        .variable = "HBMSHIM_TURN",
        .placeholder = "TIME",
        .forms = kTimeForms,
        .default_text = "30s",
        .help = "How long a busy process that allows swap keeps the card while an equal one waits.",
        .parse = parse_time_into<&Settings::turn>,
    },
    SettingSpec{
        .variable = "HBMSHIM_PRIORITY",
        .placeholder = "N",
        .forms = kPriorityForms,
        .default_text = "0",
        .help = "A higher one takes room from a lower one that allows swap, even a busy one.",
        .parse = parse_priority_into<&Settings::priority>,
    },
    SettingSpec{
        .variable = "HBMSHIM_MAX_PRIORITY",
        .placeholder = "N",
        .forms = kPriorityForms,
        .default_text = "1000000",
        .help = "For /etc/hbmshim.conf: the highest priority that anybody but root can have.",
        .parse = parse_priority_into<&Settings::max_priority>,
    },
    SettingSpec{
        .variable = kTraceVariable,
        .placeholder = "FOLDER",
        .forms = "a folder's path, or off",
        .default_text = "off",
        .help = "Records every allocation with its stack into this folder, one file a process.",
        .parse = parse_path_into<&Settings::trace>,
        .path = &Settings::trace,
    },
    SettingSpec{
        .variable = "HBMSHIM_TRACE_CAP",
        .placeholder = "SIZE",
        .forms = "a size from 64K to 512G",
        .default_text = "1G",
        .help = "A trace stays below this size by dropping its oldest events.",
        .parse = parse_trace_cap,
    },
    SettingSpec{
        .variable = "HBMSHIM_UVM",
        .forms = kSwitchForms,
        .default_text = "0",
        .help =
            "Records the migrations and faults of managed memory. Without a trace, prints a summary at exit.",
        .parse = parse_switch_into<&Settings::uvm>,
    },
    SettingSpec{
        .variable = "HBMSHIM_CUPTI",
        .placeholder = "FILE",
        .forms = "a file's path",
        .default_text = "searched for",
        .help = "The libcupti.so from which managed memory's counters are read.",
        .parse = parse_path_into<&Settings::cupti>,
        .path = &Settings::cupti,
    },
    SettingSpec{
        .variable = "HBMSHIM_LOG",
        .placeholder = "LEVEL",
        .forms = "trace, debug, info, warn, error, critical or off",
        .default_text = "warn",
        .help = "The least severe messages that are logged. info tells what the pool did.",
        .parse = parse_log,
    },
    SettingSpec{
        .variable = "HBMSHIM_LOG_FILE",
        .placeholder = "FILE",
        .forms = "a path, stderr or stdout",
        .default_text = "stderr",
        .help = "Where messages go.",
        .parse = parse_log_file,
        .path = &Settings::log_file,
    },
    SettingSpec{
        .variable = "HBMSHIM_RUNTIME_DIR",
        .placeholder = "FOLDER",
        .forms = "a folder's path, in which %u stands for the uid",
        .default_text = "/dev/shm/hbmshim-<uid>, else /tmp/hbmshim-<uid>",
        .help = "Holds the ledgers of groups. Processes that have it in common, or leave it at its default, "
                "ask each other for "
                "idle memory.",
        .parse = parse_path_into<&Settings::runtime_dir>,
        .path = &Settings::runtime_dir,
    },
    SettingSpec{
        .variable = kConfigVariable,
        .placeholder = "FILE",
        .forms = "a file's path",
        .default_text = "none",
        .help = "A further config file, read after /etc/hbmshim.conf.",
        .parse = parse_path_into<&Settings::config_file>,
        .path = &Settings::config_file,
    },
};

}  // namespace

std::string SettingSpec::key() const {
  std::string name(std::string_view(variable).substr(kVariablePrefix.size()));
  std::transform(name.begin(), name.end(), name.begin(), to_lower);
  return name;
}

std::string SettingSpec::option() const {
  std::string name = "--" + key();
  std::replace(name.begin(), name.end(), '_', '-');
  return name;
}

std::string SettingSpec::refusal(std::string_view name, std::string_view value) const {
  return printable(name) + ": cannot read " + in_quotes(value) + "; expected " + std::string(forms);
}

std::string SettingSpec::doubt(std::string_view name, std::string_view value) const {
  for (const std::string_view entry : takes_sizes ? split_at(',', value) : std::vector<std::string_view>()) {
    const int number = parse_ordinal(trimmed(entry.substr(entry.find('=') + 1))).value_or(0);
    // A limit below 1 MiB holds nothing, but a threshold of some thousand bytes can be meant.
    if (number == 0 || number >= (is_limit() ? 1 << 20 : 1 << 10)) continue;
    return printable(name) + ": " + std::to_string(number) + " is a number of bytes; did you mean " +
           std::to_string(number) + (number < 1 << 10 ? "G?" : "M?");
  }
  return "";
}

std::span<const SettingSpec> all_settings() noexcept { return kSettings; }

}  // namespace hbmshim::config
