// Pool blocks that another device or context reaches.
#include "shim/driver/newer_cuda.h"
#include "tests/preload/support/shim_test.h"

namespace hbmshim::test {
namespace {

constexpr const char* kTwoCards = "CUDASIM_DEVICES=256M,256M";
// Two of these do not fit on a card.
constexpr size_t kOverHalf = 120 * kMiB;

struct Gpu {
  CUcontext context;
  CUdeviceptr block;

  void use() const { MUST(cuCtxSetCurrent(context)); }
};

std::vector<Gpu> open_all_devices(size_t block_bytes) {
  int count = 0;
  MUST(cuDeviceGetCount(&count));
  std::vector<Gpu> gpus;
  for (CUdevice device = 0; device < count; ++device) {
    gpus.push_back({use_device(device), allocate(block_bytes)});
    EXPECT_TRUE(in_pool(gpus.back().block));
  }
  return gpus;
}

void expect_kernel_reaches(CUdeviceptr address, uint32_t value) {
  MUST(Kernels().fill(address, 1, value));
  MUST(cuCtxSynchronize());
  EXPECT_EQ(read_word(address), value);
}

template <typename Parameters>
Parameters word_copy(const Gpu& to, const Gpu& from) {
  Parameters copy{};
  copy.srcMemoryType = copy.dstMemoryType = CU_MEMORYTYPE_DEVICE;
  copy.srcDevice = from.block;
  copy.dstDevice = to.block;
  copy.srcPitch = copy.dstPitch = 512;
  copy.WidthInBytes = 4;
  copy.Height = 2;
  if constexpr (requires { copy.Depth; }) {
    copy.Depth = 1;
    copy.srcHeight = copy.dstHeight = 2;
  }
  if constexpr (requires { copy.dstContext; }) {
    copy.srcContext = from.context;
    copy.dstContext = to.context;
  }
  return copy;
}

// Each moves the first word of one block to the other.
struct CopyForm {
  const char* name;
  CUresult (*call)(const Gpu& to, const Gpu& from);
};

const CopyForm kCopyForms[] = {
    {"Plain", [](const Gpu& to, const Gpu& from) { return cuMemcpy(to.block, from.block, 4); }},
    {"Async",
     [](const Gpu& to, const Gpu& from) { return cuMemcpyDtoDAsync(to.block, from.block, 4, new_stream()); }},
    {"Peer",
     [](const Gpu& to, const Gpu& from) {
       return cuMemcpyPeerAsync(to.block, to.context, from.block, from.context, 4, new_stream());
     }},
    {"Peer3d",
     [](const Gpu& to, const Gpu& from) {
       const auto copy = word_copy<CUDA_MEMCPY3D_PEER>(to, from);
       return cuMemcpy3DPeer(&copy);
     }},
    {"Plain2d",
     [](const Gpu& to, const Gpu& from) {
       const auto copy = word_copy<CUDA_MEMCPY2D>(to, from);
       return cuMemcpy2D(&copy);
     }},
    {"Plain3d",
     [](const Gpu& to, const Gpu& from) {
       const auto copy = word_copy<CUDA_MEMCPY3D>(to, from);
       return cuMemcpy3DAsync(&copy, new_stream());
     }},
    {"WithAttributes",
     [](const Gpu& to, const Gpu& from) {
       CUmemcpyAttributes attributes{.srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_STREAM};
       return cuMemcpyWithAttributesAsync(to.block, from.block, 4, &attributes, new_stream());
     }},
    {"WithAttributes3d",
     [](const Gpu& to, const Gpu& from) {
       CUDA_MEMCPY3D_BATCH_OP copy{.extent = {4, 2, 2}, .srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_STREAM};
       copy.src = {CU_MEMCPY_OPERAND_TYPE_POINTER, {{.ptr = from.block}}};
       copy.dst = {CU_MEMCPY_OPERAND_TYPE_POINTER, {{.ptr = to.block}}};
       return cuMemcpy3DWithAttributesAsync(&copy, 0, new_stream());
     }},
    {"AsyncMemset",
     [](const Gpu& to, const Gpu& from) {
       return cuMemsetD32Async(to.block, read_word(from.block), 1, new_stream());
     }},
    {"ThroughTheHost",
     [](const Gpu& to, const Gpu& from) {
       const uint32_t word = read_word(from.block);
       return cuMemcpyHtoD(to.block, &word, 4);
     }},
    {"Memset",
     [](const Gpu& to, const Gpu& from) {
       from.use();
       return cuMemsetD32(to.block, read_word(from.block), 1);
     }},
};

void expect_copy_works(const CopyForm& form, const Gpu& to, const Gpu& from, const Gpu& current) {
  static uint32_t word = 0;
  from.use();
  write_word(from.block, ++word);
  current.use();
  ASSERT_CU(form.call(to, from)) << form.name;
  ASSERT_CU(cuCtxSynchronize());
  to.use();
  EXPECT_EQ(read_word(to.block), word) << form.name;
}

constexpr const char* kNewestDriver = "CUDASIM_DRIVER_VERSION=13050";

using CopyBetweenDevices = ShimTestWith<CopyForm>;

TEST_P(CopyBetweenDevices, NeedsNoPeerAccessAndUsesNoLink) {
  start({"CUDASIM_DEVICES=256M,256M,256M", "CUDASIM_LYING_LINKS=1", kNewestDriver});
  const std::vector<Gpu> gpus = open_all_devices(4 * kMiB);
  const auto grants = cudasim_calls("cuMemSetAccess");
  for (const Gpu& current : gpus) expect_copy_works(GetParam(), gpus[1], gpus[0], current);
  EXPECT_EQ(cudasim_calls("cuMemSetAccess"), grants);
}

TEST_P(CopyBetweenDevices, IsTheProgramsOwnCallOnceItHasEnabledAccess) {
  start({kTwoCards, kNewestDriver});
  const std::vector<Gpu> gpus = open_all_devices(4 * kMiB);
  ASSERT_CU(cuCtxEnablePeerAccess(gpus[0].context, 0));
  gpus[0].use();
  ASSERT_CU(cuCtxEnablePeerAccess(gpus[1].context, 0));
  for (const Gpu& current : gpus) expect_copy_works(GetParam(), gpus[1], gpus[0], current);
  if (std::string_view(GetParam().name).starts_with("Peer")) return;
  for (const char* name : {"cuMemcpyPeer", "cuMemcpyPeerAsync", "cuMemcpy3DPeer", "cuMemcpy3DPeerAsync"})
    EXPECT_EQ(cudasim_calls(name), 0U) << name;
}

INSTANTIATE_TEST_SUITE_P(, CopyBetweenDevices, testing::ValuesIn(kCopyForms), kByName);

using NonPeers = ShimTest;

TEST_F(NonPeers, CopyThroughThePeerForms) {
  start({kTwoCards, "CUDASIM_NO_PEER=1", kNewestDriver});
  const std::vector<Gpu> gpus = open_all_devices(4 * kMiB);
  EXPECT_CU_EQ(cuCtxEnablePeerAccess(gpus[0].context, 0), CUDA_ERROR_PEER_ACCESS_UNSUPPORTED);
  for (const CopyForm& form : kCopyForms) {
    for (const Gpu& current : gpus) expect_copy_works(form, gpus[1], gpus[0], current);
  }
}

using ForeignCopy = ShimTest;

TEST_F(ForeignCopy, DoesNotHoldUpTheOwnersOwnWaits) {
  start({kTwoCards});
  const std::vector<Gpu> gpus = open_all_devices(4 * kMiB);
  SpinFlag flag;
  CUstream stream = new_stream();
  ASSERT_CU(Kernels().spin(flag.address(), stream));
  ASSERT_CU(cuMemcpyAsync(gpus[0].block, gpus[1].block, 4, stream));
  gpus[0].use();
  ASSERT_CU(cuCtxSynchronize());
  EXPECT_FALSE(flag.timed_out());
  flag.release();
}

TEST_F(ForeignCopy, KeepsItsPlaceInTheStream) {
  start({kTwoCards, "CUDASIM_LYING_LINKS=1"});
  const std::vector<Gpu> gpus = open_all_devices(4 * kMiB);
  const CUdeviceptr foreign = gpus[0].block;
  const CUdeviceptr own = gpus[1].block;
  const Kernels kernels;
  CUstream stream = new_stream();
  ASSERT_CU(kernels.fill(own, 1, 1, stream));
  ASSERT_CU(cuMemcpyAsync(foreign, own, 4, stream));
  ASSERT_CU(cuMemcpyAsync(foreign + 4, foreign, 4, stream));
  ASSERT_CU(cuMemsetD32Async(foreign, 2, 1, stream));
  ASSERT_CU(cuMemcpyAsync(own + 8, foreign, 8, stream));
  ASSERT_CU(cuStreamSynchronize(stream));
  EXPECT_EQ(read_word(own + 8), 2U);
  EXPECT_EQ(read_word(own + 12), 1U);
}

TEST_F(ForeignCopy, MakesTheHostWaitOnlyForHostMemory) {
  start({kTwoCards});
  const CUdeviceptr foreign = open_all_devices(4 * kMiB)[0].block;
  SpinFlag flag;
  ASSERT_CU(Kernels().spin(flag.address()));
  ASSERT_CU(cuMemsetD32(foreign, 7, 1));
  ASSERT_CU(cuMemcpyDtoD(foreign + 4, foreign, 4));
  flag.release();
  EXPECT_EQ(read_word(foreign + 4), 7U);
  EXPECT_FALSE(flag.timed_out());
}

TEST_F(ForeignCopy, LeavesTheOwnersCaptureAlone) {
  start({kTwoCards});
  const std::vector<Gpu> gpus = open_all_devices(4 * kMiB);
  gpus[0].use();
  CUstream blocking = nullptr;
  CUgraph graph = nullptr;
  ASSERT_CU(cuStreamCreate(&blocking, CU_STREAM_DEFAULT));
  ASSERT_CU(cuStreamBeginCapture(blocking, CU_STREAM_CAPTURE_MODE_RELAXED));
  gpus[1].use();
  write_word(gpus[0].block, 7);
  EXPECT_CU(cuStreamEndCapture(blocking, &graph));
}

TEST_F(ForeignCopy, GetsRoomOnTheOwnersCard) {
  start({kTwoCards});
  MUST(cuMemFree(allocate(kOverHalf)));
  const CUdeviceptr foreign = open_all_devices(4 * kMiB)[0].block;
  cudasim_fail_once("cuStreamCreate", 1, CUDA_ERROR_OUT_OF_MEMORY);
  write_word(foreign, 7);
  EXPECT_EQ(cudasim_faults_fired(), 1U);
  EXPECT_EQ(read_word(foreign), 7U);
}

struct Machine {
  const char* name;
  Settings settings;
};
using PeerAccess = ShimTestWith<Machine>;

TEST_P(PeerAccess, CoversChunksMappedBeforeAndAfterAndRemapped) {
  start(GetParam().settings);
  const std::vector<Gpu> gpus = open_all_devices(60 * kMiB);
  uint32_t value = 0;
  for (const Gpu& owner : gpus) {
    const auto for_each_peer = [&](const std::function<void()>& visit) {
      for (const Gpu& peer : gpus) {
        peer.use();
        if (&peer != &owner) visit();
      }
      owner.use();
    };
    for_each_peer([&] {
      MUST(cuCtxEnablePeerAccess(owner.context, 0));
      expect_kernel_reaches(owner.block, ++value);
    });
    const CUdeviceptr later = allocate(8 * kMiB);
    for_each_peer([&] { expect_kernel_reaches(later, ++value); });

    ASSERT_CU(cuMemFree(owner.block));  // too small a gap, so its chunks move
    const CUdeviceptr remapped = allocate(100 * kMiB);
    ASSERT_TRUE(in_pool(remapped));
    for_each_peer([&] {
      expect_kernel_reaches(remapped, ++value);
      expect_kernel_reaches(remapped + 99 * kMiB, ++value);
    });
  }
}

TEST_P(PeerAccess, CoversAPoolThatOpensLaterOnTheRightCard) {
  CUcontext owner = start(GetParam().settings);
  const size_t free_here = driver_free();
  CUcontext peer = use_device(1);
  ASSERT_CU(cuCtxEnablePeerAccess(owner, 0));
  const size_t free_there = driver_free();
  ASSERT_CU(cuCtxSetCurrent(owner));
  const CUdeviceptr block = allocate(64 * kMiB);
  EXPECT_LE(driver_free(), free_here - 64 * kMiB);
  ASSERT_CU(cuCtxSetCurrent(peer));
  EXPECT_EQ(driver_free(), free_there);
  expect_kernel_reaches(block, 1);
}

INSTANTIATE_TEST_SUITE_P(
    , PeerAccess,
    testing::Values(Machine{"TwoCards", {kTwoCards}},
                    Machine{"EightCards", {"CUDASIM_DEVICES=256M,256M,256M,256M,256M,256M,256M,256M"}},
                    Machine{"Reordered",
                            {"CUDASIM_DEVICES=256M,128M,512M,384M", "CUDA_VISIBLE_DEVICES=2,0,3"}}),
    kByName);

class PeerFree : public ShimTestWith<FreeMode> {
 protected:
  void open(const Settings& settings = {}) {
    set(settings);
    start({kTwoCards, GetParam().setting});
    const std::vector<Gpu> gpus = open_all_devices(kOverHalf);
    owner_ = gpus[0];
    visitor_ = gpus[1];
    write_word(visitor_.block, 1);
  }

