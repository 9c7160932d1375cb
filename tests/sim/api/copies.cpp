// Copies of one to three dimensions.
#include "tests/sim/api.h"
#include "tests/sim/driver.h"

namespace cudasim {
namespace {

struct Side {
  CUdeviceptr address;
  size_t pitch = 0;
  size_t slice = 0;
};

struct Copy {
  Side to;
  Side from;
  size_t width;
  size_t height = 1;
  size_t depth = 1;
  Agent agent = Agent::kCopy;

  [[nodiscard]] size_t span(const Side& side) const {
    return (depth - 1) * side.slice + (height - 1) * side.pitch + width;
  }

  void run(const Context& context) const {
    const MemoryView memory(context, agent);
    for (size_t z = 0; z < depth; ++z) {
      for (size_t y = 0; y < height; ++y) {
        memory.copy(to.address + z * to.slice + y * to.pitch, from.address + z * from.slice + y * from.pitch,
                    width);
      }
    }
  }
};

enum class Form { kSync, kAsync };

bool pageable(const Side& side) {
  const auto after = driver().registered.upper_bound(side.address);
  const bool is_registered = after != driver().registered.begin() &&
                             side.address - std::prev(after)->first < std::prev(after)->second.bytes;
  return !is_registered && region_at(side.address) == nullptr;
}

void note_foreign_use(const Side& side, Stream& stream) {
  Region* region = region_at(side.address);
  if (region != nullptr && region->context != nullptr && region->context != stream.context->root) {
    append(region->copies, all_work(stream));
  }
}

void start(Copy copy, CUstream handle, Form form) {
  const auto stream = stream_of(handle);
  if (copy.width == 0 || copy.height == 0 || copy.depth == 0) return;
  const MemoryView memory(*stream->context, copy.agent);
  memory.validate(copy.to.address, copy.span(copy.to), CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
  memory.validate(copy.from.address, copy.span(copy.from), CU_MEM_ACCESS_FLAGS_PROT_READ);

  // A copy between devices never makes the host wait, and one to pageable memory always does.
  const bool on_device = is_device_address(copy.to.address) && is_device_address(copy.from.address);
  const bool waits = form == Form::kSync ? !on_device : pageable(copy.to) && !stream->capture;
  if (waits) check_not_capturing(*stream);

  // The caller may reuse a pageable source as soon as the call returns.
  std::shared_ptr<std::vector<char>> staged;
  if (!waits && !stream->capture && pageable(copy.from)) {
    const auto* source = static_cast<const char*>(to_pointer(copy.from.address));
    staged = std::make_shared<std::vector<char>>(source, source + copy.span(copy.from));
    copy.from.address = to_address(staged->data());
  }
  const auto run = [copy, staged](const Context& context) {
    copy.run(context);
    return true;
  };
  submit(*stream, {run, {{copy.to.address, copy.span(copy.to)}, {copy.from.address, copy.span(copy.from)}}});
  note_foreign_use(copy.to, *stream);
  note_foreign_use(copy.from, *stream);
  if (waits) synchronize(*stream->context, all_work(*stream), {stream.get()});
}

CUdeviceptr base_of(CUmemorytype type, const void* host, CUdeviceptr device) {
  require(type != CU_MEMORYTYPE_ARRAY, CUDA_ERROR_NOT_SUPPORTED);
  require(type == CU_MEMORYTYPE_HOST || type == CU_MEMORYTYPE_DEVICE || type == CU_MEMORYTYPE_UNIFIED);
  return type == CU_MEMORYTYPE_HOST ? to_address(host) : device;
}

template <typename Parameters>
Copy plane(const Parameters& p) {
  require(p.Height <= 1 || (p.WidthInBytes <= p.dstPitch && p.WidthInBytes <= p.srcPitch));
  return {
      {base_of(p.dstMemoryType, p.dstHost, p.dstDevice) + p.dstY * p.dstPitch + p.dstXInBytes, p.dstPitch},
      {base_of(p.srcMemoryType, p.srcHost, p.srcDevice) + p.srcY * p.srcPitch + p.srcXInBytes, p.srcPitch},
      p.WidthInBytes,
      p.Height};
}

template <typename Parameters>
Copy volume(const Parameters& p, Agent agent) {
  Copy copy = plane(p);
  copy.to.slice = p.dstPitch * p.dstHeight;
  copy.to.address += p.dstZ * copy.to.slice;
  copy.from.slice = p.srcPitch * p.srcHeight;
  copy.from.address += p.srcZ * copy.from.slice;
  copy.depth = p.Depth;
  copy.agent = agent;
  return copy;
}

// The synchronous forms are ordered with all work of both contexts.
void start_between(const Copy& copy, CUcontext to, CUcontext from, CUstream stream, Form form) {
  const std::array contexts{&live_context(to), &live_context(from)};
  if (form == Form::kAsync) return start(copy, stream, form);
  for (const Context* context : contexts) wait_for(all_work(*context));
  start(copy, stream, form);
  const Markers copied = all_work(*stream_of(stream));
  for (Context* context : contexts) append(context->barrier, copied);
}

}  // namespace

void api::copy(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
  start({{to}, {from}, bytes}, nullptr, Form::kSync);
}

void api::copy_async(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  start({{to}, {from}, bytes}, stream, Form::kAsync);
}

void api::copy_with_attributes(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUmemcpyAttributes* attributes,
                               CUstream stream) {
  required(attributes);
  copy_async(to, from, bytes, stream);
}

void api::copy_3d_with_attributes(CUDA_MEMCPY3D_BATCH_OP* operation, unsigned long long flags,
                                  CUstream stream) {
  require(flags == 0);
  const CUextent3D extent = required(operation).extent;
  const auto side = [&](const CUmemcpy3DOperand& operand) -> Side {
    require(operand.type == CU_MEMCPY_OPERAND_TYPE_POINTER, CUDA_ERROR_NOT_SUPPORTED);
    const auto& pointer = operand.op.ptr;
    const size_t pitch = pointer.rowLength != 0 ? pointer.rowLength : extent.width;
    return {pointer.ptr, pitch, pitch * (pointer.layerHeight != 0 ? pointer.layerHeight : extent.height)};
  };
  start({side(operation->dst), side(operation->src), extent.width, extent.height, extent.depth}, stream,
        Form::kAsync);
}

void api::copy_to_device(CUdeviceptr to, const void* from, size_t bytes) {
  copy(to, to_address(from), bytes);
}

void api::copy_to_device_async(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  copy_async(to, to_address(from), bytes, stream);
}

void api::copy_to_host(void* to, CUdeviceptr from, size_t bytes) { copy(to_address(to), from, bytes); }

void api::copy_to_host_async(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  copy_async(to_address(to), from, bytes, stream);
}

void api::copy_peer(CUdeviceptr to, CUcontext to_context, CUdeviceptr from, CUcontext from_context,
                    size_t bytes) {
  start_between({{to}, {from}, bytes, 1, 1, Agent::kPeerCopy}, to_context, from_context, nullptr,
                Form::kSync);
}

void api::copy_peer_async(CUdeviceptr to, CUcontext to_context, CUdeviceptr from, CUcontext from_context,
                          size_t bytes, CUstream stream) {
  start_between({{to}, {from}, bytes, 1, 1, Agent::kPeerCopy}, to_context, from_context, stream,
                Form::kAsync);
}

void api::copy_2d(const CUDA_MEMCPY2D* p) { start(plane(required(p)), nullptr, Form::kSync); }

void api::copy_2d_async(const CUDA_MEMCPY2D* p, CUstream stream) {
  start(plane(required(p)), stream, Form::kAsync);
}

void api::copy_3d(const CUDA_MEMCPY3D* p) { start(volume(required(p), Agent::kCopy), nullptr, Form::kSync); }

void api::copy_3d_async(const CUDA_MEMCPY3D* p, CUstream stream) {
  start(volume(required(p), Agent::kCopy), stream, Form::kAsync);
}

void api::copy_3d_peer(const CUDA_MEMCPY3D_PEER* p) {
  const Copy described = volume(required(p), Agent::kPeerCopy);
  start_between(described, p->dstContext, p->srcContext, nullptr, Form::kSync);
}

void api::copy_3d_peer_async(const CUDA_MEMCPY3D_PEER* p, CUstream stream) {
  const Copy described = volume(required(p), Agent::kPeerCopy);
  start_between(described, p->dstContext, p->srcContext, stream, Form::kAsync);
}

}  // namespace cudasim
