// Legacy IPC. As with the driver, a handle names a whole mapping and a place in it, so that of a small block
// still opens after the block is freed, for as long as its slab lives.
#include <unistd.h>
#include <cstring>

#include "tests/sim/api.h"
#include "tests/sim/driver.h"

namespace cudasim {
namespace {

struct IpcHandle {
  Physical::Name name;
  uint64_t offset;
  uint64_t size;
  uint64_t buffer_id;
};
static_assert(sizeof(IpcHandle) <= sizeof(CUipcMemHandle));

// The context's mapping of the memory, if it has one.
std::shared_ptr<Extent> imported(const Context& context, const Physical& memory) {
  const auto found = context.imports.find(memory.id());
  return found == context.imports.end() ? nullptr : found->second.lock();
}

// Only one context per device may have the memory open.
void require_no_other_importer(const Context& context, const Physical& memory) {
  for (const auto& [handle, other] : driver().contexts) {
    require(other.get() == &context || other->device != context.device || !imported(*other, memory),
            CUDA_ERROR_INVALID_HANDLE);
  }
}

}  // namespace

void api::ipc_get(CUipcMemHandle* handle, CUdeviceptr address) {
  usable_context();
  const Region& region = required(region_at(address));
  require(handle != nullptr && region.kind == Region::kNative);
  const IpcHandle contents{region.extent->memory->export_name(), region.address - region.extent->address,
                           region.size, region.buffer_id};
  *handle = {};
  std::memcpy(handle->reserved, &contents, sizeof contents);
}

void api::ipc_open(CUdeviceptr* address, CUipcMemHandle handle, unsigned flags) {
  Context& context = *usable_context().root;
  require(address != nullptr && flags == CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
  IpcHandle contents{};
  std::memcpy(&contents, handle.reserved, sizeof contents);
  require(contents.name.pid != getpid(), CUDA_ERROR_INVALID_CONTEXT);
  const auto memory = Physical::from_name(contents.name);
  require(memory && contents.offset < memory->size() && contents.size <= memory->size() - contents.offset);

  require_no_other_importer(context, *memory);
  const CUdevice owner = device_for_card(memory->description().card);
  require(owner == context.device || can_access_peer(context.device, owner),
          CUDA_ERROR_PEER_ACCESS_UNSUPPORTED);
  std::erase_if(context.imports, [](const auto& entry) { return entry.second.expired(); });
  auto extent = imported(context, *memory);
  if (!extent) context.imports[memory->id()] = extent = std::make_shared<Extent>(memory);
  *address = extent->address + contents.offset;
  Region* region = region_starting_at(*address);
  const CUdevice shown = owner != kHiddenDevice ? owner : context.device;
  if (region == nullptr)
    region = &add_region({Region::kImported, *address, contents.size, extent, shown, &context});
  ++region->opened;
}

// Every close waits for the context, not only the last.
void api::ipc_close(CUdeviceptr address) {
  const auto opened = [address]() -> Region& {
    Region& region = required(region_starting_at(address));
    require(region.kind == Region::kImported);
    return region;
  };
  wait_for(all_work(*opened().context));
  if (Region& region = opened(); --region.opened == 0) remove_region(address, region.buffer_id);
}

}  // namespace cudasim
