// The little of the driver that the workloads need. They use no runtime, since each peer brings its own.
#pragma once

#include "support/real_symbol.h"

namespace peers {

// The runtimes use the same context. It is never released.
inline void enter_primary_context() {
  CUcontext context = nullptr;
  CHECK(cuInit(0));
  CHECK(cuDevicePrimaryCtxRetain(&context, 0));
  CHECK(cuCtxSetCurrent(context));
}

// By the driver's own count: the shim's counts an idle pool as free.
inline std::size_t used_bytes() {
  static auto* const get_info =
      support::real_symbol<decltype(cuMemGetInfo_v2)>("libcuda.so.1", "cuMemGetInfo_v2");
  std::size_t free = 0;
  std::size_t total = 0;
  CHECK(get_info(&free, &total));
  return total - free;
}

// Must outlive a peer that has seen it.
class Stream {
 public:
  Stream() { CHECK(cuStreamCreate(&handle_, CU_STREAM_NON_BLOCKING)); }
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream() { cuStreamDestroy(handle_); }

  operator CUstream() const { return handle_; }

 private:
  CUstream handle_ = nullptr;
};

// Writes the first word of a block.
class Kernel {
 public:
  Kernel() {
    CHECK(cuModuleLoadData(&module_, kPtx));
    CHECK(cuModuleGetFunction(&function_, module_, "touch"));
  }
  Kernel(const Kernel&) = delete;
  Kernel& operator=(const Kernel&) = delete;
  ~Kernel() { cuModuleUnload(module_); }

  void launch(void* block, CUstream stream) const {
    void* parameters[] = {&block};
    CHECK(cuLaunchKernel(function_, 1, 1, 1, 1, 1, 1, 0, stream, parameters, nullptr));
  }

 private:
  static constexpr const char* kPtx = R"(
.version 7.0
.target sm_75
.address_size 64

.visible .entry touch(.param .u64 block) {
  .reg .b64 %at;
  ld.param.u64 %at, [block];
  st.global.u32 [%at], 1;
  ret;
}
)";

  CUmodule module_ = nullptr;
  CUfunction function_ = nullptr;
};

}  // namespace peers
