// Marks a job as libhbmshim.so does. A sanitized build of that library cannot be loaded into a shell.
#include "shim/config/job.h"

namespace {

[[gnu::constructor]] void mark_at_load() { hbmshim::config::mark_job(); }

}  // namespace
