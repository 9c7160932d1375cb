// All that the library does in a process that never uses CUDA.

#include "shim/config/job.h"

namespace hbmshim::hooks {
namespace {

// A launcher has no GPU work of its own, yet its children are to share one limit.
[[gnu::constructor]] void on_load() { config::mark_job(); }

}  // namespace
}  // namespace hbmshim::hooks
