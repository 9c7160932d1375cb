#include "shim/driver/clean_up.h"

#include <new>
#include <utility>
#include <vector>

#include "shim/base/log.h"
#include "shim/base/scope_exit.h"

namespace hbmshim::driver {
namespace {

struct Retries {
  Ranked<Rank::kCleanUpRound> round;  // so that a second caller returns only when the actions have run
  Ranked<Rank::kCleanUpQueue> queue;
  std::vector<std::function<void()>> actions;
  std::atomic<std::size_t> unfinished = 0;
};

Retries& retries() {
  static Retries& kept = *new Retries;
  return kept;
}

}  // namespace

void log_failure(const Symbol& function, CUresult result) {
  static constinit log::Sparingly message;
  // The driver has shut down in its exit handler, and let go of everything.
  if (result != CUDA_ERROR_DEINITIALIZED && message.is_due())
    log::warn("%s failed with %s", function.name(), error_name(result));
}

void retry_later(std::function<void()> action) noexcept {
  try {
    const std::lock_guard lock(retries().queue);
    retries().actions.push_back(std::move(action));
    ++retries().unfinished;
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the failure is in the log
  }
}

bool has_retries() { return retries().unfinished > 0; }

void retry_clean_ups() {
  if (!has_retries()) return;
  const std::lock_guard round(retries().round);
  std::unique_lock lock(retries().queue);
  const auto actions = std::exchange(retries().actions, {});
  lock.unlock();
  const ScopeExit finish([&] { retries().unfinished -= actions.size(); });
  for (const auto& action : actions) action();
}

}  // namespace hbmshim::driver
