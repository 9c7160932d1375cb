// Legacy IPC, in both directions.
#include <algorithm>
#include <cstring>

#include "tests/contract/common/partner.h"
#include "tests/contract/contract.h"
#include "tests/contract/description.h"

namespace hbmshim::test {
namespace {

class Ipc : public Contract {
 protected:
  static constexpr unsigned kLazy = CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS;

  static Partner& partner() {
    static Partner shared;
    return shared;
  }

  static Partner::Reply offered(size_t bytes) {
    const Partner::Reply offer = partner().offer(bytes);
    EXPECT_CU(offer.result);
    return offer;
  }

  static CUipcMemHandle handle_of(CUdeviceptr address) {
    CUipcMemHandle handle{};
    EXPECT_CU(cuIpcGetMemHandle(&handle, address));
    return handle;
  }

  static CUdeviceptr open(const CUipcMemHandle& handle) {
    CUdeviceptr address = 0;
    EXPECT_CU(cuIpcOpenMemHandle(&address, handle, kLazy));
    return address;
  }

  static CUresult try_open(const CUipcMemHandle& handle, unsigned flags = kLazy) {
    CUdeviceptr address = 0;
    return cuIpcOpenMemHandle(&address, handle, flags);
  }

  static bool partner_sees(CUdeviceptr address, size_t bytes, uint8_t value) {
    const Partner::Reply reply = partner().read(address, bytes);
    return reply.result == CUDA_SUCCESS && reply.checksum == checksum(std::vector<uint8_t>(bytes, value));
  }
};

// The usual layout of an MPI job.
TEST_F(Ipc, ReachesACardThatTheImporterCannotSee) {
  int are_peers = 0;
  if (cuDeviceCanAccessPeer(&are_peers, 1, 0) != CUDA_SUCCESS || are_peers == 0)
    GTEST_SKIP() << "needs two peers";
  Partner exporter({"CUDA_VISIBLE_DEVICES=0"});
  Partner importer({"CUDA_VISIBLE_DEVICES=1"});
  for (const size_t bytes : {kSmall, kLarge}) {
    const Partner::Reply offer = exporter.offer(bytes);
    const Partner::Reply import = importer.open(offer.handle);
    ASSERT_CU(import.result);
    EXPECT_CU(importer.fill(import.address, bytes, 7));
    EXPECT_EQ(exporter.read(offer.address, bytes).checksum, checksum(std::vector<uint8_t>(bytes, 7)));
    EXPECT_CU(importer.close(import.address));
  }
}

TEST_F(Ipc, BothProcessesSeeTheSameBytes) {
  if (delegated(Child::kPerSuite)) return;
  constexpr size_t kPiece = 100;
  scratch(1);  // so that the small block does not start a page
  for (const size_t bytes : {kSmall, kLarge, kHuge, 3 * kGiB}) {
    SCOPED_TRACE(testing::Message() << bytes << " bytes");
    const CUdeviceptr block = scratch(bytes);
    const Partner::Reply import = partner().open(handle_of(block));
    EXPECT_CU(import.result);
    uint8_t mark = 0;
    for (const size_t offset : {size_t{0}, bytes / 2 - kPiece / 2, bytes - kPiece}) {
      paint(block + offset, kPiece, ++mark);
      EXPECT_TRUE(partner_sees(import.address + offset, kPiece, mark));
      EXPECT_CU(partner().fill(import.address + offset, kPiece, ++mark));
      EXPECT_TRUE(holds(block + offset, kPiece, mark));
    }
    EXPECT_CU(partner().close(import.address));
    EXPECT_TRUE(holds(block + bytes - kPiece, kPiece, mark));
  }
}

TEST_F(Ipc, AnyByteOfABlockGivesTheSameHandle) {
  if (delegated(Child::kPerSuite)) return;
  for (const size_t bytes : {kSmall, kLarge}) {
    const CUdeviceptr block = scratch(bytes);
    const CUipcMemHandle handle = handle_of(block);
    for (const CUdeviceptr address : {block, block + 1, block + bytes - 1}) {
      EXPECT_EQ(std::memcmp(handle.reserved, handle_of(address).reserved, sizeof handle), 0);
    }
    EXPECT_NE(std::memcmp(handle.reserved, handle_of(scratch(bytes)).reserved, sizeof handle), 0);
  }
}

TEST_F(Ipc, AnImportAnswersQueriesAndCannotBeFreed) {
  if (delegated(Child::kPerSuite)) return;
  for (const size_t bytes : {kSmall, kLarge}) {
    const CUdeviceptr import = open(offered(bytes).handle);
    const Description description{import, bytes, primary(), Description::Kind::kImported};
    expect_described(import, description);
    expect_described(import + bytes - 1, description);
    expect_unknown(import + bytes);
    EXPECT_CU_EQ(cuMemFreeAsync(import, stream_), CUDA_ERROR_INVALID_VALUE);
    EXPECT_CU_EQ(cuMemFree(import), CUDA_ERROR_INVALID_VALUE);
    EXPECT_CU(cuIpcCloseMemHandle(import));
    expect_unknown(import);
  }
}

TEST_F(Ipc, OpensAreCounted) {
  if (delegated(Child::kPerSuite)) return;
  constexpr int kOpens = 20;
  const Partner::Reply offer = offered(kSmall);
  EXPECT_CU(partner().fill(offer.address, kSmall, 7));
  const CUdeviceptr import = open(offer.handle);
  for (int i = 1; i < kOpens; ++i) EXPECT_EQ(open(offer.handle), import);
  for (int i = 0; i < kOpens; ++i) {
    EXPECT_TRUE(holds(import, kSmall, 7));
    EXPECT_CU(cuIpcCloseMemHandle(import));
  }
  EXPECT_CU_EQ(cuIpcCloseMemHandle(import), CUDA_ERROR_INVALID_VALUE);

  const CUdeviceptr again = open(offer.handle);
  EXPECT_TRUE(holds(again, kSmall, 7));
  EXPECT_CU(cuIpcCloseMemHandle(again));
}

TEST_F(Ipc, NeighboursOpenAndCloseIndependently) {
  if (delegated(Child::kPerSuite)) return;
  const Partner::Reply first = offered(kSmall);
  const Partner::Reply second = offered(kSmall);
  EXPECT_CU(partner().fill(second.address, kSmall, 8));
  const CUdeviceptr first_import = open(first.handle);
  const CUdeviceptr second_import = open(second.handle);
  paint(first_import, kSmall, 9);
  EXPECT_CU(cuIpcCloseMemHandle(first_import));
  EXPECT_CU(partner().free(first.address));
  EXPECT_TRUE(holds(second_import, kSmall, 8));
  EXPECT_CU(cuIpcCloseMemHandle(second_import));
}

TEST_F(Ipc, ClosingWaitsForWorkOnTheImport) {
  if (delegated(Child::kPerSuite)) return;
  const Partner::Reply offer = offered(kLarge);
  EXPECT_CU(partner().fill(offer.address, kSmall, 0));
  const CUdeviceptr import = open(offer.handle);
  EXPECT_CU(kernels().delayed_fill(import, kSmall / 4, 0x05050505, 25, stream_));
  EXPECT_CU(cuIpcCloseMemHandle(import));
  EXPECT_TRUE(partner_sees(offer.address, kSmall, 5));
}

TEST_F(Ipc, OnlyTheStartOfAnImportCanBeClosed) {
  if (delegated(Child::kPerSuite)) return;
  const CUdeviceptr import = open(offered(kSmall).handle);
  for (const CUdeviceptr address : {import + 8, CUdeviceptr{0}, scratch(1)}) {
    EXPECT_CU_EQ(cuIpcCloseMemHandle(address), CUDA_ERROR_INVALID_VALUE);
  }
  EXPECT_CU(cuIpcCloseMemHandle(import));
}

TEST_F(Ipc, BadOpensAreRefused) {
  if (delegated(Child::kPerSuite)) return;
  const CUipcMemHandle good = offered(kLarge).handle;
  EXPECT_CU_EQ(try_open(good, 0), CUDA_ERROR_INVALID_VALUE);
  EXPECT_CU_EQ(try_open(good, 2), CUDA_ERROR_INVALID_VALUE);
  EXPECT_CU_EQ(cuIpcOpenMemHandle(nullptr, good, kLazy), CUDA_ERROR_INVALID_VALUE);
  EXPECT_CU_EQ(try_open(handle_of(scratch(kSmall))), CUDA_ERROR_INVALID_CONTEXT);
  for (const char byte : {'\0', 'Z'}) {
    CUipcMemHandle forged{};
    std::ranges::fill(forged.reserved, byte);
    EXPECT_CU_EQ(try_open(forged), CUDA_ERROR_INVALID_VALUE);
  }
  EXPECT_CU(cuCtxSetCurrent(nullptr));
  EXPECT_CU_EQ(try_open(good), CUDA_ERROR_INVALID_CONTEXT);
}

// The driver still opens that of a small block, as long as the page around it lives.
TEST_F(Ipc, TheHandleOfAFreedLargeBlockIsStale) {
  if (delegated(Child::kPerSuite)) return;
  const Partner::Reply offer = offered(2 * kPageBytes);
  EXPECT_CU(partner().free(offer.address));
  EXPECT_CU_EQ(try_open(offer.handle), CUDA_ERROR_INVALID_VALUE);
  const Partner::Reply successor = offered(2 * kPageBytes);
  // The driver's old handle may open the successor.
  if (shim_is_loaded()) {
    EXPECT_CU_EQ(try_open(offer.handle), CUDA_ERROR_INVALID_VALUE);
  }
  EXPECT_CU(cuIpcCloseMemHandle(open(successor.handle)));
}

TEST_F(Ipc, ACaptureSurvivesOpeningAndClosing) {
  if (delegated(Child::kPerSuite)) return;
  const CUipcMemHandle handle = offered(kSmall).handle;
  EXPECT_CU(cuStreamBeginCapture(stream_, CU_STREAM_CAPTURE_MODE_GLOBAL));
  EXPECT_CU(cuIpcCloseMemHandle(open(handle)));
  CUgraph graph = nullptr;
  ASSERT_CU(cuStreamEndCapture(stream_, &graph));
  EXPECT_CU(cuGraphDestroy(graph));
}

TEST_F(Ipc, OneContextAtATimeMayHaveItOpen) {
  if (delegated(Child::kPerSuite)) return;
  const CUipcMemHandle handle = offered(kLarge).handle;
  const CUdeviceptr import = open(handle);
  EXPECT_CU(cuCtxSetCurrent(second_context()));
  EXPECT_CU_EQ(try_open(handle), CUDA_ERROR_INVALID_HANDLE);
  EXPECT_CU(cuCtxSetCurrent(primary()));
  EXPECT_CU(cuIpcCloseMemHandle(import));

  EXPECT_CU(cuCtxSetCurrent(second_context()));
  if (!shim_is_loaded()) return;  // the driver sometimes still refuses
  const CUdeviceptr second = open(handle);
  expect_described(second, {second, kLarge, second_context(), Description::Kind::kImported});
  EXPECT_CU(cuIpcCloseMemHandle(second));
}

TEST_F(Ipc, ManyProcessesMayOpenABlockButNotThatOfADeadOne) {
  if (delegated(Child::kPerSuite)) return;
  Partner third;
  const CUdeviceptr block = scratch(kLarge);
  const Partner::Reply reader = partner().open(handle_of(block));
  const Partner::Reply writer = third.open(handle_of(block));
  EXPECT_CU(third.fill(writer.address, kSmall, 6));
  EXPECT_TRUE(partner_sees(reader.address, kSmall, 6));
  EXPECT_CU(partner().close(reader.address));

  const Partner::Reply orphan = third.offer(kLarge);
  EXPECT_CU(orphan.result);
  EXPECT_TRUE(third.finish());
  EXPECT_NE(try_open(orphan.handle), CUDA_SUCCESS);
  EXPECT_TRUE(holds(block, kSmall, 6));
}

}  // namespace
}  // namespace hbmshim::test
