// Makes this library the tool that NVTX reports to, so that its marks and ranges reach the trace.
#pragma once

namespace hbmshim::hooks {

// For the library's constructor: each user of NVTX reads NVTX_INJECTION64_PATH at its first call, which may
// come before cuInit. Does nothing without HBMSHIM_TRACE, or if a profiler has set that variable.
void offer_to_nvtx() noexcept;

}  // namespace hbmshim::hooks
