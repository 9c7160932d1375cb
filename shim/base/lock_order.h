// The order in which the library's locks are taken. Builds with assertions check it on every lock.
#pragma once

#include <array>
#include <cassert>
#include <cstdint>
#include <mutex>

namespace hbmshim {

// A thread may take only a lock that comes later in this list than all that it holds. It may try any,
// since try_lock cannot deadlock.
//
// Some locks need no rank. DriverPools::Turn is given up after a timeout, and DriverPools' lock of graph
// memory is only ever tried by its writer. The locks of the ledger, shim/meeting, the trace's journal,
// shim/uvm, the log, the descriptors and swap::Crew are innermost: no code under them knows of a lock that is
// listed here. Nor does the code under the once_flag of Presence.
enum class Rank : std::uint8_t {
  kSwapper,        // around each step of a swap
  kCleanUpRound,   // driver::retry_clean_ups
  kContextGrowth,  // GroupQuota, around cuDevicePrimaryCtxRetain; Context, to raise its limits
  kOpening,        // DeviceMemory, to open a pool or allow a peer; Runtime, to start the IPC server
  kRegion,         // one growable buffer, window or import
  kStreams,        // streams::Directory
  kMemPools,
  kStreamCache,   // one of them
  kCompany,       // CompanyWatch
  kMapping,       // Pool, around whatever maps or unmaps
  kGate,          // the thread that closes the Gate
  kExtents,       // Backing's table
  kQuotaRefresh,  // GroupQuota
  kDriverPools,
  kProbe,  // OverheadProbe
  kImports,
  kTable,  // AddressMap, Contexts, Context, Captures and the other tables, never two at once
  kAccount,
  kPresence,
  kCleanUpQueue,
  // Spin locks. None is held across a driver call.
  kDeferredFrees,
  kArena,  // of one StreamCache, or the Commons
  kMemPool,
  kMemPoolShare,
  kPins,
  kHeap,
  kThreadCache,
};

#ifdef NDEBUG
inline void assert_in_order(Rank /*rank*/) {}
inline void note_locking(Rank /*rank*/) {}
inline void note_unlocking(Rank /*rank*/) {}
inline void assert_no_spin_lock() {}
#else
[[gnu::tls_model("initial-exec")]] inline constinit thread_local std::uint32_t held_ranks = 0;
[[gnu::tls_model("initial-exec")]] inline constinit thread_local std::array<std::uint8_t, 32> held_of_rank{};

inline void assert_in_order(Rank rank) {
  assert(held_ranks >> static_cast<int>(rank) == 0 && "a lock is taken out of order");
}
inline void note_locking(Rank rank) {
  ++held_of_rank[static_cast<int>(rank)];
  held_ranks |= 1U << static_cast<int>(rank);
}
inline void note_unlocking(Rank rank) {
  if (--held_of_rank[static_cast<int>(rank)] == 0) held_ranks &= ~(1U << static_cast<int>(rank));
}
inline void assert_no_spin_lock() {
  assert(held_ranks >> static_cast<int>(Rank::kDeferredFrees) == 0 && "a spin lock spans a driver call");
}
#endif

template <Rank kRank, typename Lock = std::mutex>
class Ranked {
 public:
  void lock() {
    assert_in_order(kRank);
    note_locking(kRank);
    lock_.lock();
  }
  bool try_lock() {
    const bool locked = lock_.try_lock();
    if (locked) note_locking(kRank);
    return locked;
  }
  void unlock() {
    lock_.unlock();
    note_unlocking(kRank);
  }

 private:
  Lock lock_;
};

}  // namespace hbmshim
