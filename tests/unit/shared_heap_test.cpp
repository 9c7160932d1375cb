// Thread caches must not show: each answer is the one that the heap alone would give.

#include "shim/heap/shared_heap.h"

#include <gtest/gtest.h>

#include <future>
#include <map>
#include <random>
#include <set>
#include <thread>

namespace hbmshim::heap {
namespace {

class SharedHeapTest : public testing::Test {
 protected:
  SharedHeapTest() {
    const std::lock_guard lock(heap_);
    for (Slot slot = 0; slot < 512; ++slot) heap_.while_locked().add_chunk(slot);
  }

  // Skips a number if thread_shard would otherwise give the new thread the caller's own cache.
  static auto elsewhere(const auto& work) {
    const std::size_t own = thread_shard();
    if (numbered_threads % kThreadShards == own) ++numbered_threads;
    return std::async(std::launch::async, work).get();
  }

  void free(std::uint64_t offset) { heap_.release(heap_.retire(offset).value()); }

  // Takes turns with other threads until thread caches are in use. 40 allocations.
  void crowd() {
    for (int turn = 0; turn < 20; ++turn) {
      elsewhere([&] { free(heap_.allocate(1, nullptr).value()); });
      free(heap_.allocate(512 * (2 + turn), nullptr).value());
    }
  }

  // A live block that this thread's cache served.
  std::uint64_t from_cache(std::uint64_t bytes, void* owner = nullptr) {
    crowd();
    const std::uint64_t offset = heap_.allocate(rounded_size(bytes), nullptr).value();
    free(offset);
    const std::uint64_t others = elsewhere([&] { return heap_.allocate(bytes, nullptr).value(); });
    EXPECT_NE(others, offset) << "the thread cache keeps it";
    elsewhere([&] { free(others); });
    EXPECT_EQ(heap_.allocate(bytes, owner), offset);
    return offset;
  }

  Usage usage() {
    const std::lock_guard lock(heap_);
    EXPECT_TRUE(heap_.while_locked().is_consistent());
    return heap_.while_locked().usage();
  }

