#include "shim/api/address_info.h"

namespace hbmshim::api {
namespace {

// The driver counts its ids up from 1. Ours carry their source in the top 16 bits: a device's pool or spill,
// or the imports.
constexpr std::uint64_t kImportSource = 0x4000;
constexpr std::uint64_t kFirstDeviceSource = kImportSource + 1;
constexpr std::uint64_t kFirstSpillSource = kImportSource + 0x1000;

std::uint64_t buffer_id(std::uint64_t source, std::uint64_t id) { return source << 48 | id; }

}  // namespace

AddressInfo locate(Runtime& runtime, CUdeviceptr address) {
  if (const pool::Pool* pool = runtime.addresses().pool_containing(address)) {
    const auto block = pool->find(address);
    if (!block) return {.query_address = kNowhere};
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
