// Memsets of one and two dimensions.
#include <limits>

#include "tests/sim/api.h"
#include "tests/sim/driver.h"

namespace cudasim {
namespace {

template <typename Element>
void set(CUdeviceptr to, size_t pitch, Element value, size_t width, size_t height, CUstream handle) {
  const auto stream = stream_of(handle);
  if (width == 0 || height == 0) return;
  require(width <= kDeviceAddressBytes && to % sizeof value == 0 && region_at(to) != nullptr);
  const size_t row = width * sizeof value;
  require(height == 1 ||
          (row <= pitch && pitch % sizeof value == 0 && height <= kDeviceAddressBytes / pitch));
  const size_t span = (height - 1) * pitch + row;
  MemoryView(*stream->context, Agent::kCopy).validate(to, span, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
  const uint32_t pattern = UINT32_MAX / std::numeric_limits<Element>::max() * value;
  const auto run = [=](const Context& context) {
    for (size_t y = 0; y < height; ++y) MemoryView(context, Agent::kCopy).fill(to + y * pitch, row, pattern);
    return true;
  };
  submit(*stream, {run, {{to, span}}});
}

// Without a stream, the host waits only if it can see the memory itself, or has asked for that.
template <typename Element>
void set(CUdeviceptr to, size_t pitch, Element value, size_t width, size_t height) {
  set(to, pitch, value, width, height, nullptr);
  const Region* region = region_at(to);
  if (!is_device_address(to) || (region != nullptr && region->sync_memops))
    wait_for(all_work(*stream_of(nullptr)));
}

}  // namespace

void api::set_8(CUdeviceptr to, uint8_t value, size_t count) { set(to, 0, value, count, 1); }

void api::set_8_async(CUdeviceptr to, uint8_t value, size_t count, CUstream stream) {
  set(to, 0, value, count, 1, stream);
}

void api::set_2d_8(CUdeviceptr to, size_t pitch, uint8_t value, size_t width, size_t height) {
  set(to, pitch, value, width, height);
}

void api::set_2d_8_async(CUdeviceptr to, size_t pitch, uint8_t value, size_t width, size_t height,
                         CUstream stream) {
  set(to, pitch, value, width, height, stream);
}

void api::set_16(CUdeviceptr to, uint16_t value, size_t count) { set(to, 0, value, count, 1); }

void api::set_16_async(CUdeviceptr to, uint16_t value, size_t count, CUstream stream) {
  set(to, 0, value, count, 1, stream);
}

void api::set_2d_16(CUdeviceptr to, size_t pitch, uint16_t value, size_t width, size_t height) {
  set(to, pitch, value, width, height);
}

void api::set_2d_16_async(CUdeviceptr to, size_t pitch, uint16_t value, size_t width, size_t height,
                          CUstream stream) {
  set(to, pitch, value, width, height, stream);
}

void api::set_32(CUdeviceptr to, uint32_t value, size_t count) { set(to, 0, value, count, 1); }

void api::set_32_async(CUdeviceptr to, uint32_t value, size_t count, CUstream stream) {
  set(to, 0, value, count, 1, stream);
}

void api::set_2d_32(CUdeviceptr to, size_t pitch, uint32_t value, size_t width, size_t height) {
  set(to, pitch, value, width, height);
}

void api::set_2d_32_async(CUdeviceptr to, size_t pitch, uint32_t value, size_t width, size_t height,
                          CUstream stream) {
  set(to, pitch, value, width, height, stream);
}

}  // namespace cudasim
