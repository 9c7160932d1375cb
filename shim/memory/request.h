// A request for one block, and what became of it.
#pragma once

#include "shim/memory/reclaimer.h"
#include "shim/streams/stream_cache.h"

namespace hbmshim::memory {

struct Request {
  enum class Preference : std::uint8_t {
    kPoolFirst,
    // During a stream capture that forbids the thread to allocate, cuMemAlloc must invalidate the
    // capture. If all that it lacks is memory, the pool may still have a hole that fits.
    kDriverFirst,
    kDriverOnly,
  };

  Preference preference = Preference::kDriverOnly;
  std::uint64_t bytes = 0;         // 0: unknown
  work::Context* owner = nullptr;  // the current context; null if neither pool may serve the request
  // For cuMemAllocAsync. The pool then lends whole pages for this cache, in place of serving a block.
  const streams::StreamCache* borrower = nullptr;
  bool may_spill = true;
  // For cuMemCreate, which spills by making its handle on the host, and not into the spill pool.
  const FunctionRef<CUresult()>* on_host = nullptr;
};

// The program's own call, charged to the quota. It stores its result where the program wants it.
using DriverAttempt = FunctionRef<Status(Margin)>;

struct Grant {
  enum class Source : std::uint8_t { kDriver, kPool, kSpill };

  Status status;
  Source source = Source::kDriver;
  CUdeviceptr address = 0;  // for the two pools
};

}  // namespace hbmshim::memory