  SharedHeap heap_{Geometry::for_card(4 * kGiB, Geometry::Cut::kFine)};
};

TEST_F(SharedHeapTest, OtherThreadsFindAndFreeACachedBlock) {
  char owner = 0;
  const std::uint64_t found = from_cache(3 * kMiB, &owner);
  const Block block = elsewhere([&] { return heap_.find(found + kMiB).value(); });
  EXPECT_EQ(block.bytes, 3 * kMiB);
  EXPECT_EQ(block.owner, &owner);
  EXPECT_FALSE(heap_.find(found + 3 * kMiB));

  const std::uint64_t freed = from_cache(70'000);
  elsewhere([&] { free(freed); });
  EXPECT_FALSE(heap_.retire(freed)) << "a double free";

  const Block retired = heap_.retire(from_cache(90'000)).value();
  elsewhere([&] { heap_.release(retired); });
  EXPECT_EQ(usage().live, 4 * kMiB);
}

TEST_F(SharedHeapTest, ABlockThatACacheKeepsIsNeitherLiveNorLost) {
  const std::uint64_t offset = from_cache(100 * kMiB);
  free(offset);
  EXPECT_FALSE(heap_.retire(offset));
  free(from_cache(200 * kMiB));
  EXPECT_FALSE(heap_.find(offset));
  const std::lock_guard lock(heap_);
  heap_.while_locked().trim();
  EXPECT_EQ(heap_.while_locked().usage().idle, kGiB);
}

TEST_F(SharedHeapTest, InACrowdABlockServesItsWholeClassAndIsThenCutToSize) {
  crowd();
  const std::uint64_t offset = heap_.allocate(66'000, nullptr).value();
  free(offset);
  for (const std::uint64_t bytes : {81'920, 70'000}) {
    ASSERT_EQ(heap_.allocate(bytes, nullptr), offset);
    if (bytes > 70'000) free(offset);
  }
  EXPECT_FALSE(heap_.find(offset + 70'000));
  EXPECT_EQ(usage().live, rounded_size(70'000));
  EXPECT_EQ(usage().scraps, kPage - rounded_size(70'000));
}

TEST_F(SharedHeapTest, AReleaseAfterTheOwnersEndChangesNothing) {
  char owner = 0;
  const Block retired = heap_.retire(from_cache(50'000, &owner)).value();
  {
    const std::lock_guard lock(heap_);
    heap_.while_locked().release_all_of(&owner);
  }
  const std::uint64_t successor = from_cache(50'000);
  heap_.release(retired);
  EXPECT_TRUE(heap_.find(successor));
}

TEST_F(SharedHeapTest, OneThreadGetsExactlyTheHeapsPlacementAndFigures) {
  Heap plain(Geometry::for_card(4 * kGiB, Geometry::Cut::kFine));
  for (Slot slot = 0; slot < 512; ++slot) plain.add_chunk(slot);
  std::mt19937 random(7);
  std::vector<std::uint64_t> live;
  for (int step = 0; step < 20'000; ++step) {
    if (live.size() < 20 && (live.empty() || random() % 2 == 0)) {
      const std::uint64_t bytes = random() % 4 == 0 ? 1 + random() % (20 * kMiB) : 6 * kMiB;
      live.push_back(plain.allocate(bytes, nullptr).value());
      ASSERT_EQ(heap_.allocate(bytes, nullptr), live.back()) << step;
    } else {
      if (random() % 8 == 0) std::swap(live[random() % live.size()], live.back());
      plain.release(plain.retire(live.back()).value());
      free(live.back());
      live.pop_back();
    }
  }
  const Usage shared = usage();
  EXPECT_EQ(shared.peak_live, plain.usage().peak_live);
  EXPECT_EQ(shared.allocations, plain.usage().allocations);
  EXPECT_GT(shared.last_id, shared.allocations) << "no thread cache was used";
}

TEST_F(SharedHeapTest, ThreadsNeverShareBytesOrIds) {
  constexpr unsigned kThreads = 40;  // more than there are thread caches
  constexpr unsigned kSteps = 1000;
  std::mutex mutex;
  std::map<std::uint64_t, std::uint64_t> live;
  std::set<std::uint64_t> ids;
  std::vector<Block> retired;
  const auto take = [&](std::uint64_t offset) {
    const std::lock_guard lock(mutex);
    return live.erase(offset) == 1;
  };
  const auto play = [&](unsigned seed) {
    std::mt19937 random(seed);
    for (unsigned step = 0; step < kSteps; ++step) {
      const std::uint64_t bytes = (std::uint64_t{512} << random() % 3 * 6) - random() % 100;
      std::uint64_t offset = heap_.allocate(bytes, nullptr).value();
      ASSERT_TRUE(random() % 8 != 0 || heap_.find(offset + bytes - 1).value().bytes == bytes);
      {
        const std::lock_guard lock(mutex);
        const auto above = live.lower_bound(offset);
        ASSERT_TRUE(above == live.end() || offset + bytes <= above->first);
        ASSERT_TRUE(above == live.begin() || std::prev(above)->first + std::prev(above)->second <= offset);
        live[offset] = bytes;
        if (random() % 8 == 0) offset = std::next(live.begin(), random() % live.size())->first;  // NOLINT
      }
      if (random() % 4 == 0) std::this_thread::yield();
      if (random() % 1000 == 0) usage();
      if (!take(offset)) continue;
      Block block = heap_.retire(offset).value();
      {
        const std::lock_guard lock(mutex);
        ASSERT_TRUE(ids.insert(block.id).second);
        if (random() % 8 == 0)
          retired.empty() ? retired.push_back(std::exchange(block, {})) : std::swap(block, retired[0]);
      }
      if (block.id != 0) heap_.release(block);
    }
  };
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (unsigned seed = 0; seed < kThreads; ++seed) threads.emplace_back(play, seed);
  threads.clear();

  std::uint64_t live_bytes = 0;
  for (const auto& [offset, bytes] : live) live_bytes += rounded_size(bytes);
  EXPECT_EQ(usage().live, live_bytes);
  EXPECT_EQ(usage().allocations, kThreads * kSteps);
  EXPECT_GT(usage().last_id, kThreads * kSteps) << "no thread cache was used";
}

}  // namespace
}  // namespace hbmshim::heap
