#include "shim/api/marks.h"

#include <hbmshim.h>

#include <algorithm>
#include <cstring>

namespace hbmshim::api {
namespace {

struct OpenRanges {
  std::uint64_t count = 0;
  std::uint64_t unrecorded = 0;  // the outermost ones, which began before the trace did
};

OpenRanges& open_ranges(Marker marker) {
  [[gnu::tls_model("initial-exec")]] static constinit thread_local std::array<OpenRanges, 2> ranges;
  return ranges[static_cast<int>(marker)];
}

bool is_valid_name(const char* name) {
  return name != nullptr && strnlen(name, HBMSHIM_MAX_NAME_BYTES + 1) <= HBMSHIM_MAX_NAME_BYTES;
}

// False if there is no trace.
bool record_mark(Runtime* runtime, trace::MarkKind kind, const char* name) {
  trace::Recorder* recorder = runtime != nullptr ? runtime->recorder() : nullptr;
  if (recorder != nullptr) recorder->write(trace::Mark{recorder->thread(), kind, name});
  return recorder != nullptr;
}

}  // namespace

CUresult mark(Runtime* runtime, const char* name) {
  if (!is_valid_name(name)) return CUDA_ERROR_INVALID_VALUE;
  record_mark(runtime, trace::MarkKind::kInstant, name);
  return CUDA_SUCCESS;
}

CUresult push_range(Runtime* runtime, Marker marker, const char* name) {
  if (!is_valid_name(name)) return CUDA_ERROR_INVALID_VALUE;
  OpenRanges& ranges = open_ranges(marker);
  if (!record_mark(runtime, trace::MarkKind::kRangeBegin, name)) ++ranges.unrecorded;
  ++ranges.count;
  return CUDA_SUCCESS;
}

CUresult pop_range(Runtime* runtime, Marker marker) {
  OpenRanges& ranges = open_ranges(marker);
  if (ranges.count == 0) return CUDA_ERROR_INVALID_VALUE;
  if (ranges.count > ranges.unrecorded) record_mark(runtime, trace::MarkKind::kRangeEnd, "");
  ranges.unrecorded = std::min(ranges.unrecorded, --ranges.count);
  return CUDA_SUCCESS;
}

}  // namespace hbmshim::api
