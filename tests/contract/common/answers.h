// Pointer attributes, read so that the width of what the driver stores shows too.
#pragma once

#include <cuda.h>

#include <cstdint>

namespace hbmshim::test {

// What a buffer holds before the call.
inline constexpr uint64_t kUntouched = UINT64_MAX;
inline constexpr int kLastAttribute = CU_POINTER_ATTRIBUTE_IS_HW_DECOMPRESS_CAPABLE;
// No driver ever hands it out.
inline constexpr CUdeviceptr kWildAddress = 4096;

// The value of an answer that is four bytes wide.
constexpr uint64_t narrow(int value) { return kUntouched << 32 | static_cast<uint32_t>(value); }

struct Answer {
  CUresult result = CUDA_SUCCESS;
  uint64_t value = kUntouched;
};

// cuPointerGetAttribute or cuPointerGetAttributes.
enum class Call { kSingle, kPlural };

inline Answer ask(int attribute, CUdeviceptr address, Call call = Call::kSingle) {
  uint64_t buffer[2] = {kUntouched, kUntouched};  // P2P_TOKENS takes both
  void* data = buffer;
  auto which = static_cast<CUpointer_attribute>(attribute);
  const CUresult result = call == Call::kSingle ? cuPointerGetAttribute(data, which, address)
                                                : cuPointerGetAttributes(1, &which, &data, address);
  return {result, buffer[0]};
}

}  // namespace hbmshim::test
