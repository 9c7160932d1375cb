// The real driver's entry points, each typed by its declaration in cuda.h.
#pragma once

#include <atomic>

#include "shim/driver/cuda.h"

namespace hbmshim::driver {

enum class Load { kIfLoaded, kLoad };

// The handle of libcuda.so.1, or null. Once found, it stays loaded. Takes no lock of ours, so it may be
// called with the loader's lock held.
void* library(Load load) noexcept;

class Symbol {
 public:
  constexpr explicit Symbol(const char* name) : name_(name) {}

  void resolve(void* library) noexcept;

  const char* name() const { return name_; }
  bool found() const { return address() != nullptr; }
  bool is_at(const void* other) const { return other != nullptr && other == address(); }

 protected:
  void* address() const { return address_.load(std::memory_order_relaxed); }

 private:
  const char* name_;
  std::atomic<void*> address_ = nullptr;
};

template <typename Function>
class Entry;

template <typename... Args>
class Entry<CUresult(Args...)> : public Symbol {
 public:
  using Symbol::Symbol;

  // An entry that this driver lacks answers CUDA_ERROR_NOT_SUPPORTED.
  CUresult operator()(Args... args) const {
    const auto function = reinterpret_cast<CUresult (*)(Args...)>(address());
    return function != nullptr ? function(args...) : CUDA_ERROR_NOT_SUPPORTED;
  }
};

}  // namespace hbmshim::driver
