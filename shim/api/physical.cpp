#include "shim/api/physical.h"

#include "shim/api/address_info.h"
#include "shim/api/retry.h"
#include "shim/api/traced.h"

namespace hbmshim::api {
namespace {

using memory::Physical;
using memory::Physicals;

// For a window's handle, which the program can get from cuMemRetainAllocationHandle.
quota::ChargedHandles::Name physical_name(Handle handle) {
  return {quota::ChargedHandles::Kind::kPhysical, handle};
}

// The driver's handle. For a name that is no longer valid it is 0, which gets the driver's own verdict.
Handle drivers_handle(const Physical::Ref& memory, Handle handle) {
  if (memory != nullptr) return memory->handle();
  return Physicals::is_name(handle) ? 0 : handle;
}

// Runs `attempt` while the memory stays where it is. Finding room cannot be done with a Ticket.
CUresult with_memory_in_place(Runtime& runtime, DriverCall attempt) {
  const auto in_place = [&] {
    const driver::Gate::Ticket ticket;
    return attempt();
  };
  return retry_on_oom(runtime, {}, in_place).code;
}

Status create_for_device(Runtime& runtime, DeviceMemory& device, Physical& memory) {
  const bool may_spill = runtime.settings().spill > 0 && runtime.current_device() == &device;
  if (!may_spill)
    return retry_on_oom(runtime, {&device, memory.bytes()},
                        [&] { return memory.create(pool::Place::kCard); });

  const auto create_on_host = [&] { return memory.create(pool::Place::kHost).code; };
  const FunctionRef<CUresult()> on_host = create_on_host;
  const auto on_card = [&](memory::Margin margin) {
    if (margin == memory::Margin::kKeep) HBMSHIM_TRY(device.check_spill_margin(memory.bytes()));
    return memory.create(pool::Place::kCard);
  };
  const Status status = device.allocate({.bytes = memory.bytes(), .on_host = &on_host}, on_card).status;
  note_refusal(runtime, status, memory.bytes());
  return status;
}

}  // namespace

CUresult create_physical(Runtime& runtime, Handle* handle, std::size_t bytes,
                         const CUmemAllocationProp* properties, DriverCall call) {
  if (properties == nullptr || handle == nullptr) return call();
  const CUdevice ordinal = driver::device_at(properties->location);
  DeviceMemory* device = runtime.device(ordinal);
  if (ordinal >= 0 && device == nullptr) return call();

  const bool may_move = device != nullptr && runtime.settings().move && bytes % heap::kPage == 0;
  // Moving it takes a context that the library knows, and a thread that listens.
  Context* context = nullptr;
  if (may_move && runtime.current_device() == device)
    retry_on_oom(runtime, {device}, [&] { return runtime.find_current_context(context); });
  const auto memory =
      std::make_shared<Physical>(device != nullptr ? &device->physicals() : nullptr, bytes, *properties);
  const Status result =
      device != nullptr ? create_for_device(runtime, *device, *memory) : memory->create(pool::Place::kCard);
  trace::Key key = key_of(0);
  const bool is_spilled = memory->place() == pool::Place::kHost;
  if (result == CUDA_SUCCESS) {
    // Not by its handle: the memory can outlive that.
    if (runtime.recorder() != nullptr) key = ends_with(runtime, memory->charge());
    *handle = runtime.physicals().add(memory, may_move);
    if (device != nullptr) {
      device->ensure_keeper();
      device->presence().stir_and_publish();
    }
  }
  return traced(runtime, result, [&](bool succeeded) {
    return Outcome{{.route = trace::Route::kVmm,
                    .device = device != nullptr ? device->ordinal() : trace::kHost,
                    .address = succeeded ? *handle : 0,
                    .requested = bytes,
                    .taken = bytes,
                    .spilled = is_spilled ? bytes : 0},
                   nullptr,
                   key};
  });
}

CUresult release_physical(Runtime& runtime, Handle handle, DriverCallWith call) {
  if (const auto result = runtime.physicals().release(handle)) {
    for (const auto& device : runtime.devices()) device->presence().stir();
    return *result;
  }
  return runtime.handles().release(physical_name(handle),
                                   [&] { return call(drivers_handle(nullptr, handle)); });
}

CUresult map_physical(Runtime& runtime, const driver::View& view, Handle handle, DriverCallWith call) {
  auto charged = runtime.handles().find(physical_name(handle));
  const auto map = [&] {
    const Physical::Ref memory = runtime.physicals().find(handle);
    const CUresult result = call(drivers_handle(memory, handle));
    if (result == CUDA_SUCCESS && memory != nullptr) runtime.physicals().mapped(memory, view);
    return result;
  };
  HBMSHIM_TRY(with_memory_in_place(runtime, map));
  if (charged != nullptr) {
    runtime.addresses().add(std::make_shared<memory::Region>(memory::Region::kMapping, nullptr, view.address,
                                                             view.bytes, std::move(charged)));
  }
  return CUDA_SUCCESS;
}

CUresult physical_properties(Runtime& runtime, CUmemAllocationProp* properties, Handle handle,
                             DriverCallWith call) {
  const driver::Gate::Ticket ticket;
  const Physical::Ref memory = runtime.physicals().find(handle);
  HBMSHIM_TRY(call(drivers_handle(memory, handle)));
  if (memory != nullptr && memory->place() == pool::Place::kHost) *properties = memory->properties();
  return CUDA_SUCCESS;
}

CUresult share_physical(Runtime& runtime, Handle handle, DriverCallWith call) {
  return with_memory_in_place(runtime, [&] {
    const Physical::Ref memory = runtime.physicals().find(handle);
    const CUresult result = call(drivers_handle(memory, handle));
    if (result == CUDA_SUCCESS && memory != nullptr) memory->pin();
    return result;
  });
}

CUresult map_into_arrays(Runtime& runtime, std::span<const CUarrayMapInfo> list,
                         FunctionRef<CUresult(CUarrayMapInfo*)> call) {
  std::vector<CUarrayMapInfo> translated(list.begin(), list.end());
  const driver::Gate::Ticket ticket;
  for (CUarrayMapInfo& info : translated) {
    if (info.memOperationType != CU_MEM_OPERATION_TYPE_MAP) continue;
    const Physical::Ref memory = runtime.physicals().find(info.memHandle.memHandle);
    if (memory != nullptr) memory->pin();
    info.memHandle.memHandle = drivers_handle(memory, info.memHandle.memHandle);
  }
  return call(translated.data());
}

CUresult set_access(Runtime& runtime, CUdeviceptr address, std::size_t bytes,
                    std::span<const CUmemAccessDesc> access, DriverCallAt call) {
  const CUdeviceptr query_address = locate(runtime, address).query_address;
  return with_memory_in_place(runtime, [&] {
    const CUresult result = call(query_address);
    if (result == CUDA_SUCCESS) runtime.physicals().access_set(query_address, bytes, access);
    return result;
  });
}

CUresult unmap_physical(Runtime& runtime, CUdeviceptr address, std::size_t bytes,
                        FunctionRef<CUresult(CUdeviceptr, std::uint64_t)> call) {
  const CUdeviceptr query_address = locate(runtime, address).query_address;
  if (query_address != address) return call(query_address, bytes);
  return runtime.addresses().release(address, bytes, memory::Region::kMapping,
                                     [&] { return runtime.physicals().unmap(address, bytes, call); });
}

CUresult retain_physical(Runtime& runtime, Handle* handle, CUdeviceptr address, DriverCallAt call) {
  if (const Physical::Ref memory = handle != nullptr ? runtime.physicals().around(address) : nullptr) {
    runtime.physicals().retained(memory);
    *handle = memory->name();
    return CUDA_SUCCESS;
  }
  // The program could export a growable buffer's chunk.
  if (runtime.addresses().around(address, memory::Region::kGrowable) != nullptr)
    pin_mapped_range(runtime, address, 1);
  HBMSHIM_TRY(call(locate(runtime, address).query_address));
  const auto region = runtime.addresses().around(address, memory::Region::kMapping | memory::Region::kWindow);
  if (auto charged = region != nullptr ? region->charge() : nullptr)
    runtime.handles().add(physical_name(*handle), std::move(charged), nullptr);
  return CUDA_SUCCESS;
}

}  // namespace hbmshim::api
