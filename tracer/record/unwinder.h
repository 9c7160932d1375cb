// Finds the return addresses on the calling thread's stack.
#pragma once

#include <atomic>
#include <span>

namespace hbmshim::trace {

// With libunwind, if the build has it. The compiler's unwinder is about fifteen times slower.
class Unwinder {
 public:
  [[nodiscard]] bool is_fast() const;
  // libunwind remembers for good how to leave each address, and would follow a library's rules through
  // another one that has taken its place.
  void stop_trusting_addresses() { trusts_addresses_ = false; }

  // Returns the part of `addresses` that it filled, innermost first.
  [[nodiscard]] std::span<void*> unwind(std::span<void*> addresses) const;

 private:
  std::atomic<bool> trusts_addresses_ = true;
};

}  // namespace hbmshim::trace
