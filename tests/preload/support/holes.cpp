#include "tests/preload/support/holes.h"

#include <algorithm>

namespace hbmshim::test {
namespace {

uint32_t seed_of_block(CUdeviceptr block) { return static_cast<uint32_t>(block / kMiB); }

}  // namespace

void leave_free(size_t bytes) {
  CUdeviceptr ballast = 0;
  const auto take = reinterpret_cast<decltype(&cuMemAlloc)>(driver_symbol("cuMemAlloc_v2"));
  MUST(take(&ballast, driver_free() - bytes));
}

CUcontext Holes::begin(Bound bound, const Settings& settings, size_t room) {
  bound_ = bound;
  room_ = room;
  set(bound == Bound::kCard
          ? Settings{"CUDASIM_DEVICES=32G,32G", "HBMSHIM_LIMIT", "HBMSHIM_GROUP"}
          : Settings{"CUDASIM_DEVICES=256G,256G", "HBMSHIM_LIMIT=" + std::to_string(limit())});
  set({"HBMSHIM_LOG=info"});
  return start(settings);
}

void Holes::fill() {
  first_ = allocate(kPage);
  if (stats_of().chunk_bytes != kChunk) throw std::runtime_error("the chunks are not of the expected size");
  if (bound_ == Bound::kCard) leave_free(room_ - kChunk);
  blocks_ = {first_};
  // What is left beyond the last chunk comes from the driver, and stays taken.
  for (CUdeviceptr block = 0; cuMemAlloc(&block, kPage) == CUDA_SUCCESS;) {
    if (cudasim_is_on_host(block) != 0) {
      MUST(cuMemFree(block));
      break;
    }
    if (in_pool(block)) blocks_.push_back(block);
  }
  for (const CUdeviceptr block : blocks_) stamp(block, kPage, seed_of_block(block));
}

void Holes::keep(Pages pages, size_t first, size_t end) {
  for (const CUdeviceptr block : std::vector(blocks_)) {
    const size_t chunk = chunk_of(block);
    if (first <= chunk && chunk < end && !pages[(block - page(chunk)) / kPage]) free_block(block);
  }
}

void Holes::fragment() {
  fill();
  keep(kTwoRuns);
}

void Holes::free_block(CUdeviceptr block) {
  MUST(cuMemFree(block));
  std::erase(blocks_, block);
}

CUdeviceptr Holes::page(size_t chunk, size_t index) const { return first_ + chunk * kChunk + index * kPage; }

testing::AssertionResult Holes::are_intact() const {
  for (const CUdeviceptr block : blocks_) {
    const char* flaw = !in_pool(block)                                  ? "is not mapped"
                       : cudasim_is_on_host(block) != 0                 ? "lies on the host"
                       : !has_stamp(block, kPage, seed_of_block(block)) ? "has lost its contents"
                                                                        : nullptr;
    if (flaw != nullptr)
      return testing::AssertionFailure() << "page " << (block - first_) / kPage << ' ' << flaw;
  }
  return testing::AssertionSuccess();
}

bool Holes::have_stamps() const {
  return std::ranges::all_of(blocks_,
                             [](CUdeviceptr block) { return has_stamp(block, kPage, seed_of_block(block)); });
}

std::vector<size_t> Holes::split_chunks() const {
  std::vector<size_t> chunks;
  for (const CUdeviceptr block : blocks_) {
    if (handle_bytes(block) < kChunk && std::ranges::count(chunks, chunk_of(block)) == 0)
      chunks.push_back(chunk_of(block));
  }
  return chunks;
}

size_t Holes::handle_bytes(CUdeviceptr address) {
  size_t bytes = 0;
  const auto ask =
      reinterpret_cast<decltype(&cuMemGetAddressRange)>(driver_symbol("cuMemGetAddressRange_v2"));
  MUST(ask(nullptr, &bytes, address));
  return bytes;
}

}  // namespace hbmshim::test
