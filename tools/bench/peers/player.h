// Plays a script to a peer on one stream, lap after lap.
#pragma once

#include <utility>
#include <vector>

#include "peers/device.h"
#include "peers/peer.h"
#include "peers/script.h"
#include "support/timing.h"

namespace peers {

class Player {
 public:
  // Plays the setup. A kernel is launched on each block that a lap allocates.
  Player(Peer& peer, CUstream stream, Script script, const Kernel* kernel = nullptr)
      : peer_(peer), stream_(stream), kernel_(kernel), script_(std::move(script)), blocks_(script_.blocks) {
    for (const Call& call : script_.setup) make(call);
  }
  Player(const Player&) = delete;
  Player& operator=(const Player&) = delete;
  ~Player() {
    for (const Block& block : blocks_) {
      if (block.bytes != 0) peer_.free(block.address, block.bytes, stream_);
    }
    wait();
  }

  const Script& script() const { return script_; }
  void* address_of(std::size_t block) const { return blocks_[block].address; }
  void wait() const { CHECK(cuStreamSynchronize(stream_)); }

  void play(std::size_t calls) {
    for (; calls > 0; --calls) {
      const Call& call = next();
      make(call);
      use(call);
    }
  }

  // Gives `observe` each call and its seconds, which include one reading of the clock.
  template <typename Observe>
  void time_each(std::size_t calls, Observe&& observe) {
    for (; calls > 0; --calls) {
      const Call call = next();
      const support::Stopwatch watch;
      make(call);
      observe(call, watch.seconds());
      use(call);
    }
  }

 private:
  struct Block {
    void* address = nullptr;
    std::size_t bytes = 0;  // 0 while it is free
  };

  const Call& next() {
    if (place_ == script_.lap.size()) place_ = 0;
    return script_.lap[place_++];
  }

  void make(const Call& call) {
    Block& block = blocks_[call.block];
    if (call.frees()) {
      peer_.free(block.address, block.bytes, stream_);
    } else {
      block.address = peer_.allocate(call.bytes, stream_);
    }
    block.bytes = call.bytes;
  }

  void use(const Call& call) const {
    if (kernel_ != nullptr && !call.frees()) kernel_->launch(address_of(call.block), stream_);
  }

  Peer& peer_;
  CUstream stream_;
  const Kernel* kernel_;
  const Script script_;
  std::vector<Block> blocks_;
  std::size_t place_ = 0;
};

}  // namespace peers
