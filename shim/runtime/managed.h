// The process's live managed allocations, which the pools must leave room for.
#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "shim/driver/cuda.h"

namespace hbmshim::runtime {

class Context;

class Managed {
 public:
  struct Allocation {
    std::uint64_t bytes;
    const Context* owner;
  };

  std::uint64_t bytes() const { return bytes_; }
  bool ever_had_any() const { return ever_had_any_; }

  void add(CUdeviceptr address, const Allocation& allocation) {
    const std::lock_guard lock(mutex_);
    Allocation& entry = allocations_[address];
    bytes_ += allocation.bytes - entry.bytes;
    entry = allocation;
    ever_had_any_ = true;
  }

  std::optional<Allocation> remove(CUdeviceptr address) {
    if (bytes_ == 0) return std::nullopt;
    const std::lock_guard lock(mutex_);
    const auto node = allocations_.extract(address);
    if (node.empty()) return std::nullopt;
    bytes_ -= node.mapped().bytes;
    return node.mapped();
  }

  void context_ended(const Context& context) {
    const std::lock_guard lock(mutex_);
    std::erase_if(allocations_, [&](const auto& entry) {
      if (entry.second.owner == &context) bytes_ -= entry.second.bytes;
      return entry.second.owner == &context;
    });
  }

 private:
  std::atomic<std::uint64_t> bytes_ = 0;
  std::atomic<bool> ever_had_any_ = false;
  std::mutex mutex_;
  std::unordered_map<CUdeviceptr, Allocation> allocations_;
};

}  // namespace hbmshim::runtime
