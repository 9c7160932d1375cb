#include "shim/memory/physicals.h"

#include <algorithm>

namespace hbmshim::memory {
namespace {

constexpr Wait kForAMove{Wait::kForever, timeouts::kAtGate.pause, timeouts::kWhileAway};

}  // namespace

Physicals::Handle Physicals::add(const Physical::Ref& memory, bool may_move) {
  if (!may_move) memory->pin();
  const std::lock_guard lock(mutex_);
  memory->name_ =
      may_move ? std::exchange(next_name_, next_name_ + memory->bytes() / heap::kPage) : memory->handle();
  memory->references_ = 1;
  by_name_.emplace(memory->name_, memory);
  return memory->name_;
}

Physical::Ref Physicals::find(Handle name) const {
  const std::lock_guard lock(mutex_);
  const auto found = by_name_.find(name);
  return found != by_name_.end() ? found->second : nullptr;
}

void Physicals::for_each_view(CUdeviceptr address, std::uint64_t bytes,
                              FunctionRef<void(Physical&, driver::View&)> visit) const {
  auto next = by_address_.upper_bound(address);
  if (next != by_address_.begin()) --next;
  for (; next != by_address_.end() && (next->first <= address || next->first - address < bytes); ++next) {
    driver::View& view = *std::ranges::find(next->second->views_, next->first, &driver::View::address);
    if (view.address + view.bytes > address) visit(*next->second, view);
  }
}

Physical::Ref Physicals::around(CUdeviceptr address) const {
  if (!has_mappings()) return nullptr;
  const std::lock_guard lock(mutex_);
  Physical::Ref found;
  for_each_view(address, 1,
                [&](Physical& /*memory*/, driver::View& view) { found = by_address_.at(view.address); });
  return found;
}

std::vector<Physical::Ref> Physicals::all(const Physical::Home& home, pool::Place place) const {
  std::vector<Physical::Ref> found;
  const auto add = [&](const Physical::Ref& memory) {
    if (memory->home() == &home && memory->place() == place && !memory->is_pinned()) found.push_back(memory);
  };
  const std::lock_guard lock(mutex_);
  for (const auto& [name, memory] : by_name_) add(memory);
  for (const auto& [address, memory] : by_address_) {
    if (memory->references_ == 0 && memory->views_.front().address == address) add(memory);
  }
  std::ranges::sort(found, {}, &Physical::name);
  return found;
}

bool Physicals::has_any(const Physical::Home& home, pool::Place place, std::uint64_t bytes) const {
  const auto fits = [&](const auto& entry) {
    const Physical& memory = *entry.second;
    return memory.home() == &home && memory.place() == place && !memory.is_pinned() &&
           memory.bytes() <= bytes;
  };
  const std::lock_guard lock(mutex_);
  return home.at(place) > 0 &&
         (std::ranges::any_of(by_name_, fits) || std::ranges::any_of(by_address_, fits));
}

void Physicals::retained(const Physical::Ref& memory) {
  const std::lock_guard lock(mutex_);
  by_name_.emplace(memory->name_, memory);
  ++memory->references_;
}

void Physicals::mapped(const Physical::Ref& memory, const driver::View& view) {
  // If the driver has taken the addresses, whatever was there has been unmapped without a hook seeing it.
  take_mappings(view.address, view.bytes);
  const std::lock_guard lock(mutex_);
  memory->views_.push_back(view);
  by_address_.emplace(view.address, memory);
  has_mappings_ = true;
}

void Physicals::access_set(CUdeviceptr address, std::uint64_t bytes,
                           std::span<const CUmemAccessDesc> access) {
  const std::lock_guard lock(mutex_);
  for_each_view(address, bytes, [&](Physical& memory, driver::View& view) {
    // Rights for a part of a mapping, or for the host, could not be given to a handle at another place.
    if (view.address < address || view.address - address + view.bytes > bytes) memory.pin();
    for (const CUmemAccessDesc& one : access) {
      if (driver::device_at(one.location) < 0) memory.pin();
      std::erase_if(view.access, [&](const CUmemAccessDesc& known) {
        return known.location.type == one.location.type && known.location.id == one.location.id;
      });
      if (one.flags != CU_MEM_ACCESS_FLAGS_PROT_NONE) view.access.push_back(one);
    }
  });
}

void Physicals::pin_range(CUdeviceptr address, std::uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  for_each_view(address, bytes, [](Physical& memory, driver::View& /*view*/) { memory.pin(); });
}

std::optional<CUresult> Physicals::release(Handle name) {
  Turnstile<1>::Pass pass(turnstile_);
  pass.wait(kForAMove);
  std::unique_lock lock(mutex_);
  const auto found = by_name_.find(name);
  if (found == by_name_.end()) return std::nullopt;
  if (--found->second->references_ > 0) return CUDA_SUCCESS;
  const Physical::Ref memory = std::move(found->second);
  by_name_.erase(found);
  // While it is mapped, the library keeps the driver's handle for moving it.
  if (!memory->views_.empty()) return CUDA_SUCCESS;
  lock.unlock();
  const quota::Freeing freeing(memory->charge().account());
  const CUresult result = memory->release();
  if (result != CUDA_SUCCESS) retained(memory);
  return result;
}

std::vector<Physicals::Mapping> Physicals::take_mappings(CUdeviceptr address, std::uint64_t bytes) {
  std::vector<Mapping> taken;
  const std::lock_guard lock(mutex_);
  for_each_view(address, bytes, [&](Physical& /*memory*/, driver::View& view) {
    taken.emplace_back(by_address_.at(view.address), view);
  });
  for (const Mapping& mapping : taken) {
    by_address_.erase(mapping.second.address);
    std::erase_if(mapping.first->views_,
                  [&](const driver::View& view) { return view.address == mapping.second.address; });
  }
  return taken;
}

CUresult Physicals::unmap(CUdeviceptr address, std::uint64_t bytes,
                          FunctionRef<CUresult(CUdeviceptr, std::uint64_t)> call) {
  Turnstile<1>::Pass pass(turnstile_);
  pass.wait(kForAMove);
  // They are taken out first: as soon as the driver has unmapped an address, another thread can map it.
  const std::vector<Mapping> taken = take_mappings(address, bytes);
  std::vector<pool::Run> mapped_parts;
  CUdeviceptr start = address;
  bool are_whole = true;
  for (const auto& [memory, view] : taken) {
    are_whole = are_whole && view.address >= address && view.address - address + view.bytes <= bytes;
    if (memory->place() != pool::Place::kSwapped) continue;
    if (view.address > start) mapped_parts.push_back({start, view.address - start});
    start = view.address + view.bytes;
  }
  if (start == address || start - address < bytes) mapped_parts.push_back({start, bytes - (start - address)});

  CUresult result = are_whole || start == address ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
  CUdeviceptr gone_to = address;
  for (const pool::Run& part : mapped_parts) {
    if (result == CUDA_SUCCESS) result = call(part.offset, part.bytes);
    if (result == CUDA_SUCCESS) gone_to = part.offset + part.bytes;
  }
  for (const auto& [memory, view] : taken) {
    if (result != CUDA_SUCCESS && view.address + view.bytes > gone_to) mapped(memory, view);
  }
  return result;
}

}  // namespace hbmshim::memory
