// The records of sub-allocators, tags 48 to 63. The rules of records.h hold here too.
//
// A cache takes segments from CUDA, which are allocations like any other, and cuts tensors out of them.
// Tensors are numbered from 1 in the order of their records, apart from allocations.
#pragma once

#include "tracer/format/records.h"

namespace hbmshim::trace {

// All allocations from this native stack, earlier ones too, are segments of a cache that reports its tensors.
struct Cache {
  static constexpr std::uint8_t kTag = 48;
  Id native = 0;  // 0 only says that PyTorch's cache is watched, and so hides nothing
  HBMSHIM_FIELDS(native)
};

enum class TensorKind : std::uint8_t {
  kOther,
  kWeights,
  kGradients,
  kOptimizerState,
  kActivations,
  kWorkspace,  // that PyTorch keeps for cuBLAS
  kBuckets,    // in which DistributedDataParallel reduces gradients, and may keep them
  kLoaded,     // by torch.load; an optimizer adopts such tensors as they are, which leaves no sign
};
inline constexpr std::size_t kTensorKindCount = 8;

struct Tensor {
  static constexpr std::uint8_t kTag = 49;
  Origin origin;
  std::int32_t device = 0;
  std::uint64_t bytes = 0;  // as the cache has rounded them
  TensorKind kind = TensorKind::kOther;
  HBMSHIM_FIELDS(origin, device, bytes, kind)
};

struct TensorFree {
  static constexpr std::uint8_t kTag = 50;
  std::uint64_t age = 0;  // how many tensors were recorded after this one
  HBMSHIM_FIELDS(age)
};

// A live tensor has turned out to be of another kind.
struct Relabel {
  static constexpr std::uint8_t kTag = 51;
  std::uint64_t age = 0;
  TensorKind kind = TensorKind::kOther;
  HBMSHIM_FIELDS(age, kind)
};

// A forward pass begins: the first, or one that follows a backward pass or an optimizer's step.
struct Step {
  static constexpr std::uint8_t kTag = 52;
  HBMSHIM_FIELDS()
};

// PyTorch has emptied its cache in vain, and raises OutOfMemoryError.
struct Raised {
  static constexpr std::uint8_t kTag = 53;
  Origin origin;
  std::int32_t device = 0;
  std::uint64_t requested = 0;
  bool for_activation = false;
  HBMSHIM_FIELDS(origin, device, requested, for_activation)
};

// The function around a NativeFrame, for a reader that lacks the module. It comes before the frame's first
// stack.
struct Symbol {
  static constexpr std::uint8_t kTag = 54;
  NativeFrame frame;
  std::string name;  // mangled
  HBMSHIM_FIELDS(frame, name)
};

}  // namespace hbmshim::trace
