#include "shim/config/visible_devices.h"

#include "shim/config/limit.h"
#include "shim/config/surroundings.h"
#include "shim/config/text.h"
#include "shim/config/values.h"

namespace hbmshim::config {
namespace {

constexpr const char* kVisibleDevices = "CUDA_VISIBLE_DEVICES";

// The digits of GPU-<digits> or MIG-<digits>. Empty for any other item.
std::string_view uuid_start(std::string_view item) {
  const std::string_view digits = bare_uuid(item);
  const bool is_hexadecimal = digits.find_first_not_of("0123456789abcdefABCDEF-") == std::string_view::npos;
  return digits.size() < item.size() && is_hexadecimal ? digits : std::string_view();
}

}  // namespace

int visible_ordinal(int nvml_index, std::string_view uuid, int card_count) {
  if (!environment_has(kVisibleDevices)) return nvml_index;
  int ordinal = 0;
  for (const std::string_view item : split_at(',', environment_view(kVisibleDevices))) {
    if (const std::optional<int> index = parse_ordinal(item); index && *index < card_count) {
      if (*index == nvml_index) return ordinal;
    } else if (const std::string_view start = uuid_start(item); !start.empty()) {
      if (equals_any_case(bare_uuid(uuid).substr(0, start.size()), start)) return ordinal;
    } else {
      break;
    }
    ++ordinal;
  }
  return -1;
}

std::optional<int> listed_index(int ordinal) {
  const std::vector<std::string_view> items = split_at(',', environment_view(kVisibleDevices));
  return static_cast<std::size_t>(ordinal) < items.size() ? parse_ordinal(items[ordinal]) : std::nullopt;
}

}  // namespace hbmshim::config
