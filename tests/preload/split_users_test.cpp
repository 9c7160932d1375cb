// A split and the other users of the memory: it waits for them, keeps their access, or leaves the memory
// alone.
#include <dlfcn.h>
#include <unistd.h>

#include <cstring>

#include "tests/preload/support/holes.h"

namespace hbmshim::test {
namespace {

// Makes a context current that may reach the owner's memory.
struct Submitter {
  const char* name;
  void (*enter)(CUcontext owner);
};

const Submitter kSubmitters[] = {
    {"TheOwner", [](CUcontext) {}},
    {"AContextThatNeverAllocated",
     [](CUcontext) {
       CUcontext other = nullptr;
       MUST(cuCtxCreate(&other, nullptr, 0, 0));
     }},
    {"APeer",
     [](CUcontext owner) {
       use_device(1);
       MUST(cuCtxEnablePeerAccess(owner, 0));
     }},
};

using WorkOf = HolesWith<Submitter>;

TEST_P(WorkOf, IsWaitedForAndReachesThePiecesAfterwards) {
  CUcontext owner = begin(Bound::kCard);
  GetParam().enter(owner);
  const Kernels kernels;
  CUstream stream = new_stream();
  const auto add_to_each_block = [&] {
    for (const CUdeviceptr block : blocks()) MUST(kernels.add(block + 4, block + 4, 1, 1, stream));
  };
  ASSERT_CU(cuCtxSetCurrent(owner));
  fragment();

  add_to_each_block();
  allocate(kLarge);
  add_to_each_block();
  ASSERT_CU(cuStreamSynchronize(stream));
  for (const CUdeviceptr block : blocks()) EXPECT_EQ(read_word(block + 4), 2U);
  EXPECT_TRUE(are_intact());
}

INSTANTIATE_TEST_SUITE_P(, WorkOf, testing::ValuesIn(kSubmitters), kByName);

TEST_F(Holes, APeerThatComesAfterASplitReachesThePieces) {
  CUcontext owner = begin(Bound::kCard);
  fragment();
  allocate(kLarge);
  use_device(1);
  ASSERT_CU(cuCtxEnablePeerAccess(owner, 0));
  const Kernels kernels;
  for (const CUdeviceptr block : blocks()) ASSERT_CU(kernels.fill(block + 4, 1, 1));
  EXPECT_CU(cuCtxSynchronize());
}

// The free has returned, but the work before it still writes the block.
TEST_F(Holes, WorkOnABlockThatWasFreedInStreamOrderIsWaitedFor) {
  begin(Bound::kCard, {"HBMSHIM_FREE=ordered"});
  CUstream stream = new_stream();
  fill();
  for (const CUdeviceptr block : blocks()) ASSERT_CU(cuMemsetD32Async(block + 4, 1, 1, stream));
  keep(kTwoRuns);
  allocate(kLarge);
  EXPECT_CU(cuStreamSynchronize(stream));
  EXPECT_TRUE(are_intact());
}

// It lies in handles of three sizes: the end of one chunk, a whole one, and the start of a third.
class ABlockInPieces : public Holes {
 protected:
  static constexpr size_t kPages = 2 + 8 + 3;

