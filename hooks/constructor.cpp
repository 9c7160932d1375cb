// All that the library does in a process that never uses CUDA.

#include <cerrno>

#include "hooks/nvtx_hooks.h"
#include "shim/base/log_stream.h"
#include "shim/config/job.h"
#include "shim/config/surroundings.h"
#include "shim/driver/loader.h"

namespace hbmshim::hooks {
namespace {

[[gnu::constructor]] void on_load() {
  const int error = errno;
  config::mark_job();  // a launcher has no GPU work of its own, yet its children are to share one limit
  config::keep_settings();
  offer_to_nvtx();
  log::note_standard_streams();
  errno = error;
}

}  // namespace

// GCC's AddressSanitizer ends a program in which any library comes before its own, lest that one replace
// malloc. This one does not.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" [[gnu::visibility("default")]] HBMSHIM_BEFORE_SANITIZERS const char* __asan_default_options() {
  return "verify_asan_link_order=0";
}

}  // namespace hbmshim::hooks
