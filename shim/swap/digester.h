// Makes the digests of pages on one card.
#pragma once

#include <span>
#include <vector>

#include "shim/quota/device_quota.h"
#include "shim/swap/digest.h"
#include "shim/work/context.h"

namespace hbmshim::swap {

// For one thread at a time. Whatever fails, pages are only copied that need not have been.
class Digester {
 public:
  // The driver loads its compiler for this, so the Gate must be open: a held call may have the loader's lock.
  // A context of the device must be current.
  void compile();
  // Puts the kernel and its key on the card, unless they are there. `context` must be current and idle.
  bool load(const work::Context& context, quota::DeviceQuota& quota);
  // After load().
  CUresult digest(std::span<const CUdeviceptr> pages, std::span<Digest> digests) const;

 private:
  CUresult put_on_card();

  std::vector<char> image_;
  const work::Context* context_ = nullptr;
  // These three end with it.
  CUmodule module_ = nullptr;
  CUfunction kernel_ = nullptr;
  CUdeviceptr workspace_ = 0;
};

}  // namespace hbmshim::swap
