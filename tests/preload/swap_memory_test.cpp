// What leaves the card, what stays, and what has to be copied.
#include <cstring>
#include <random>

#include "tests/preload/support/swap_test.h"

namespace hbmshim::test {
namespace {

class SwapMemory : public Swap {
 protected:
  static constexpr size_t kPage = 2 * kMiB;

  // Returns what was copied.
  static uint64_t swap_out() {
    const uint64_t before = swap_of(getpid()).totals.copied_out;
    succeed(hbmshim_swap_out());
    return swap_of(getpid()).totals.copied_out - before;
  }
  static testing::AssertionResult has_left() {
    if (cudasim_live().handles == 0 && cudasim_process_bytes(0) <= kContext + kKeptBySwap + kPage)
      return testing::AssertionSuccess();
    return testing::AssertionFailure() << cudasim_process_bytes(0) / kMiB << " MiB are still on the card";
  }
};

TEST_F(SwapMemory, EveryRouteLeavesAndComesBack) {
  start({"HBMSHIM_SPILL=64M"});
  CUstream stream = new_stream();
  std::vector<std::pair<CUdeviceptr, size_t>> blocks = {{allocate(1000), 1000},
                                                        {allocate(9 * kMiB), 9 * kMiB}};
  MUST(cuMemAllocAsync(&blocks.emplace_back(0, 5 * kMiB).first, 5 * kMiB, stream));
  const GrowableBuffer buffer = new_growable(64 * kMiB, 7 * kMiB);
  blocks.emplace_back(at(buffer.data()), 7 * kMiB);
  blocks.emplace_back(OwnMapping(6 * kMiB).address, 6 * kMiB);
  MUST(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED));
  blocks.emplace_back(allocate(8 * kMiB), 8 * kMiB);
  CUgraph graph = nullptr;
  MUST(cuStreamEndCapture(stream, &graph));

