// Copies pages between a card and the HostStore, at the speed of the link.
#pragma once

#include <span>

#include "shim/swap/crew.h"
#include "shim/swap/host_store.h"

namespace hbmshim::swap {

// The card copies straight to and from locked slabs. Other pages go through a small locked ring, on the
// Crew's threads. All is on the legacy stream, since cuStreamCreate fails on a full card. For one thread at a
// time.
class Link {
 public:
  enum class Direction : std::uint8_t { kOut, kIn };
  struct Page {
    CUdeviceptr address;
    std::byte* on_host;  // null for zeros, which only come in
  };

  // See Crew::start.
  void start();
  // `context` is the current one.
  void lock_ring(work::Context& context);

  // For pages in locked slabs, and zeros. The caller ends with pool::finish_copies.
  static CUresult begin_direct(Direction direction, std::span<const Page> pages);
  // `goes_on` is told the number of pages done, now and then. If it says no, the result is
  // CUDA_ERROR_NOT_READY.
  CUresult copy_through_ring(Direction direction, std::span<const Page> pages,
                             FunctionRef<bool(std::size_t)> goes_on);

 private:
  Crew crew_;
  std::size_t threads_ = 0;
  std::unique_ptr<Slab> ring_;
};

}  // namespace hbmshim::swap
