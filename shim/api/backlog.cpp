#include "shim/api/backlog.h"

#include <algorithm>

namespace hbmshim::api {
namespace {

using namespace std::chrono_literals;

// The work may be a kernel that spins until this thread goes on.
constexpr auto kTimeout = 20ms;
constexpr auto kPoll = 20us;

// What stays queued must keep the GPU busy while this thread wakes up and launches more.
std::uint64_t allowed_backlog(const pool::Pool& pool, std::uint64_t bytes) {
  return std::max({256 * kMiB, pool.usage().live / 8, 2 * bytes});
}

}  // namespace

CUdeviceptr allocate_from_backlog(Context& context, std::size_t bytes) {
  runtime::DeferredFrees& quarantine = context.deferred_frees();
  if (quarantine.backlog() == 0) return 0;
  pool::Pool& pool = *context.device().pool();
  const std::uint64_t allowed = allowed_backlog(pool, bytes);
  for (const auto deadline = Clock::now() + kTimeout;; sleep_for(kPoll)) {
    context.device().reap();
    if (const CUdeviceptr block = pool.allocate(bytes, &context)) return block;
    if (quarantine.backlog() <= allowed) return 0;
    if (Clock::now() >= deadline) break;
  }
  quarantine.note_stall();
  return 0;
}

}  // namespace hbmshim::api
