// The one handshake between threads that use something often, and a thread that must have it to itself.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>

#include "shim/base/poll.h"
#include "shim/base/shard.h"

namespace hbmshim {

// What the holder of a pass does. A closer can give each kind a timeout of its own.
enum class PassKind : std::uint8_t { kBrief, kWaitsForGpu };

// Users take a pass, which is valid if the turnstile is open. A closer closes it, and drains the passes that
// are out. The first threads each have one of half the `Shards` to themselves, and later ones share the rest.
template <std::size_t Shards = 2 * kThreadShards>
class Turnstile {
  static constexpr std::size_t kOwned = Shards / 2;

 public:
  class Pass {
   public:
    explicit Pass(Turnstile& turnstile, PassKind kind = PassKind::kBrief)
        : turnstile_(turnstile),
          owns_shard_(kOwned > 0 && thread_number() < kOwned),
          count_(
              turnstile.shards_[owns_shard_ ? thread_number() : kOwned + thread_number() % (Shards - kOwned)]
                  .passes[static_cast<int>(kind)]) {
      enter();
    }
    Pass(const Pass&) = delete;
    Pass& operator=(const Pass&) = delete;
    // A plain store where it can be: after cuLaunchKernel, a locked instruction waits for the writes to the
    // GPU.
    [[gnu::always_inline]] ~Pass() {
      if (owns_shard_) {
        count_.store(count_.load(std::memory_order_relaxed) - 1, std::memory_order_release);
      } else {
        --count_;
      }
    }

    explicit operator bool() const { return valid_; }

    // Steps back while the turnstile is closed, so that the closer can drain it. Returns whether it is valid.
    bool wait(const Wait& wait) {
      if (valid_) return true;
      --count_;
      const bool came = poll_until(wait, [&] {
        if (!enter()) --count_;
        return valid_;
      });
      return came || enter();
    }

    // The same, for one pause of the caller's own, which must not throw.
    bool retry_after(FunctionRef<void()> pause) {
      --count_;
      pause();
      return enter();
    }

   private:
    bool enter() {
      ++count_;  // before the check: a closer either sees this pass, or this pass sees the closer
      return valid_ = turnstile_.closers_ == 0;
    }

    Turnstile& turnstile_;
    const bool owns_shard_;
    std::atomic<int>& count_;
    bool valid_ = false;
  };

  // It stays closed until each close() has had its open().
  void close() { ++closers_; }
  void open(int closers = 1) { closers_ -= closers; }
  // Only a hint to a thread without a pass.
  bool is_closed() const { return closers_.load(std::memory_order_relaxed) > 0; }

  // After close(). Returns whether all passes of that kind came back in time.
  bool drain(const Wait& wait, PassKind kind = PassKind::kBrief) const {
    const Shard* shard = shards_.data();
    return poll_until(wait, [&] {
      shard = std::find_if(shard, shards_.data() + Shards,
                           [&](const Shard& one) { return one.passes[static_cast<int>(kind)] > 0; });
      return shard == shards_.data() + Shards;
    });
  }

  // Whether any brief pass is out.
  bool has_passes() const {
    return std::any_of(shards_.begin(), shards_.begin() + std::min(numbered_threads.load(), Shards),
                       [](const Shard& shard) { return shard.passes[0] > 0; });
  }

  // For its owner, who may want something done at the next pass. It lies beside what every pass reads anyway.
  using Listener = void (*)() noexcept;
  std::atomic<Listener>& listener() { return listener_; }

  // For a forked child, which inherits the counts but not the threads.
  void reset() {
    closers_ = 0;
    listener_ = nullptr;
    for (Shard& shard : shards_) shard.passes[0] = shard.passes[1] = 0;
  }

 private:
  struct alignas(kApart) Shard {
    std::array<std::atomic<int>, 2> passes{};  // by PassKind
  };

  std::atomic<int> closers_ = 0;
  std::atomic<Listener> listener_ = nullptr;
  std::array<Shard, Shards> shards_{};
};

}  // namespace hbmshim