  // The peer has a write of 1 pending, which must land before the block is used again.
  void expect_free_covers_the_visitor() const {
    owner_.use();
    ASSERT_EQ(read_word(owner_.block), 0U);
    const auto released = cudasim_calls("cuMemRelease");
    ASSERT_CU(cuMemFree(owner_.block));
    ASSERT_EQ(allocate(kOverHalf), owner_.block);
    // The keeper may have given the chunk back in between, and a new one holds zeros.
    EXPECT_TRUE(read_word(owner_.block) == 1U || cudasim_calls("cuMemRelease") > released);
    write_word(owner_.block, 2);
    visitor_.use();
    ASSERT_CU(cuCtxSynchronize());
    owner_.use();
    EXPECT_EQ(read_word(owner_.block), 2U);
  }

  Gpu owner_{};
  Gpu visitor_{};
};

TEST_P(PeerFree, CoversAPeersKernel) {
  open();
  ASSERT_CU(cuCtxEnablePeerAccess(owner_.context, 0));
  ASSERT_CU(Kernels().fill(owner_.block, 1, 1, new_stream()));
  expect_free_covers_the_visitor();
}

TEST_P(PeerFree, CoversACopyFromAnotherDevice) {
  open();
  ASSERT_CU(cuMemcpyAsync(owner_.block, visitor_.block, 4, new_stream()));
  expect_free_covers_the_visitor();
}

TEST_P(PeerFree, CoversACopyDuringACapture) {
  open();
  CUstream captured = new_stream();
  ASSERT_CU(cuMemcpyAsync(owner_.block, visitor_.block, 4, new_stream()));
  ASSERT_CU(cuStreamBeginCapture(captured, CU_STREAM_CAPTURE_MODE_RELAXED));
  ASSERT_CU(cuMemFree(owner_.block));
  CUgraph graph = nullptr;
  EXPECT_CU(cuStreamEndCapture(captured, &graph));
  owner_.use();
  ASSERT_EQ(allocate(kOverHalf), owner_.block);
  EXPECT_EQ(read_word(owner_.block), 1U);
}

TEST_P(PeerFree, DoesNotHoldUpAReleaseOfThePeer) {
  open();
  ASSERT_CU(cuCtxEnablePeerAccess(owner_.context, 0));
  CUcontext again = nullptr;
  ASSERT_CU(cuDevicePrimaryCtxRetain(&again, 1));
  SpinFlag flag;
  ASSERT_CU(Kernels().spin(flag.address(), new_stream()));
  const auto waits = cudasim_calls("cuCtxSynchronize");
  auto freeing = on_thread([&] { MUST(cuMemFree(owner_.block)); });
  ASSERT_TRUE(eventually([&] { return is_done(freeing) || cudasim_calls("cuCtxSynchronize") >= waits + 2; }));
  EXPECT_CU(cuDevicePrimaryCtxRelease(1));
  flag.release();
  freeing.get();
  ASSERT_CU(cuCtxSynchronize());
  EXPECT_FALSE(flag.timed_out());
}

TEST_P(PeerFree, CoversACopyFromANonPeer) {
  open({"CUDASIM_NO_PEER=1"});
  ASSERT_CU(cuMemcpyAsync(owner_.block, visitor_.block, 4, new_stream()));
  expect_free_covers_the_visitor();
}

TEST_P(PeerFree, IgnoresAFormerPeer) {
  open();
  ASSERT_CU(cuCtxEnablePeerAccess(owner_.context, 0));
  ASSERT_CU(cuCtxDisablePeerAccess(owner_.context));
  SpinFlag flag;
  ASSERT_CU(Kernels().spin(flag.address(), new_stream()));
  owner_.use();
  ASSERT_CU(cuMemFree(owner_.block));
  EXPECT_CU(try_allocate(kOverHalf));
  flag.release();
  visitor_.use();
  ASSERT_CU(cuCtxSynchronize());
  EXPECT_FALSE(flag.timed_out());
}

TEST_P(PeerFree, SurvivesPeersThatComeAndGo) {
  open();
  owner_.use();
  auto peers = on_thread([&] {
    for (int i = 0; i < 50; ++i) {
      CUcontext peer = nullptr;
      MUST(cuCtxCreate(&peer, nullptr, 0, 1));
      MUST(cuCtxEnablePeerAccess(owner_.context, 0));
      MUST(Kernels().fill(owner_.block, 1, i, new_stream()));
      MUST(cuCtxDestroy(peer));
    }
  });
  while (!is_done(peers)) ASSERT_CU(cuMemFree(allocate(1000)));
  peers.get();
  ASSERT_CU(cuMemFree(owner_.block));
  EXPECT_TRUE(in_pool(allocate(kOverHalf)));
}

INSTANTIATE_TEST_SUITE_P(, PeerFree, testing::ValuesIn(kFreeModes), kByName);

}  // namespace
}  // namespace hbmshim::test
