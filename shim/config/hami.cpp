#include "shim/config/hami.h"

#include <algorithm>
#include <utility>

#include "shim/config/names.h"
#include "shim/config/printable.h"
#include "shim/config/surroundings.h"
#include "shim/config/table.h"
#include "shim/config/values.h"

namespace hbmshim::config {
namespace {

constexpr std::string_view kHamiMemoryLimit = "CUDA_DEVICE_MEMORY_LIMIT";
constexpr std::string_view kHamiComputeLimit = "CUDA_DEVICE_SM_LIMIT";

// The <n> of a name that ends in _<n>. Leading zeros would give one device two names.
std::optional<int> ordinal_in_suffix(std::string_view suffix) {
  if (!suffix.starts_with('_')) return std::nullopt;
  const std::optional<int> ordinal = parse_ordinal(suffix.substr(1));
  return ordinal && suffix.substr(1) == std::to_string(*ordinal) ? ordinal : std::nullopt;
}

void read_memory_limit(const std::string& name, std::string_view value, Limit& limit, Loaded& loaded) {
  const std::string_view suffix = std::string_view(name).substr(kHamiMemoryLimit.size());
  const std::optional<int> ordinal = ordinal_in_suffix(suffix);
  const std::optional<std::uint64_t> bytes = parse_size(value);
  // As in HAMi-core, a 0 for one device leaves it under the limit for all.
  if (bytes == 0U) return;

  if (!suffix.empty() && !ordinal) {
    loaded.warnings.push_back(printable(name) + " is ignored, since it does not end in a device's number");
  } else if (!setting_view(kLimitVariable).empty()) {
    loaded.warnings.push_back(name + " is ignored, since " + kLimitVariable + " is set");
  } else if (!bytes) {
    loaded.errors.push_back(name + ": cannot read " + in_quotes(value) +
                            "; expected a size (4096m, 20g), or 0 for no limit");
  } else {
    limit.entries.push_back({.ordinal = ordinal, .bytes = *bytes});
    if (std::string doubt = find_setting(kLimitVariable)->doubt(name, value); !doubt.empty())
      loaded.warnings.push_back(std::move(doubt));
  }
}

bool leaves_compute_whole(std::string_view value) {
  const auto percent = parse_percent(value.ends_with('%') ? std::string(value) : std::string(value) + '%');
  return percent == 0.0 || percent == 100.0;
}

}  // namespace

bool apply_hami_variables(Loaded& loaded) {
  Limit limit{.counts_hidden_cards = true};
  for (const std::string& name : environment_names()) {
    if (!name.starts_with("CUDA_DEVICE_")) continue;
    const std::string_view value = setting_view(name.c_str());
    if (value.empty()) continue;
    if (name.starts_with(kHamiMemoryLimit)) read_memory_limit(name, value, limit, loaded);
    if (name.starts_with(kHamiComputeLimit) && !leaves_compute_whole(value)) {
      loaded.warnings.push_back(printable(name) + " is not enforced; hbmshim limits memory only");
    }
  }
  if (limit.empty()) return false;
  loaded.settings.limit = std::move(limit);
  return true;
}

std::string hami_folder() {
  const std::string_view file = setting_view("CUDA_DEVICE_MEMORY_SHARED_CACHE");
  if (file.empty()) return {};
  const std::size_t slash = file.rfind('/');
  if (slash == std::string_view::npos) return ".";
  return std::string(file.substr(0, std::max<std::size_t>(slash, 1)));
}

}  // namespace hbmshim::config
