// The real driver's entry points, each typed by its declaration in cuda.h or nvml.h.
#pragma once

#include <atomic>
#include <type_traits>

#include "shim/base/lock_order.h"
#include "shim/driver/classes.h"
#include "shim/driver/cuda.h"
#include "shim/driver/gate.h"
#include "shim/driver/nvml.h"

namespace hbmshim::driver {

enum class Load { kIfLoaded, kLoad };

enum class Library { kCuda, kNvml };

// The handle of libcuda.so.1 or libnvidia-ml.so.1, or null. Once found, it stays loaded. Takes no lock of
// ours, so it may be called with the loader's lock held.
void* library(Library which, Load load) noexcept;

class Symbol {
 public:
  constexpr explicit Symbol(const char* name) : name_(name) {}

  void resolve(void* library) noexcept;

  const char* name() const { return name_; }
  bool found() const { return address() != nullptr; }
  bool is_at(const void* other) const { return other != nullptr && other == address(); }

  void* address() const { return address_.load(std::memory_order_acquire); }

 private:
  const char* name_;
  std::atomic<void*> address_ = nullptr;
};

template <typename Function>
class Entry;

// A call of a gated function waits while the Gate is closed.
template <typename Result, typename... Args>
class Entry<Result(Args...)> : public Symbol {
 public:
  static constexpr Library kLibrary = std::is_same_v<Result, CUresult> ? Library::kCuda : Library::kNvml;

  constexpr explicit Entry(const char* name)
      : Symbol(name), is_gated_(kLibrary == Library::kCuda && class_of(name) != Class::kPlain) {}

  Result operator()(Args... args) const {
    assert_no_spin_lock();
    if (const auto function = reinterpret_cast<Result (*)(Args...)>(address())) {
      if (kLibrary == Library::kCuda && is_gated_) return call_with_ticket(args..., function);
      return function(args...);
    }
    if constexpr (kLibrary == Library::kCuda) {
      return CUDA_ERROR_NOT_SUPPORTED;
    } else {
      return NVML_ERROR_FUNCTION_NOT_FOUND;
    }
  }

 private:
  // Out of line, so that the callers of plain functions do not carry a Ticket's code.
  [[gnu::noinline]] static Result call_with_ticket(Args... args, Result (*function)(Args...)) {
    const Gate::Ticket ticket;
    return function(args...);
  }

  bool is_gated_;
};

}  // namespace hbmshim::driver
