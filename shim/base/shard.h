// Spreads threads over the copies of something that they would otherwise fight over.
#pragma once

#include <atomic>
#include <cstddef>

namespace hbmshim {

inline constexpr std::size_t kThreadShards = 32;
// Two cache lines, as processors fetch them in pairs.
inline constexpr std::size_t kApart = 128;

inline constinit std::atomic<std::size_t> numbered_threads = 0;

// From 0 up, in the order in which threads first ask. None is given twice.
inline std::size_t thread_number() {
  constexpr std::size_t kNone = ~std::size_t{0};
  [[gnu::tls_model("initial-exec")]] static constinit thread_local std::size_t number = kNone;
  if (number == kNone) [[unlikely]]
    number = numbered_threads++;
  return number;
}

// Below kThreadShards, and the same for a thread's whole life. Threads may share one.
inline std::size_t thread_shard() { return thread_number() % kThreadShards; }

}  // namespace hbmshim
