#include "shim/api/ipc.h"

#include <algorithm>
#include <bit>

#include "shim/api/address_info.h"
#include "shim/api/free.h"
#include "shim/api/retry.h"
#include "shim/driver/scopes.h"
#include "shim/memory/stale_imports.h"

namespace hbmshim::api {
namespace {

// The block must be pinned, which keeps it in that chunk.
std::uint64_t chunk_in_handle(const pool::Pool& pool, const heap::Block& block) {
  const auto around = block.bytes <= heap::kSmallLimit ? pool.extents(pool.address_of(block), 1)
                                                       : std::vector<pool::Extent>();
  return around.empty() ? 0 : around.front().serial;
}

// These four run on the server's thread.

std::optional<heap::Block> exported_block(const pool::Pool* pool, const sharing::IpcHandle& handle) {
  const auto block = pool != nullptr ? pool->find(handle.address) : std::nullopt;
  const bool matches = block && block->id == handle.id && block->bytes == handle.bytes &&
                       pool->address_of(*block) == handle.address && (block->pins & heap::kIpcExport) != 0 &&
                       chunk_in_handle(*pool, *block) == handle.chunk;
  return matches ? block : std::nullopt;
}

bool has_chunk(Runtime& runtime, const sharing::ChunkName& name) {
  const pool::Pool* pool = runtime.addresses().pool_containing(name.address);
  return pool != nullptr &&
         std::ranges::count(pool->extents(name.address, 1), name.serial, &pool::Extent::serial) > 0;
}

sharing::Whereabouts whereabouts(Runtime& runtime, const sharing::IpcHandle& handle) {
  const pool::Pool* pool = runtime.addresses().pool_containing(handle.address);
  const auto block = exported_block(pool, handle);
  const auto all = block ? pool->extents(handle.address, handle.bytes) : std::vector<pool::Extent>();
  if (all.empty()) return {};
  return {block->offset - all.front().offset,
          {handle.address, all.front().serial},
          {handle.address + handle.bytes - 1, all.back().serial}};
}

sharing::Batch share_chunks(Runtime& runtime, const sharing::Query& query) {
  const sharing::IpcHandle& handle = query.handle;
  const pool::Pool* pool = runtime.addresses().pool_containing(handle.address);
  const auto block = exported_block(pool, handle);
  if (!block) return {};
  // The pin keeps these as they are from one batch to the next.
  const std::vector<pool::Extent> all = pool->extents(handle.address, handle.bytes);
  if (query.first_chunk >= all.size()) return {};
  const auto rest = std::span(all).subspan(query.first_chunk);
  const auto differs = [&](const pool::Extent& extent) { return extent.bytes != rest.front().bytes; };
  const auto alike = static_cast<std::size_t>(std::ranges::find_if(rest, differs) - rest.begin());
  return {{rest.front().bytes, block->offset - all.front().offset,
           std::ranges::any_of(all, differs) ? all.back().end() - all.front().offset : 0},
          pool->backing().share(*block, query.first_chunk, std::min(alike, sharing::kBatchChunks))};
}

}  // namespace

CUresult export_block(Runtime& runtime, CUipcMemHandle* handle, CUdeviceptr address, DriverCallAt call) {
  const AddressInfo info = locate(runtime, address);
  HBMSHIM_TRY(call(info.import != nullptr || info.mem_pool != nullptr ? kNowhere : info.query_address));
  if (info.owner == nullptr) return CUDA_SUCCESS;

  *handle = {};  // it was the witness's
  const sharing::IpcServer* server = runtime.start_ipc_server(
      {std::bind_front(share_chunks, std::ref(runtime)), std::bind_front(whereabouts, std::ref(runtime)),
       std::bind_front(has_chunk, std::ref(runtime))});
  if (server == nullptr) return CUDA_ERROR_OPERATING_SYSTEM;
  pool::Pool& pool = *runtime.addresses().pool_containing(address);
  const auto block = pool.set_pin(address, heap::kIpcExport, true);
  if (!block) return CUDA_ERROR_INVALID_VALUE;
  sharing::IpcHandle ours = server->handle_for(block->id, pool.address_of(*block), block->bytes);
  ours.chunk = chunk_in_handle(pool, *block);
  *handle = std::bit_cast<CUipcMemHandle>(ours);
  return CUDA_SUCCESS;
}

CUresult open_block(Runtime& runtime, CUdeviceptr* address, const CUipcMemHandle& handle, unsigned flags,
                    DriverCall call) {
  const auto ours = std::bit_cast<sharing::IpcHandle>(handle);
  if (ours.magic != sharing::IpcHandle::kMagic) return retry_on_oom(runtime, {}, call).code;

  Context* context = nullptr;
  HBMSHIM_TRY(retry_on_oom(runtime, {}, [&] { return runtime.find_current_context(context); }).code);
  if (address == nullptr || flags != CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS) return CUDA_ERROR_INVALID_VALUE;
  // The driver's answer to a process that opens its own handle.
  if (runtime.ipc_server() != nullptr && runtime.ipc_server()->issued(ours))
    return CUDA_ERROR_INVALID_CONTEXT;

  const auto open = [&] { return runtime.imports().open(ours, *context, *address); };
  HBMSHIM_TRY(retry_on_oom(runtime, {&runtime.device_of(*context)}, open).code);
  if (runtime.settings().move) {
    memory::watch_for_stale_imports({runtime.imports(), runtime.addresses(), runtime.contexts(),
                                     runtime.captures(), static_cast<int>(runtime.devices().size())});
  }
  return CUDA_SUCCESS;
}

CUresult close_block(Runtime& runtime, CUdeviceptr address, DriverCallAt call) {
  const AddressInfo info = locate(runtime, address);
  if (info.import == nullptr) return call(info.query_address);
  if (address != info.base) return call(kNowhere);

  // The driver's close waits like a free, but is allowed during a capture.
  const driver::RelaxedCapture relaxed;
  HBMSHIM_TRY(wait_as_free_does(runtime, *info.owner, driver::cuMemFree_v2));
  return runtime.imports().close(info.import) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

}  // namespace hbmshim::api
