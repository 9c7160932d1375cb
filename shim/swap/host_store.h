// The host's copy of pages, found by their digests.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "shim/swap/digest.h"
#include "shim/work/context.h"

namespace hbmshim::swap {

// Ordinary huge pages, which are several times quicker to get than cuMemHostAlloc's, and which the cgroup
// counts.
class Slab {
 public:
  static constexpr std::size_t kPages = 32;
  static constexpr std::size_t kBytes = kPages * heap::kPage;

  // Null if there are no addresses.
  static std::unique_ptr<Slab> make(std::size_t pages = kPages);
  Slab(const Slab&) = delete;
  Slab& operator=(const Slab&) = delete;
  // It must not be locked.
  ~Slab();

  std::byte* page(std::size_t index) const { return memory_ + index * heap::kPage; }

  // cuMemHostRegister, after which the card copies straight from it. `context` must be current.
  bool lock(work::Context& context);
  // It may wait for the GPU.
  bool unlock();
  bool is_locked() const { return locked_in_ != nullptr && !locked_in_->has_ended(); }

 private:
  Slab() = default;

  std::size_t bytes_ = 0;
  void* mapping_ = nullptr;
  std::byte* memory_ = nullptr;
  work::Context* locked_in_ = nullptr;
};

// Pages with the same contents share a frame, wherever they lie and whenever they left. So nothing has to be
// noted when the program frees, moves or writes memory. For one thread at a time.
class HostStore {
 public:
  using Frame = std::uint32_t;

  // That much stays while the process is on the card.
  explicit HostStore(std::uint64_t kept_bytes) : kept_slabs_(kept_bytes / Slab::kBytes) {}

  // Each of these two adds a user. The second reuses a frame without users before it goes above what is kept.
  std::optional<Frame> find(const Digest& digest);
  std::optional<Frame> take();
  void add_user(Frame frame) { ++frames_[frame].users; }
  void release(Frame frame);
  // Once it has those contents.
  void name(Frame frame, const std::optional<Digest>& digest, CUdevice device);
  // Frees the frames without users whose contents came from the device, and are no longer there.
  void keep_only(const std::set<Digest>& digests, CUdevice device);

  std::byte* memory(Frame frame) const { return slab_of(frame).page(frame % Slab::kPages); }
  bool is_locked(Frame frame) const { return slab_of(frame).is_locked(); }
  // Whether the kernel has yet to find memory for it.
  bool is_fresh(Frame frame) const { return frames_[frame].is_fresh && !is_locked(frame); }

  // Locks one more of the slabs that are kept, and returns whether there was one.
  bool lock_next(work::Context& context);
  // Returns the slabs to the system that have no users, and are not kept. It calls the driver only for those
  // without any contents, and only if `may_unlock`.
  void trim(bool may_unlock);

 private:
  struct Entry {
    std::uint32_t users = 0;
    std::optional<Digest> digest;
    CUdevice device = 0;
    bool is_fresh = true;
    std::set<Frame>::node_type node;  // while it has users, so that release() cannot throw
  };

  Slab& slab_of(Frame frame) const { return *slabs_[frame / Slab::kPages]; }
  bool grow();
  void forget(Frame frame);

  const std::size_t kept_slabs_;
  std::vector<std::unique_ptr<Slab>> slabs_;  // null where one has been returned
  std::vector<Entry> frames_;
  std::set<Frame> free_;
  std::set<Frame> unused_;  // with contents, and without users
  std::map<Digest, Frame> by_digest_;
};

}  // namespace hbmshim::swap
