// The other end of IPC: a second copy of the running program, which makes driver calls on request.
#pragma once

#include <cuda.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "tests/support/child_process.h"

namespace hbmshim::test {

uint64_t checksum(std::span<const uint8_t> bytes);

// Each call returns once the partner's GPU work is done. One that gets no answer gives CUDA_ERROR_TIMEOUT.
class Partner {
 public:
  // A program that uses this class must call serve() when this is its argument.
  static constexpr std::string_view kArgument = "--partner";
  static int serve();

  struct Reply {
    CUresult result = CUDA_ERROR_TIMEOUT;
    CUdeviceptr address = 0;
    uint64_t checksum = 0;
    CUipcMemHandle handle{};
  };

  // `changes` are to its environment.
  explicit Partner(const std::vector<std::string>& changes = {});
  ~Partner() { finish(); }
  Partner(const Partner&) = delete;
  Partner& operator=(const Partner&) = delete;

  // Allocates a block and exports it.
  Reply offer(size_t bytes) { return call({Operation::kOffer, 0, 0, bytes}); }
  Reply open(const CUipcMemHandle& handle) { return call({Operation::kOpen, 0, 0, 0, handle}); }
  Reply read(CUdeviceptr from, size_t bytes) { return call({Operation::kRead, 0, from, bytes}); }
  CUresult fill(CUdeviceptr to, size_t bytes, uint8_t value) {
    return call({Operation::kFill, value, to, bytes}).result;
  }
  CUresult close(CUdeviceptr address) { return call({Operation::kClose, 0, address}).result; }
  CUresult free(CUdeviceptr address) { return call({Operation::kFree, 0, address}).result; }

  // Lets the partner exit. True if it did so cleanly.
  bool finish();

 private:
  enum class Operation : uint32_t { kOffer, kOpen, kRead, kFill, kClose, kFree };
  struct Request {
    Operation operation = Operation::kOffer;
    uint32_t value = 0;
    CUdeviceptr address = 0;
    size_t bytes = 0;
    CUipcMemHandle handle{};
  };

  Reply call(const Request& request);
  static CUresult perform(const Request& request, Reply& reply);

  ChildProcess process_;
  // A late answer would be taken for that of the next request.
  bool lost_ = false;
};

}  // namespace hbmshim::test
