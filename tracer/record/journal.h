// Puts the records of all threads in one order, with their times.
#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <memory>
#include <mutex>

#include "shim/base/alarm.h"
#include "tracer/format/encoding.h"
#include "tracer/record/trace_file.h"

namespace hbmshim::trace {

// Its lock is the innermost of the library, and also guards whatever numbers things in the order of their
// records. It is never held across an unwind or a call of the loader or the driver.
class Journal {
 public:
  using OnEnd = std::function<void(const std::string& path, const std::string& why)>;

  // Without a file, records go nowhere. `on_end` is told if the file ends early.
  Journal(std::unique_ptr<TraceFile> file, OnEnd on_end);

  // CLOCK_MONOTONIC at the trace's time 0, and the trace's time now.
  [[nodiscard]] std::uint64_t start_ns() const { return start_ns_; }
  [[nodiscard]] std::uint64_t now_ns() const;

  class Lock {
   public:
    explicit Lock(Journal& journal) : journal_(journal), guard_(journal.in_turn()) {}

    template <typename Record>
    void write(const Record& record) const {
      std::uint64_t elapsed_ns = 0;
      if (char* out = journal_.begin_record(encoded_bound(record), elapsed_ns))
        journal_.file_->commit(encode(out, elapsed_ns, record));
    }

   private:
    Journal& journal_;
    std::lock_guard<std::mutex> guard_;
  };

  // Starts the thread that drops the oldest events whenever the file nears its cap. The journal must then
  // last as long as the process.
  void keep_end();
  void note_exit();

 private:
  // Writers that outrun the thinning wait here, before they have changed anything, so that the rest of the
  // file is enough for those that hold a Lock.
  std::mutex& in_turn() {
    if (is_behind_.load(std::memory_order_relaxed)) [[unlikely]]
      wait_for_thinning();
    return mutex_;
  }
  void wait_for_thinning();
  void keep_thinning();
  void thin_once();
  char* begin_record(std::size_t bytes, std::uint64_t& elapsed_ns);

  const std::uint64_t start_ns_;
  const OnEnd on_end_;
  std::mutex mutex_;
  std::shared_ptr<TraceFile> file_;
  std::shared_ptr<TraceFile> draft_;
  bool thins_ = false;
  bool has_exited_ = false;
  std::array<char, 128> why_not_thinned_{};  // no string, as the reason may be a lack of memory
  Alarm alarm_;
  std::atomic<bool> is_behind_ = false;
  std::uint64_t last_ns_ = 0;
};

}  // namespace hbmshim::trace
