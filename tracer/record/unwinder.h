// Finds the return addresses on the calling thread's stack.
#pragma once

#include <atomic>
#include <span>

namespace hbmshim::trace {

// The system's libunwind is opened at run time, and privately: as a dependency, it would take over the
// program's exceptions. Without libunwind the compiler's unwinder serves, which is about fifteen times
// slower.
class Unwinder {
 public:
  // Calls the loader. Any number of threads may, and none waits for another.
  void open();

  [[nodiscard]] bool is_fast() const { return backtrace_.load() != nullptr && trusts_addresses_; }
  // libunwind remembers for good how to leave each address, and would follow a library's rules through
  // another one that has taken its place.
  void stop_trusting_addresses() { trusts_addresses_ = false; }

  // Returns the part of `addresses` that it filled, innermost first.
  [[nodiscard]] std::span<void*> unwind(std::span<void*> addresses) const;

 private:
  using Backtrace = int (*)(void** addresses, int count);

  std::atomic<Backtrace> backtrace_ = nullptr;
  std::atomic<bool> trusts_addresses_ = true;
};

}  // namespace hbmshim::trace