  CUdeviceptr make_block() {
    fill();
    for (size_t index = 0; index < kPages; ++index) free_block(page(0, 6 + index));
    const CUdeviceptr block = allocate(kPages * kPage);
    EXPECT_EQ(block, page(0, 6));
    stamp(block, kPages * kPage, 1);
    keep(0b1);
    MUST(cuMemFree(allocate(reported_free())));
    EXPECT_EQ(handle_bytes(block), 2 * kPage);
    EXPECT_EQ(handle_bytes(page(2)), 3 * kPage);
    return block;
  }
};

TEST_F(ABlockInPieces, IsStillOneBlockAndCanBeExportedAsADmaBuf) {
  begin(Bound::kCard);
  const CUdeviceptr block = make_block();
  CUdeviceptr base = 0;
  size_t bytes = 0;
  ASSERT_CU(cuMemGetAddressRange(&base, &bytes, page(2)));
  EXPECT_EQ(base, block);
  EXPECT_EQ(bytes, kPages * kPage);
  int descriptor = -1;
  ASSERT_CU(cuMemGetHandleForAddressRange(&descriptor, block, bytes, CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0));
  EXPECT_EQ(close(descriptor), 0);
}

TEST_F(ABlockInPieces, CanBeOpenedByAnotherProcess) {
  begin(Bound::kCard);
  Puppet importer;
  importer.run("start");
  const CUdeviceptr block = make_block();
  CUipcMemHandle handle{};
  ASSERT_CU(cuIpcGetMemHandle(&handle, block));
  Puppet::Numbers words(sizeof handle / sizeof(uint64_t));
  std::memcpy(words.data(), &handle, sizeof handle);
  const uint64_t import = importer.run("open", words);
  EXPECT_TRUE(importer.run("has_stamp", {import, kPages * kPage, 1}));
  importer.run("stamp", {import, kPages * kPage, 2});
  EXPECT_TRUE(has_stamp(block, kPages * kPage, 2));
  importer.run("close", {import});
  EXPECT_EQ(importer.run("mapped"), 0U);
  EXPECT_TRUE(are_intact());
}

struct Pinning {
  const char* name;
  void (*pin)(CUdeviceptr block);
};

const Pinning kPinnings[] = {
    {"Ipc",
     [](CUdeviceptr block) {
       CUipcMemHandle handle{};
       MUST(cuIpcGetMemHandle(&handle, block));
     }},
    {"DmaBuf",
     [](CUdeviceptr block) {
       int descriptor = -1;
       MUST(cuMemGetHandleForAddressRange(&descriptor, block, kMiB, CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0));
       close(descriptor);
     }},
    {"SyncMemops",
     [](CUdeviceptr block) {
       const unsigned on = 1;
       MUST(cuPointerSetAttribute(&on, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, block));
     }},
    {"PeerTokens",
     [](CUdeviceptr block) {
       CUDA_POINTER_ATTRIBUTE_P2P_TOKENS tokens{};
       MUST(cuPointerGetAttribute(&tokens, CU_POINTER_ATTRIBUTE_P2P_TOKENS, block));
     }},
};

using PinnedChunks = HolesWith<Pinning>;

TEST_P(PinnedChunks, AreLeftAloneUntilTheBlockIsFreed) {
  constexpr size_t kUnpinned = 4;
  begin(Bound::kCard);
  fragment();
  for (size_t chunk = kUnpinned; chunk < kRoom / kChunk; ++chunk) GetParam().pin(page(chunk, 4));

  EXPECT_CU_EQ(try_allocate(kLarge), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_EQ(logged("pinned"), 1U);
  EXPECT_CU(try_allocate(2 * kChunk));
  EXPECT_EQ(split_chunks(), (std::vector<size_t>{0, 1, 2, 3}));

  keep(0b11, kUnpinned);
  EXPECT_CU(try_allocate(kLarge));
  EXPECT_TRUE(are_intact());
}

INSTANTIATE_TEST_SUITE_P(, PinnedChunks, testing::ValuesIn(kPinnings), kByName);

class NothingMoves : public Holes {
 protected:
  void expect_refusal(const std::string& reason) {
    EXPECT_CU_EQ(try_allocate(kLarge), CUDA_ERROR_OUT_OF_MEMORY);
    EXPECT_EQ(logged("cannot take back 160.0 MiB of holes: " + reason), 1U);
    EXPECT_TRUE(split_chunks().empty());
    EXPECT_TRUE(are_intact());
  }

  static void load_video_decoder() { ASSERT_NE(dlopen(VIDEO_LIBRARY, RTLD_LAZY), nullptr); }
};

TEST_F(NothingMoves, WhenTheSettingSaysSo) {
  begin(Bound::kCard, {"HBMSHIM_MOVE=0"});
  fragment();
  expect_refusal("HBMSHIM_MOVE is 0");
  EXPECT_TRUE(in_pool(allocate(3 * kPage)));
}

TEST_F(NothingMoves, WithADriverThatCannotRecordAContext) {
  Puppet old({"CUDASIM_DEVICES=256G", "CUDASIM_DRIVER_VERSION=12020",
              "LD_LIBRARY_PATH=" SIMULATOR_FOLDER "/12.2:" SIMULATOR_FOLDER,
              "HBMSHIM_LIMIT=" + std::to_string(kContext + kRoom)});
  old.run("start");
  std::vector<uint64_t> pages;
  while (old.attempt("allocate", {kPage}) == CUDA_SUCCESS) pages.push_back(old.reply()[0]);
  for (size_t i = 0; i < pages.size(); i += 2) old.run("free", {pages[i]});
  EXPECT_CU_EQ(old.attempt("allocate", {kLarge}), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_EQ(logged("of holes: moving memory needs a driver for CUDA 12.5"), 1U);
}

TEST_F(NothingMoves, OnceTheProcessHasLoadedAVideoDecoder) {
  begin(Bound::kCard);
  fragment();
  load_video_decoder();
  expect_refusal("the process has loaded libnvcuvid");
}

TEST_F(NothingMoves, SoAnUnmovableProcessGetsItsLargerBlocksFromTheDriver) {
  load_video_decoder();
  begin(Bound::kCard);
  EXPECT_TRUE(in_pool(allocate(kMiB)));
  leave_free(kRoom);
  const std::vector<CUdeviceptr> pages = allocate_all(kPage);
  for (size_t i = 0; i < pages.size(); i += 2) {
    EXPECT_FALSE(in_pool(pages[i]));
    ASSERT_CU(cuMemFree(pages[i]));
  }
  EXPECT_CU(try_allocate(kRoom / 2));
}

}  // namespace
}  // namespace hbmshim::test
