// The handlers of copies and memsets. They pick a call's device addresses and its stream out of its
// arguments by type, so that one handler serves every form.
#pragma once

#include <array>
#include <vector>

#include "hooks/handlers/pool.h"
#include "shim/api/transfers.h"

namespace hbmshim::hooks::handlers {

inline CUDA_MEMCPY3D_PEER as_peer_copy(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
  return {.srcMemoryType = CU_MEMORYTYPE_DEVICE,
          .srcDevice = from,
          .dstMemoryType = CU_MEMORYTYPE_DEVICE,
          .dstDevice = to,
          .WidthInBytes = bytes,
          .Height = 1,
          .Depth = 1};
}

// For CUDA_MEMCPY2D and CUDA_MEMCPY3D.
CUDA_MEMCPY3D_PEER as_peer_copy(const auto& shape) {
  CUDA_MEMCPY3D_PEER copy = as_peer_copy(shape.dstDevice, shape.srcDevice, shape.WidthInBytes);
  std::tie(copy.srcXInBytes, copy.srcY, copy.srcPitch, copy.dstXInBytes, copy.dstY, copy.dstPitch,
           copy.Height) = std::tie(shape.srcXInBytes, shape.srcY, shape.srcPitch, shape.dstXInBytes,
                                   shape.dstY, shape.dstPitch, shape.Height);
  if constexpr (requires { shape.Depth; }) {
    std::tie(copy.srcZ, copy.srcHeight, copy.dstZ, copy.dstHeight, copy.Depth) =
        std::tie(shape.srcZ, shape.srcHeight, shape.dstZ, shape.dstHeight, shape.Depth);
  } else {
    copy.srcHeight = shape.srcY + shape.Height;
    copy.dstHeight = shape.dstY + shape.Height;
  }
  return copy;
}

// Between pointers an element is a byte, and a length of 0 means that the rows or layers are packed.
inline CUDA_MEMCPY3D_PEER as_peer_copy(const CUDA_MEMCPY3D_BATCH_OP& operation) {
  const auto& to = operation.dst.op.ptr;
  const auto& from = operation.src.op.ptr;
  CUDA_MEMCPY3D_PEER copy = as_peer_copy(to.ptr, from.ptr, operation.extent.width);
  if (operation.dst.type != CU_MEMCPY_OPERAND_TYPE_POINTER) copy.dstMemoryType = CU_MEMORYTYPE_ARRAY;
  if (operation.src.type != CU_MEMCPY_OPERAND_TYPE_POINTER) copy.srcMemoryType = CU_MEMORYTYPE_ARRAY;
  copy.Height = operation.extent.height;
  copy.Depth = operation.extent.depth;
  copy.dstPitch = to.rowLength != 0 ? to.rowLength : copy.WidthInBytes;
  copy.srcPitch = from.rowLength != 0 ? from.rowLength : copy.WidthInBytes;
  copy.dstHeight = to.layerHeight != 0 ? to.layerHeight : copy.Height;
  copy.srcHeight = from.layerHeight != 0 ? from.layerHeight : copy.Height;
  return copy;
}

class Operands {
 public:
  explicit Operands(auto... args) { (note(args), ...); }

  std::span<const CUdeviceptr> addresses() const { return {addresses_.data(), count_}; }
  bool has_array() const { return has_array_; }
  bool has_host_pointer() const { return has_host_pointer_; }

  // Only if there are two addresses.
  std::vector<CUDA_MEMCPY3D_PEER> describe(auto first, auto... /*rest*/) const {
    if constexpr (requires { first->srcDevice; }) return {as_peer_copy(*first)};
    return {as_peer_copy(addresses_[0], addresses_[1], last_size_)};
  }

 private:
  static_assert(!std::is_same_v<CUdeviceptr, size_t>);

  template <typename Argument>
  void note(Argument argument) {
    if constexpr (std::is_same_v<Argument, CUdeviceptr>) {
      addresses_[count_++] = argument;
    } else if constexpr (std::is_same_v<Argument, size_t>) {
      last_size_ = argument;
    } else if constexpr (std::is_same_v<Argument, CUarray>) {
      has_array_ = true;
    } else if constexpr (std::is_same_v<Argument, void*> || std::is_same_v<Argument, const void*>) {
      has_host_pointer_ = true;
    } else if constexpr (requires { argument->srcDevice; }) {
      if (argument == nullptr) return;
      note_side(argument->dstMemoryType, argument->dstDevice);
      note_side(argument->srcMemoryType, argument->srcDevice);
    }
  }

  void note_side(CUmemorytype type, CUdeviceptr address) {
    if (type == CU_MEMORYTYPE_DEVICE || type == CU_MEMORYTYPE_UNIFIED) note(address);
    has_array_ |= type == CU_MEMORYTYPE_ARRAY;
    has_host_pointer_ |= type == CU_MEMORYTYPE_HOST;
  }

