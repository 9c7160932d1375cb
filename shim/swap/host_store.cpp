#include "shim/swap/host_store.h"

#include <sys/mman.h>

#include <algorithm>

#include "shim/driver/scopes.h"

namespace hbmshim::swap {

std::unique_ptr<Slab> Slab::make(std::size_t pages) {
  std::unique_ptr<Slab> slab(new Slab);
  slab->bytes_ = pages * heap::kPage;
  // With a page to spare, for aligning it.
  void* mapping =
      mmap(nullptr, slab->bytes_ + heap::kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  slab->mapping_ = mapping;
  slab->memory_ =
      reinterpret_cast<std::byte*>(round_up(reinterpret_cast<std::uintptr_t>(mapping), heap::kPage));
  // A child has no use for it, and copy-on-write would part it from the pages that the card knows.
  for (const int advice : {MADV_HUGEPAGE, MADV_DONTFORK, MADV_DONTDUMP})
    madvise(mapping, slab->bytes_ + heap::kPage, advice);
  return slab;
}

Slab::~Slab() {
  if (mapping_ != nullptr) munmap(mapping_, bytes_ + heap::kPage);
}

bool Slab::lock(work::Context& context) {
  if (!is_locked() &&
      driver::cuMemHostRegister_v2(memory_, bytes_, CU_MEMHOSTREGISTER_PORTABLE) == CUDA_SUCCESS)
    locked_in_ = &context;
  return is_locked();
}

bool Slab::unlock() {
  if (!is_locked()) return true;
  const auto alive = locked_in_->keep_alive();
  if (!alive) return false;
  const driver::ScopedContext scope(locked_in_->handle());
  if (scope.status() != CUDA_SUCCESS || !driver::logged(driver::cuMemHostUnregister, memory_)) return false;
  locked_in_ = nullptr;
  return true;
}

std::optional<HostStore::Frame> HostStore::find(const Digest& digest) {
  const auto found = by_digest_.find(digest);
  if (found == by_digest_.end()) return std::nullopt;
  if (Entry& entry = frames_[found->second]; entry.users == 0) entry.node = unused_.extract(found->second);
  add_user(found->second);
  return found->second;
}

bool HostStore::grow() {
  const auto index =
      static_cast<std::size_t>(std::find(slabs_.begin(), slabs_.end(), nullptr) - slabs_.begin());
  if (index >= kept_slabs_ && !unused_.empty()) return false;
  frames_.resize(std::max(frames_.size(), (index + 1) * Slab::kPages));
  slabs_.resize(frames_.size() / Slab::kPages);
  if ((slabs_[index] = Slab::make()) == nullptr) return false;
  for (std::size_t i = 0; i < Slab::kPages; ++i) free_.insert(free_.end(), index * Slab::kPages + i);
  return true;
}

std::optional<HostStore::Frame> HostStore::take() {
  if (free_.empty() && !grow() && !unused_.empty()) forget(*unused_.begin());
  if (free_.empty()) return std::nullopt;
  const Frame frame = *free_.begin();
  frames_[frame].node = free_.extract(frame);
  add_user(frame);
  return frame;
}

void HostStore::release(Frame frame) {
  Entry& entry = frames_[frame];
  if (--entry.users == 0) (entry.digest ? unused_ : free_).insert(std::move(entry.node));
}

void HostStore::name(Frame frame, const std::optional<Digest>& digest, CUdevice device) {
  Entry& entry = frames_[frame];
  if (digest && by_digest_.emplace(*digest, frame).second) entry.digest = digest;
  entry.device = device;
  entry.is_fresh = false;
}

void HostStore::forget(Frame frame) {
  free_.insert(unused_.extract(frame));
  by_digest_.erase(std::exchange(frames_[frame].digest, std::nullopt).value_or(Digest{}));
}

void HostStore::keep_only(const std::set<Digest>& digests, CUdevice device) {
  for (const Frame frame : std::vector(unused_.begin(), unused_.end())) {
    if (frames_[frame].device == device && !digests.contains(frames_[frame].digest.value_or(Digest{})))
      forget(frame);
  }
}

bool HostStore::lock_next(work::Context& context) {
  const auto kept = std::span(slabs_).first(std::min(kept_slabs_, slabs_.size()));
  const auto next =
      std::ranges::find_if(kept, [](const auto& slab) { return slab != nullptr && !slab->is_locked(); });
  return next != kept.end() && (*next)->lock(context);
}

void HostStore::trim(bool may_unlock) {
  for (std::size_t index = 0; index < slabs_.size(); ++index) {
    const auto entries = std::span(frames_).subspan(index * Slab::kPages, Slab::kPages);
    const auto is_needed = [&](const Entry& entry) {
      return entry.users > 0 || (entry.digest && index < kept_slabs_);
    };
    if (slabs_[index] == nullptr || std::ranges::any_of(entries, is_needed) ||
        (slabs_[index]->is_locked() && !(may_unlock && slabs_[index]->unlock())))
      continue;
    for (Frame frame = index * Slab::kPages; frame < (index + 1) * Slab::kPages; ++frame) {
      if (unused_.contains(frame)) forget(frame);
      free_.erase(frame);
      frames_[frame] = {};
    }
    slabs_[index] = nullptr;
  }
}

}  // namespace hbmshim::swap
