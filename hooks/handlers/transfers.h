// The handlers of copies and memsets. They pick a call's device addresses and its stream out of its
// arguments by type, so that one handler serves every form.
#pragma once

#include <array>
#include <vector>

#include "hooks/handlers/pool.h"

namespace hbmshim::hooks::handlers {

class Operands {
 public:
  explicit Operands(auto... args) { (note(args), ...); }

  std::span<const CUdeviceptr> addresses() const { return {addresses_.data(), count_}; }
  CUstream stream() const { return stream_; }
  size_t last_size() const { return last_size_; }
  bool names_a_stream() const { return names_a_stream_; }

 private:
  static_assert(!std::is_same_v<CUdeviceptr, size_t>);

  template <typename Argument>
  void note(Argument argument) {
    if constexpr (std::is_same_v<Argument, CUdeviceptr>) {
      addresses_[count_++] = argument;
    } else if constexpr (std::is_same_v<Argument, size_t>) {
      last_size_ = argument;
    } else if constexpr (std::is_same_v<Argument, CUstream>) {
      stream_ = argument;
      names_a_stream_ = true;
    } else if constexpr (requires { argument->srcDevice; }) {
      if (argument == nullptr) return;
      if (is_address(argument->dstMemoryType)) note(argument->dstDevice);
      if (is_address(argument->srcMemoryType)) note(argument->srcDevice);
    }
  }

  static bool is_address(CUmemorytype type) {
    return type == CU_MEMORYTYPE_DEVICE || type == CU_MEMORYTYPE_UNIFIED;
  }

  std::array<CUdeviceptr, 2> addresses_{};
  size_t count_ = 0;
  size_t last_size_ = 0;
  CUstream stream_ = nullptr;
  bool names_a_stream_ = false;
};

CUresult transfer(api::Transfer::Form form, Runtime& runtime, const auto& real, auto... args) {
  const auto call = [&] { return retry(runtime, real, args...); };
  if (!runtime.may_have_several_contexts() && !runtime.may_have_sync_memops()) return call();
  const Operands operands(args...);
  return api::transfer(runtime,
                       {form, operands.addresses(), real.resolve_stream(operands.stream()),
                        operands.last_size(), !operands.names_a_stream()},
                       call);
}

CUresult direct_transfer(Runtime& runtime, const auto& real, auto... args) {
  return transfer(api::Transfer::Form::kDirect, runtime, real, args...);
}

CUresult linear_copy(Runtime& runtime, const auto& real, auto... args) {
  return transfer(api::Transfer::Form::kLinear, runtime, real, args...);
}

CUresult peer_copy(Runtime& runtime, const auto& real, auto... args) {
  return transfer(api::Transfer::Form::kPeer, runtime, real, args...);
}

// Part of a batch that fails may have been done, so it is not tried again.
CUresult batch(const auto& list_addresses, Runtime& runtime, const auto& real, auto... args) {
  const auto call = [&] { return headroom_first(runtime, real, args...); };
  if (!runtime.may_have_several_contexts()) return call();
  const std::vector<CUdeviceptr> addresses = list_addresses();
  CUstream stream = std::get<sizeof...(args) - 1>(std::tuple(args...));
  return api::transfer(runtime, {.addresses = addresses, .stream = real.resolve_stream(stream)}, call);
}

CUresult batch_copy(Runtime& runtime, const auto& real, CUdeviceptr* to, CUdeviceptr* from, size_t* sizes,
                    size_t count, auto... rest) {
  const auto list_addresses = [&] {
    std::vector<CUdeviceptr> addresses;
    for (const CUdeviceptr* side : {to, from}) {
      if (side != nullptr) addresses.insert(addresses.end(), side, side + count);
    }
    return addresses;
  };
  return batch(list_addresses, runtime, real, to, from, sizes, count, rest...);
}

CUresult batch_copy_3d(Runtime& runtime, const auto& real, size_t count, CUDA_MEMCPY3D_BATCH_OP* copies,
                       auto... rest) {
  const auto list_addresses = [&] {
    std::vector<CUdeviceptr> addresses;
    for (size_t i = 0; copies != nullptr && i < count; ++i) {
      for (const CUmemcpy3DOperand& side : {copies[i].dst, copies[i].src}) {
        if (side.type == CU_MEMCPY_OPERAND_TYPE_POINTER) addresses.push_back(side.op.ptr.ptr);
      }
    }
    return addresses;
  };
  return batch(list_addresses, runtime, real, count, copies, rest...);
}

}  // namespace hbmshim::hooks::handlers
