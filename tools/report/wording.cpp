#include "tools/report/wording.h"

namespace hbmshim::report {

std::string growth_text(std::int64_t bytes) {
  if (bytes == 0) return "0";
  const auto wrapped = static_cast<std::uint64_t>(bytes);
  return std::string(bytes > 0 ? "+" : "-").append(size_text(bytes > 0 ? wrapped : 0 - wrapped));
}

std::string moment_text(const analysis::Moment& moment) {
  std::string text = "at " + time_text(moment.time_ns);
  if (moment.step != 0) text += ", in step " + std::to_string(moment.step);
  if (!moment.range.empty()) text += ", in range '" + moment.range + "'";
  if (!moment.mark.empty()) text += ", after mark '" + moment.mark + "'";
  return text;
}

std::string device_text(std::int32_t device) {
  return device == trace::kHost ? "pinned host memory" : "device " + std::to_string(device);
}

}  // namespace hbmshim::report
