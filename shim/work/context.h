// What the library knows of one CUDA context, and how it finds out that the context's work is done.
#pragma once

#include <atomic>

#include <vector>

#include "shim/base/function_ref.h"
#include "shim/driver/cuda.h"
#include "shim/work/captures.h"
#include "shim/work/deferred_frees.h"
#include "shim/work/shared_wait.h"

namespace hbmshim::work {

// The record is never freed, so pointers to it stay good after the context has ended. It holds no reference
// that would keep the context alive. A green context has no record of its own: the driver files its memory
// and its work under the primary context, and so does this.
class Context {
 public:
  // The witness is a one-byte allocation from the driver, made in this context and freed only with it. The
  // driver's answers about the witness are the answers for the context's pool blocks, and when the witness
  // is gone, so is the context.
  Context(CUcontext handle, CUdevice device, CUdeviceptr witness, std::uint64_t witness_id)
      : handle_(handle), device_(device), witness_(witness), witness_id_(witness_id) {}

  CUcontext handle() const { return handle_; }
  CUdevice device() const { return device_; }
  CUdeviceptr witness() const { return witness_; }
  DeferredFrees& deferred_frees() { return deferred_frees_; }

  // For threads that use the context without the program's knowledge. Invalid if it has ended, or may be
  // ending.
  Turnstile<1>::Pass keep_alive(PassKind kind = PassKind::kBrief) { return Turnstile<1>::Pass(alive_, kind); }

  // Runs `wait`, which waits for the GPU, with such a pass. cuDevicePrimaryCtxRelease often leaves a context
  // alive, so the outcome of a call that may end it is awaited.
  CUresult unless_ended(FunctionRef<CUresult()> wait);

  // Bracket a driver call that may end the context. begin drains the passes; finish says whether it ended.
  void begin_closing();
  bool finish_closing();
  bool has_ended() const { return ended_; }

  // Otherwise allocations go to the driver, which knows the right answer.
  bool can_use_pool() const { return !alive_.is_closed() && !faulted_.load(std::memory_order_relaxed); }
  void set_faulted(bool faulted) { faulted_.store(faulted, std::memory_order_relaxed); }

  // Peer users are other contexts whose work may touch this one's memory.
  enum class Reach {
    kTransfers,  // only what was passed to their note_transfer
    kAllWork,
    kGraphs,  // all work, and for good: a graph with such a transfer can be launched at any time
  };
  struct PeerUser {
    Context* context;
    Reach reach;
    bool has_enabled_access;  // by cuCtxEnablePeerAccess, at any time
  };
  // Never narrows the reach of a peer user that is known.
  void add_peer_user(Context& user, Reach reach);
  void narrow_peer_user(const Context& user);
  void remove_peer_user(const Context& user);
  std::vector<PeerUser> peer_users() const;

  // The work now in `stream`, one of this context's, touches the memory of another context.
  CUresult note_transfer(CUstream stream);

  // Waits for the work of the peer users, without harming any capture.
  CUresult wait_for_peer_users(Captures& captures) {
    return has_peer_users_ ? wait_for_each_peer_user(captures) : CUDA_SUCCESS;
  }

  // A wait for all its work, which began at `stamp`, has succeeded.
  void note_wait(driver::Submissions::Stamp stamp) { waited_.store(stamp, std::memory_order_release); }
  driver::Submissions::Stamp waited() const { return waited_.load(std::memory_order_acquire); }
  // Whether no work can be using its memory, as nothing has been submitted since such a wait.
  bool is_idle() const { return driver::Submissions::none_since(waited()) && !has_peer_users_; }

  // These two destroy any stream capture in the contexts concerned: see Captures::exclude.
  // Waits for the work of this context alone.
  CUresult synchronize();
  // Holds a retired block back until the work of this context and its peer users, as it stands now, is done.
  CUresult release_after_all_work(pool::Pool& pool, const heap::Block& block);

  // Holds a retired block back until the work now in `stream`, of any context, is done.
  CUresult release_after_stream(pool::Pool& pool, const heap::Block& block, CUstream stream);

  // Calls `free` with a fresh cuMemAlloc block of this context. That gets the waits and the errors of the
  // driver's own free for a pool block.
  CUresult free_dummy(FunctionRef<CUresult(CUdeviceptr)> free);

  // Fills memory with zeros, waiting for that alone.
  CUresult clear(CUdeviceptr address, std::size_t bytes);

  // For calls that raise one of its CUlimits.
  Ranked<Rank::kContextGrowth>& limits_mutex() { return limits_mutex_; }

 private:
  bool witness_lives() const;
  CUresult for_each_peer_user(FunctionRef<CUresult(Context&, Reach)> visit);
  CUresult wait_for_each_peer_user(Captures& captures);
  CUresult record(Reach reach, CUevent event);
  CUresult make_wait(CUstream& kept, CUcontext recorder, FunctionRef<CUresult(CUevent)> record_event);
  CUresult own_stream(CUstream& kept, CUstream& stream);

  const CUcontext handle_;
  const CUdevice device_;
  const CUdeviceptr witness_;
  const unsigned long long witness_id_;

  std::atomic<bool> ended_ = false;
  std::atomic<bool> faulted_ = false;
  std::atomic<bool> has_peer_users_ = false;
  std::atomic<driver::Submissions::Stamp> waited_ = 0;

  mutable Ranked<Rank::kTable> mutex_;  // for the next five
  std::vector<PeerUser> peer_users_;
  CUdeviceptr unused_dummy_ = 0;
  // Streams of our own in this context, made when first needed.
  CUstream transfer_stream_ = nullptr;  // waits for this context's transfers on foreign memory
  CUstream free_stream_ = nullptr;      // waits for the foreign work that freed blocks must outlast
  CUstream clear_stream_ = nullptr;

  Turnstile<1> alive_;  // stays closed once the context has ended
  DeferredFrees deferred_frees_;
  SharedWait wait_;
  Ranked<Rank::kContextGrowth> limits_mutex_;
};

// The heap knows nothing of CUDA, and keeps a block's owner untyped.
inline Context& owner_of(const heap::Block& block) { return *static_cast<Context*>(block.owner); }

}  // namespace hbmshim::work