  std::array<CUdeviceptr, 2> addresses_{};
  size_t count_ = 0;
  size_t last_size_ = 0;
  bool has_array_ = false;
  bool has_host_pointer_ = false;
};

template <typename Argument>
Argument on_stream(CUstream stream, Argument argument) {
  if constexpr (std::is_same_v<Argument, CUstream>) return stream;
  return argument;
}

// A form is blocking unless its last argument is a stream.
CUresult transfer(api::Transfer transfer, Runtime& runtime, const auto& real, auto... args) {
  const auto last = std::get<sizeof...(args) - 1>(std::tuple(args...));
  transfer.blocking = !std::is_same_v<decltype(last), const CUstream>;
  transfer.stream = real.resolve_stream(nullptr);
  if constexpr (std::is_same_v<decltype(last), const CUstream>) transfer.stream = real.resolve_stream(last);
  return api::transfer(runtime, transfer);
}

CUresult single_transfer(bool is_peer_form, const auto& call_on, Runtime& runtime, const auto& real,
                         auto... args) {
  if (!runtime.may_have_several_contexts() && !runtime.may_have_sync_memops())
    return retry(runtime, real, args...);
  const Operands operands(args...);
  return transfer({.addresses = operands.addresses(),
                   .is_peer_form = is_peer_form,
                   .has_array = operands.has_array(),
                   .has_host_pointer = operands.has_host_pointer(),
                   .call_on = call_on,
                   .describe = [&] { return operands.describe(args...); }},
                  runtime, real, args...);
}

CUresult direct_transfer(Runtime& runtime, const auto& real, auto... args) {
  const auto call_on = [&](CUstream stream) { return retry(runtime, real, on_stream(stream, args)...); };
  return single_transfer(false, call_on, runtime, real, args...);
}

// `kAsyncForm` takes the same arguments, and a stream.
template <const auto& kAsyncForm>
CUresult blocking_transfer(Runtime& runtime, const auto& real, auto... args) {
  const auto call_on = [&](CUstream stream) {
    return stream == real.resolve_stream(nullptr) ? retry(runtime, real, args...)
                                                  : retry(runtime, kAsyncForm, args..., stream);
  };
  return single_transfer(false, call_on, runtime, real, args...);
}

CUresult peer_copy(Runtime& runtime, const auto& real, auto... args) {
  const auto call_on = [&](CUstream /*stream*/) { return retry(runtime, real, args...); };
  return single_transfer(true, call_on, runtime, real, args...);
}

// `copy_at(index)` describes one copy. Part of a batch that fails may have been done, so it is not tried
// again.
CUresult batch(size_t count, const auto& copy_at, Runtime& runtime, const auto& real, auto... args) {
  const auto call_on = [&](CUstream stream) {
    return headroom_first(runtime, real, on_stream(stream, args)...);
  };
  if (!runtime.may_have_several_contexts()) return headroom_first(runtime, real, args...);
  std::vector<CUDA_MEMCPY3D_PEER> copies;
  std::vector<CUdeviceptr> addresses;
  for (size_t index = 0; index < count; ++index) {
    const CUDA_MEMCPY3D_PEER& copy = copies.emplace_back(copy_at(index));
    if (copy.dstMemoryType == CU_MEMORYTYPE_DEVICE) addresses.push_back(copy.dstDevice);
    if (copy.srcMemoryType == CU_MEMORYTYPE_DEVICE) addresses.push_back(copy.srcDevice);
  }
  return transfer({.addresses = addresses,
                   .has_array = addresses.size() < 2 * count,
                   .call_on = call_on,
                   .describe = [&] { return copies; }},
                  runtime, real, args...);
}

CUresult batch_copy(Runtime& runtime, const auto& real, CUdeviceptr* to, CUdeviceptr* from, size_t* sizes,
                    size_t count, auto... rest) {
  const auto copy_at = [&](size_t index) { return as_peer_copy(to[index], from[index], sizes[index]); };
  const bool is_valid = to != nullptr && from != nullptr && sizes != nullptr;
  return batch(is_valid ? count : 0, copy_at, runtime, real, to, from, sizes, count, rest...);
}

CUresult batch_copy_3d(Runtime& runtime, const auto& real, size_t count, CUDA_MEMCPY3D_BATCH_OP* copies,
                       auto... rest) {
  const auto copy_at = [&](size_t index) { return as_peer_copy(copies[index]); };
  return batch(copies != nullptr ? count : 0, copy_at, runtime, real, count, copies, rest...);
}

CUresult copy_3d_with_attributes(Runtime& runtime, const auto& real, CUDA_MEMCPY3D_BATCH_OP* copy,
                                 auto... rest) {
  const auto copy_at = [&](size_t /*index*/) { return as_peer_copy(*copy); };
  return batch(copy != nullptr ? 1 : 0, copy_at, runtime, real, copy, rest...);
}

}  // namespace hbmshim::hooks::handlers