  for (uint32_t round = 0; round < 3; ++round) {
    for (size_t i = 0; i < blocks.size(); ++i) stamp(blocks[i].first, blocks[i].second, 100 * round + i);
    swap_out();
    EXPECT_TRUE(has_left());
    EXPECT_GE(stats_of().swapped_bytes, 35 * kMiB);
    for (size_t i = 0; i < blocks.size(); ++i)
      EXPECT_TRUE(has_stamp(blocks[i].first, blocks[i].second, 100 * round + i)) << i;
    EXPECT_EQ(stats_of().swapped_bytes, 0U);
  }
}

TEST_F(SwapMemory, PendingWorkEndsFirst) {
  start();
  const CUdeviceptr block = allocate(kPage);
  MUST(Kernels().fill(block, kPage / 4, 7, new_stream()));
  swap_out();
  EXPECT_EQ(read_word(block + kPage - 4), 7U);
}

TEST_F(SwapMemory, OnlyChangedPagesAreCopiedAgain) {
  start({"HBMSHIM_SWAP=128M"});
  const CUdeviceptr block = allocate(16 * kPage);
  stamp(block, 12 * kPage, 1);
  EXPECT_EQ(swap_out(), 12 * kPage) << "the other four are zero";
  EXPECT_TRUE(has_stamp(block, 12 * kPage, 1));
  EXPECT_EQ(swap_out(), 0U);

  std::mt19937 random(1);
  for (int i = 0; i < 6; ++i) {
    const CUdeviceptr word = block + random() % (16 * kPage / 4) * 4;
    const uint32_t flipped = read_word(word) ^ 1U << random() % 32;
    write_word(word, flipped);
    EXPECT_EQ(swap_out(), kPage) << "one bit";
    EXPECT_EQ(read_word(word), flipped);
  }
  // Of one pair, which NH multiplies; of two pairs; and of two threads of the kernel.
  for (const size_t apart : {4, 8, 16, 4096}) {
    const CUdeviceptr first = block + 64 * kKiB;
    write_word(first, 11);
    write_word(first + apart, 22);
    swap_out();
    write_word(first, 22);
    write_word(first + apart, 11);
    EXPECT_EQ(swap_out(), kPage) << "exchanged words";
    EXPECT_EQ(read_word(first), 22U);
  }
}

TEST_F(SwapMemory, PagesThatChangePlacesOrAreAlikeAreCopiedOnce) {
  start({"HBMSHIM_SWAP=128M"});
  const CUdeviceptr block = allocate(4 * kPage);
  for (const uint32_t page : {0, 1, 2, 3}) write_word(block + page * kPage, 1 + page / 2);
  EXPECT_EQ(swap_out(), 2 * kPage);
  for (const uint32_t page : {0, 1, 2, 3}) write_word(block + page * kPage, 2 - page / 2);
  EXPECT_EQ(swap_out(), 0U);
  for (const uint32_t page : {0, 1, 2, 3}) EXPECT_EQ(read_word(block + page * kPage), 2 - page / 2);
}

TEST_F(SwapMemory, WithoutTheSettingNoCopyIsKeptOrLocked) {
  start();
  const CUdeviceptr block = allocate(40 * kPage);
  stamp(block, 40 * kPage, 1);
  for (int round = 0; round < 2; ++round) {
    EXPECT_EQ(swap_out(), 40 * kPage);
    EXPECT_TRUE(has_stamp(block, 40 * kPage, 1));
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
  }
  EXPECT_EQ(cudasim_calls("cuMemHostRegister"), 1U) << "the ring";
}

TEST_F(SwapMemory, AKeptCopyComesBackWithoutTheRing) {
  start({"HBMSHIM_SWAP=128M"});
  const CUdeviceptr block = allocate(40 * kPage);
  stamp(block, 40 * kPage, 1);
  swap_out();
  ASSERT_TRUE(eventually([] { return cudasim_calls("cuMemHostRegister") == 3; }));
  cudasim_reset();
  EXPECT_TRUE(has_stamp(block, 40 * kPage, 1));
  EXPECT_EQ(cudasim_calls("cuEventSynchronize"), 0U);
  stamp(block, 40 * kPage, 2);
  EXPECT_EQ(swap_out(), 40 * kPage);
  EXPECT_TRUE(has_stamp(block, 40 * kPage, 2));
}

TEST_F(SwapMemory, WithoutItsKernelEverythingIsCopied) {
  start({"HBMSHIM_SWAP=128M"});
  cudasim_fail_from("cuLinkComplete", 1, CUDA_ERROR_UNKNOWN);
  const CUdeviceptr block = allocate(4 * kPage);
  stamp(block, 2 * kPage, 1);
  for (int round = 0; round < 2; ++round) {
    EXPECT_EQ(swap_out(), 4 * kPage);
    EXPECT_TRUE(has_stamp(block, 2 * kPage, 1));
  }
  EXPECT_EQ(logged("swap copies unchanged pages too"), 1U);
}

TEST_F(SwapMemory, AFullCardOrLimitIsLeftAndRegained) {
  start({"HBMSHIM_LIMIT=160M"});
  const std::vector<CUdeviceptr> blocks = allocate_all(kPage);
  for (const CUdeviceptr block : blocks) stamp(block, kPage, block >> 20);
  for (int round = 0; round < 2; ++round) {
    swap_out();
    EXPECT_TRUE(has_left());
    for (const CUdeviceptr block : blocks) ASSERT_TRUE(has_stamp(block, kPage, block >> 20));
  }
  EXPECT_LE(cudasim_card_peak(0), 160 * kMiB);
}

TEST_F(SwapMemory, WhatIsExportedStays) {
  start();
  const CUdeviceptr shared = allocate(kPage);
  stamp(shared, kPage, 1);
  Puppet importer;
  importer.run("start");
  const uint64_t imported = importer.run("open", export_block(shared));
  const OwnMapping own(2 * kPage);
  int descriptor = -1;
  MUST(cuMemExportToShareableHandle(&descriptor, own.handle, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0));
  allocate(20 * kPage);

  swap_out();
  EXPECT_TRUE(cudasim_is_vmm(shared) && cudasim_is_vmm(own.address));
  EXPECT_EQ(swap_of(getpid()).holding.pinned, stats_of().chunk_bytes + own.bytes);
  EXPECT_GE(stats_of().swapped_bytes, 19 * kPage);
  importer.run("stamp", {imported, kPage, 2});
  EXPECT_TRUE(has_stamp(shared, kPage, 2));
}

TEST_F(SwapMemory, FreesAndQueriesDoNotBringItBack) {
  start({"CUDASIM_DEVICES=16G", "HBMSHIM_FREE=ordered"});
  const CUdeviceptr kept = allocate(kPage);
  const CUdeviceptr freed = allocate(40 * kPage);
  CUstream stream = new_stream();
  CUdeviceptr ordered = 0;
  MUST(cuMemAllocAsync(&ordered, kPage, stream));
  GrowableBuffer buffer = new_growable(64 * kMiB, 32 * kMiB);
  const OwnMapping own(kPage);
  stamp(kept, kPage, 1);
  const size_t free = reported_free();
  swap_out();

  EXPECT_NEAR(reported_free(), free, kKeptBySwap + 32 * kMiB) << "its own room is not free";
  CUdeviceptr base = 0;
  EXPECT_CU(cuMemGetAddressRange(&base, nullptr, kept + 5));
  EXPECT_CU(cuMemFree(freed));
  EXPECT_CU(cuMemFreeAsync(ordered, stream));
  buffer = {};
  own.end();
  EXPECT_CU(cuCtxSynchronize());
  EXPECT_TRUE(has_left());
  EXPECT_TRUE(has_stamp(kept, kPage, 1));
}

TEST_F(SwapMemory, AnAllocationBringsItBack) {
  start();
  allocate(kPage);
  swap_out();
  allocate(20 * kPage);
  EXPECT_EQ(stats_of().swapped_bytes, 0U);
}

TEST_F(SwapMemory, OwnHandlesBehaveAsBeforeAfterASwap) {
  start();
  const OwnMapping own(2 * kPage);
  stamp(own.address, own.bytes, 1);
  // A second mapping that may only be read, a handle that is not mapped, and one that is only mapped.
  CUdeviceptr second = 0;
  const CUmemAccessDesc read_only{kFirstDevice, CU_MEM_ACCESS_FLAGS_PROT_READ};
  MUST(cuMemAddressReserve(&second, own.bytes, 0, 0, 0));
  MUST(cuMemMap(second, own.bytes, 0, own.handle, 0));
  MUST(cuMemSetAccess(second, own.bytes, &read_only, 1));
  const OwnMapping unmapped(kPage);
  stamp(unmapped.address, kPage, 2);
  MUST(cuMemUnmap(unmapped.address, kPage));
  const OwnMapping released(kPage);
  stamp(released.address, kPage, 3);
  MUST(cuMemRelease(released.handle));

  const auto after_swap = [&] {
    swap_out();
    EXPECT_TRUE(has_left());
  };
  after_swap();
  unsigned long long flags = 0;
  EXPECT_CU(cuMemGetAccess(&flags, &read_only.location, second));
  EXPECT_EQ(flags, CU_MEM_ACCESS_FLAGS_PROT_READ);
  EXPECT_TRUE(has_stamp(second, own.bytes, 1));
  stamp(own.address, own.bytes, 4);
  EXPECT_TRUE(has_stamp(second, own.bytes, 4));

  after_swap();
  MUST(cuMemMap(unmapped.address, kPage, 0, unmapped.handle, 0));
  MUST(cuMemSetAccess(unmapped.address, kPage, &OwnMapping::kAccess, 1));
  EXPECT_TRUE(has_stamp(unmapped.address, kPage, 2));

  after_swap();
  EXPECT_CU_EQ(cuMemRelease(released.handle), CUDA_ERROR_INVALID_VALUE);
  CUmemGenericAllocationHandle retained = 0;
  MUST(cuMemRetainAllocationHandle(&retained, reinterpret_cast<void*>(released.address + 8)));
  EXPECT_EQ(retained, released.handle);
  CUmemAllocationProp properties{};
  MUST(cuMemGetAllocationPropertiesFromHandle(&properties, retained));
  EXPECT_EQ(properties.requestedHandleTypes, kShareable.requestedHandleTypes);
  EXPECT_TRUE(has_stamp(released.address, kPage, 3));

  after_swap();
  EXPECT_CU_EQ(cuMemUnmap(own.address, kPage), CUDA_ERROR_INVALID_VALUE) << "half of a mapping";
  int descriptor = -1;
  CUmemGenericAllocationHandle imported = 0;
  MUST(cuMemExportToShareableHandle(&descriptor, own.handle, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0));
  MUST(cuMemImportFromShareableHandle(&imported, reinterpret_cast<void*>(intptr_t{descriptor}),
                                      CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR));
  close(descriptor);
  MUST(cuMemUnmap(second, own.bytes));
  MUST(cuMemMap(second, own.bytes, 0, imported, 0));
  MUST(cuMemSetAccess(second, own.bytes, &read_only, 1));
  EXPECT_TRUE(has_stamp(second, own.bytes, 4));

  MUST(cuMemUnmap(second, own.bytes));
  MUST(cuMemRelease(imported));
  for (const OwnMapping* each : {&own, &unmapped, &released}) each->end();
  EXPECT_EQ(cudasim_live().handles, 0U);
}

TEST_F(SwapMemory, WhatOutlivesItsContextComesBackForTheNext) {
  start({"HBMSHIM_SWAP=128M"});
  const OwnMapping own(2 * kPage);
  stamp(own.address, own.bytes, 1);
  allocate(kPage);
  for (int round = 0; round < 2; ++round) {
    swap_out();
    MUST(cuDevicePrimaryCtxReset(0));
    EXPECT_EQ(cudasim_live().handles, 0U);
    use_device(0);
    EXPECT_TRUE(has_stamp(own.address, own.bytes, 1));
  }
}

TEST_F(SwapMemory, AllCardsAreLeft) {
  start({"CUDASIM_DEVICES=512M,512M"});
  const CUdeviceptr first = allocate(4 * kPage);
  stamp(first, 4 * kPage, 1);
  use_device(1);
  const CUdeviceptr second = allocate(4 * kPage);
  stamp(second, 4 * kPage, 2);
  succeed(hbmshim_swap_out());
  EXPECT_EQ(cudasim_live().handles, 0U);
  EXPECT_TRUE(has_stamp(second, 4 * kPage, 2));
  use_device(0);
  EXPECT_TRUE(has_stamp(first, 4 * kPage, 1));
}

TEST_F(SwapMemory, NothingMovesDuringACaptureOrWhenThatIsOff) {
  start();
  allocate(kPage);
  CUstream stream = new_stream();
  MUST(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  EXPECT_EQ(hbmshim_swap_out(), HBMSHIM_ERROR_CANNOT_MOVE);
  EXPECT_EQ(logged("has a stream capture open"), 1U);
  CUgraph graph = nullptr;
  EXPECT_CU(cuStreamEndCapture(stream, &graph));

  Job fixed({"HBMSHIM_MOVE=0"}, 8 * kPage);
  EXPECT_TRUE(mentions(refusal({"suspend", "--pid", fixed.id()}), "HBMSHIM_MOVE is 0"));
  EXPECT_TRUE(fixed.is_intact());
}

TEST_F(SwapMemory, ThreadsKeepTheirResults) {
  start({"HBMSHIM_SWAP=128M"});
  std::atomic<bool> ends = false;
  std::vector<std::future<void>> threads;
  for (const bool is_own : {false, true, false}) {
    threads.push_back(on_thread([&, is_own] {
      for (uint32_t seed = 0; !ends; ++seed) {
        const auto own = is_own ? std::optional<OwnMapping>(2 * kPage) : std::nullopt;
        const CUdeviceptr block = own ? own->address : allocate(2 * kPage);
        stamp(block, 2 * kPage, seed);
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
        EXPECT_TRUE(has_stamp(block, 2 * kPage, seed));
        own ? own->end() : MUST(cuMemFree(block));
      }
    }));
  }
  for (int round = 0; round < 30; ++round) {
    std::this_thread::sleep_for(std::chrono::milliseconds(round % 5));
    EXPECT_EQ(hbmshim_swap_out(), HBMSHIM_SUCCESS);
  }
  ends = true;
  for (auto& thread : threads) thread.get();
}

}  // namespace
}  // namespace hbmshim::test
