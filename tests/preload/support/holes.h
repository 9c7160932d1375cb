// The fixture of the tests of splitting: a pool that has taken all the room there is, and is full of holes.
#pragma once

#include <bitset>

#include "tests/preload/support/c_api.h"
#include "tests/preload/support/quota_test.h"

namespace hbmshim::test {

// What bounds the room: a card that is nearly full, or a group's limit on a card that is nearly empty.
enum class Bound : uint8_t { kCard, kGroup };

class Holes : public Quota {
 protected:
  static constexpr size_t kPage = 2 * kMiB;
  static constexpr size_t kChunk = 8 * kPage;
  static constexpr size_t kRoom = 16 * kChunk;
  // It fits in no hole, and takes the holes of seven chunks.
  static constexpr size_t kLarge = 4 * kChunk;

  // The pages of a chunk that stay. The first is the lowest bit.
  using Pages = std::bitset<kChunk / kPage>;
  static constexpr Pages kTwoRuns{0b0001'0011};

  // Chooses a card on which the chunks are of kChunk, and starts CUDA. Under a limit, that is `room` more
  // than a context. The caller makes whatever else takes memory before `fill`.
  CUcontext begin(Bound bound, const Settings& settings = {}, size_t room = kRoom);
  // Takes the room with stamped blocks of one page.
  void fill();
  // Frees the other pages of the chunks from `first` to before `end`.
  void keep(Pages pages, size_t first = 0, size_t end = SIZE_MAX);
  // fill, and keep(kTwoRuns).
  void fragment();
  void free_block(CUdeviceptr block);
  void free_all() { keep({}); }

  // The address of a page of the chunks that `fill` got.
  [[nodiscard]] CUdeviceptr page(size_t chunk, size_t index = 0) const;
  [[nodiscard]] const std::vector<CUdeviceptr>& blocks() const { return blocks_; }
  // Whether each block that is left has its stamp, and lies on the card.
  [[nodiscard]] testing::AssertionResult are_intact() const;
  // Only the first, by calls that wait for a move.
  [[nodiscard]] bool have_stamps() const;
  // The chunks whose blocks now lie in smaller handles.
  [[nodiscard]] std::vector<size_t> split_chunks() const;
  // The size of the handle behind the address, as the driver knows it.
  static size_t handle_bytes(CUdeviceptr address);

  [[nodiscard]] size_t limit() const { return kContext + room_; }

 private:
  [[nodiscard]] size_t chunk_of(CUdeviceptr block) const { return (block - first_) / kChunk; }

  Bound bound_ = Bound::kCard;
  size_t room_ = 0;
  CUdeviceptr first_ = 0;
  std::vector<CUdeviceptr> blocks_;
};

template <typename Case>
class HolesWith : public Holes, public testing::WithParamInterface<Case> {};

struct Bounded {
  const char* name;
  Bound bound;
};
inline constexpr Bounded kBounds[] = {{"Card", Bound::kCard}, {"Limit", Bound::kGroup}};

// Takes all but `bytes` of the current device behind the library's back.
void leave_free(size_t bytes);

}  // namespace hbmshim::test
