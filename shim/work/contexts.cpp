#include "shim/work/contexts.h"

#include <algorithm>

#include "shim/driver/scopes.h"

namespace hbmshim::work {

Context* Contexts::look_up(CUcontext handle) {
  const std::lock_guard lock(mutex_);
  const auto known = by_handle_.find(handle);
  if (known == by_handle_.end()) return nullptr;
  last_ = {handle, generation_, known->second};
  return known->second;
}

Context& Contexts::add(CUcontext handle, std::unique_ptr<Context> record) {
  CUcontext owner = record->handle();
  const std::lock_guard lock(mutex_);
  if (!by_handle_.contains(owner)) {
    records_.push_back(std::move(record));
    by_handle_.emplace(owner, records_.back().get());
  }
  return *by_handle_.emplace(handle, by_handle_.at(owner)).first->second;
}

void Contexts::forget(const Context& ended) {
  {
    const std::lock_guard lock(mutex_);
    std::erase_if(by_handle_, [&](const auto& entry) { return entry.second == &ended; });
    ++generation_;
  }
  for (Context* other : all()) other->remove_peer_user(ended);
}

void Contexts::forget_green_handles() {
  const std::lock_guard lock(mutex_);
  std::erase_if(by_handle_, [](const auto& entry) { return entry.first != entry.second->handle(); });
  ++generation_;
}

void Contexts::note_created(CUcontext handle) {
  const std::lock_guard lock(mutex_);
  created_.push_back(handle);
}

// Only one entry goes: another thread's cuCtxCreate may have got the same handle already.
void Contexts::note_destroyed(CUcontext handle) {
  const std::lock_guard lock(mutex_);
  if (const auto found = std::ranges::find(created_, handle); found != created_.end()) created_.erase(found);
}

std::vector<CUcontext> Contexts::created() const {
  const std::lock_guard lock(mutex_);
  return created_;
}

std::vector<Context*> Contexts::all() const {
  const std::lock_guard lock(mutex_);
  std::vector<Context*> contexts;
  for (const auto& [handle, context] : by_handle_) {
    if (handle == context->handle()) contexts.push_back(context);
  }
  return contexts;
}

std::vector<Context*> Contexts::on(CUdevice device) const {
  std::vector<Context*> contexts = all();
  std::erase_if(contexts, [&](const Context* context) { return context->device() != device; });
  return contexts;
}

bool Contexts::in_any(CUdevice device, FunctionRef<void()> work) const {
  for (Context* context : on(device)) {
    const auto pass = context->keep_alive();
    if (!pass) continue;
    const driver::ScopedContext scope(context->handle());
    if (scope.status() != CUDA_SUCCESS) continue;
    work();
    return true;
  }
  return false;
}

void Contexts::reap(CUdevice device) const {
  for (Context* context : on(device)) {
    if (const auto pass = context->keep_alive()) context->deferred_frees().reap();
  }
}

WaitingBlocks Contexts::waiting_blocks(CUdevice device, Moment before) const {
  WaitingBlocks all;
  for (Context* context : on(device)) {
    const WaitingBlocks blocks = context->deferred_frees().waiting(before);
    all.for_context += blocks.for_context;
    all.for_stream += blocks.for_stream;
  }
  return all;
}

}  // namespace hbmshim::work
