#include "tracer/record/journal.h"

#include "shim/base/background.h"
#include "shim/base/inside_hook.h"
#include "shim/base/timeouts.h"
#include "tracer/format/error.h"
#include "tracer/record/thinning.h"

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <utility>

namespace hbmshim::trace {
namespace {

std::uint64_t monotonic_ns() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// In eighths of the cap. Thinning begins at kThinAt, and leaves the newest kWhole as they are. It fails
// if what it keeps of the rest is above kMostKept, as each round would then gain next to nothing.
constexpr std::uint64_t kThinAt = 6;
constexpr std::uint64_t kWritersWaitAt = 7;
constexpr std::uint64_t kWhole = 2;
constexpr std::uint64_t kMostKept = 3;

std::uint64_t eighths_of(const TraceFile& file, std::uint64_t count) { return file.cap() / 8 * count; }

}  // namespace

Journal::Journal(std::unique_ptr<TraceFile> file, OnEnd on_end)
    : start_ns_(monotonic_ns()), on_end_(std::move(on_end)), file_(std::move(file)) {}

std::uint64_t Journal::now_ns() const { return monotonic_ns() - start_ns_; }

void Journal::note_exit() {
  const Lock lock(*this);
  has_exited_ = true;
  thins_ = is_behind_ = false;
  if (draft_ != nullptr) draft_->discard();
  if (file_ != nullptr) file_->note_exit();
}

void Journal::keep_end() {
  if (file_ != nullptr) thins_ = start_background_thread("hbmshim-trace", [this] { keep_thinning(); });
}

// A lack of descriptors, of memory or of room on the disk may pass while the file still has room. Writers do
// not wait for that.
void Journal::keep_thinning() {
  for (Clock::duration rest = timeouts::kRestFromThinning;; rest *= 2) {
    std::shared_ptr<TraceFile> draft;
    try {
      for (;; rest = timeouts::kRestFromThinning) {
        alarm_.sleep(std::chrono::hours(24));
        thin_once();
      }
    } catch (const std::exception& error) {
      const std::lock_guard lock(mutex_);
      draft.swap(draft_);
      thins_ = is_behind_ = false;
      std::snprintf(why_not_thinned_.data(), why_not_thinned_.size(), "%s", error.what());
    }
    draft.reset();
    sleep_for(rest);
    const std::lock_guard lock(mutex_);
    if (file_ == nullptr || has_exited_) return;
    thins_ = true;
  }
}

// All but the last few records are copied without the lock, and the old file is closed without it.
void Journal::thin_once() {
  std::shared_ptr<TraceFile> file;
  std::unique_lock lock(mutex_);
  file = file_;
  if (!thins_ || file == nullptr || file->length() < eighths_of(*file, kThinAt)) return;
  draft_ = file->make_draft();
  TraceFile& draft = *draft_;
  std::uint64_t end = file->length();
  lock.unlock();

  std::uint64_t copied = thin(file->descriptor(), end - eighths_of(*file, kWhole), end, draft);
  if (draft.length() > eighths_of(*file, kMostKept))
    throw TraceError("its stacks and live blocks alone take much of that");
  for (int rounds = 3; rounds > 0; --rounds) {
    copy_records(file->descriptor(), std::exchange(copied, end), end, draft);
    lock.lock();
    end = file->length();
    if (rounds > 1) lock.unlock();
  }
  if (has_exited_ || file_ == nullptr) throw TraceError("it has ended");
  copy_records(file->descriptor(), copied, end, draft);
  draft.replace(*file);
  file_ = std::move(draft_);
  why_not_thinned_ = {};
  thins_ = true;
  is_behind_ = false;
}

void Journal::wait_for_thinning() {
  const Uncancellable inside;
  if (poll_until(timeouts::kThinning, [&] { return !is_behind_; })) return;
  const std::lock_guard lock(mutex_);
  if (!is_behind_) return;
  thins_ = is_behind_ = false;
  why_not_thinned_ = {"that takes too long"};
}

char* Journal::begin_record(std::size_t bytes, std::uint64_t& elapsed_ns) {
  if (file_ == nullptr) return nullptr;
  char* out = file_->reserve(bytes);
  if (out == nullptr) {
    const std::shared_ptr<TraceFile> file = std::move(file_);
    thins_ = is_behind_ = false;
    on_end_(file->path(), file->why_ended() +
                              (why_not_thinned_[0] == 0 ? "" : ", and its start cannot be dropped: ") +
                              why_not_thinned_.data());
    return nullptr;
  }
  if (thins_ && file_->length() >= eighths_of(*file_, kThinAt)) [[unlikely]] {
    is_behind_ = file_->length() >= eighths_of(*file_, kWritersWaitAt);
    alarm_.ring();
  }
  const std::uint64_t now = std::max(now_ns(), last_ns_);
  elapsed_ns = now - std::exchange(last_ns_, now);
  return out;
}

}  // namespace hbmshim::trace
