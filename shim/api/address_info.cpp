#include "shim/api/address_info.h"

#include "shim/memory/growable.h"

namespace hbmshim::api {
namespace {

// The driver counts its ids up from 1. Ours carry their source in the top 16 bits: a device's pool or spill,
// or the imports.
constexpr std::uint64_t kImportSource = 0x4000;
constexpr std::uint64_t kFirstDeviceSource = kImportSource + 1;
constexpr std::uint64_t kFirstSpillSource = kImportSource + 0x1000;

std::uint64_t buffer_id(std::uint64_t source, std::uint64_t id) { return source << 48 | id; }

Context* any_context_of(Runtime& runtime, const DeviceMemory& device) {
  Context* current = runtime.current_context();
  if (current != nullptr && current->device() == device.ordinal()) return current;
  const std::vector<Context*> others = runtime.contexts().on(device.ordinal());
  return others.empty() ? nullptr : others.front();
}

AddressInfo locate_in_caches(Runtime& runtime, CUdeviceptr address) {
  const auto found = find_stream_block(runtime, address);
  if (!found) return {.query_address = kNowhere};
  Context* owner = any_context_of(runtime, *found->device);
  return {.query_address = owner != nullptr ? owner->witness() : address,
          .owner = owner,
          .base = found->device->pool()->address_of(found->block),
          .bytes = found->block.bytes,
          .buffer_id = found->block.id,
          .sync_memops = (found->block.pins & heap::kSyncMemops) != 0,
          .abilities = {.rdma = false, .decompress = false},
          .mem_pool = streams::mem_pool_of(found->block.owner).handle()};
}

}  // namespace

std::optional<StreamBlock> find_stream_block(Runtime& runtime, CUdeviceptr address) {
  for (const auto& device : runtime.devices()) {
    if (device->pool() == nullptr || !device->pool()->contains(address)) continue;
    if (const auto found = device->streams().find(address)) return StreamBlock{*found, device.get()};
  }
  return std::nullopt;
}

void set_pin(Runtime& runtime, CUdeviceptr address, heap::Pin pin, bool on) {
  if (runtime.addresses().pool_containing(address)->set_pin(address, pin, on)) return;
  if (const auto found = find_stream_block(runtime, address)) found->holder->set_pin(address, pin, on);
}

CUresult while_mapped(Runtime& runtime, CUdeviceptr address, DriverCall call) {
  if (runtime.physicals().around(address) == nullptr &&
      runtime.addresses().around<memory::Growable>(address) == nullptr)
    return call();
  const driver::Gate::Ticket ticket;
  return call();
}

void pin_mapped_range(Runtime& runtime, CUdeviceptr address, std::size_t bytes) {
  if (const auto buffer = runtime.addresses().around<memory::Growable>(address)) buffer->pin();
  const driver::Gate::Ticket ticket;
  runtime.physicals().pin_range(address, bytes);
}

AddressInfo locate(Runtime& runtime, CUdeviceptr address) {
  if (const pool::Pool* pool = runtime.addresses().pool_containing(address)) {
    const auto block = pool->find(address);
    if (!block) return locate_in_caches(runtime, address);
    Context* owner = &work::owner_of(*block);
    return {
        owner->witness(),
        owner,
        pool->address_of(*block),
        block->bytes,
        buffer_id((pool->is_spill() ? kFirstSpillSource : kFirstDeviceSource) + owner->device(), block->id),
        (block->pins & heap::kSyncMemops) != 0,
        nullptr,
        pool->backing().abilities()};
  }
  if (const auto range = runtime.addresses().around<memory::ImportedRange>(address)) {
    const memory::Import::Ref import = runtime.imports().around(address);
    if (import == nullptr) return {.query_address = kNowhere};
    return {range->owner()->witness(),
            range->owner(),
            import->address,
            import->handle.bytes,
            buffer_id(kImportSource, import->id),
            import->sync_memops,
            import};
  }
  return {.query_address = address};
}

}  // namespace hbmshim::api
