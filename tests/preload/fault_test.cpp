// Fails each driver call of a tour through all features in turn, one in each forked process.
#include <cstring>

#include "tests/preload/support/shim_test.h"

// Only one call fails, and a call that fails has no effect, so the second attempt must succeed.
#define INSIST(call) MUST((call) == CUDA_SUCCESS ? CUDA_SUCCESS : (call))

namespace hbmshim::test {
namespace {

// Of the 22 MiB that a card has free beside a context and the library's own small block.
constexpr size_t kThird = 6 * kMiB;
constexpr int kNoCallFailed = 3;
// A sanitized tour takes twenty times as long.
constexpr unsigned kStride = kSanitized ? 7 : 1;

void require(bool condition, const char* what) {
  if (!condition) throw std::runtime_error(what);
}

// A block whose last word holds its size.
struct Marked {
  explicit Marked(uint32_t size) : bytes(size) {
    INSIST(cuMemAlloc(&address, bytes));
    INSIST(cuMemcpyHtoD(last_word(), &bytes, 4));
  }

  [[nodiscard]] CUdeviceptr last_word() const { return address + bytes - 4; }

  void check() const {
    uint32_t word = 0;
    INSIST(cuMemcpyDtoH(&word, last_word(), 4));
    require(word == bytes, "a block has lost its contents");
  }

  void free() const {
    check();
    INSIST(cuMemFree(address));
  }

  CUdeviceptr address = 0;
  uint32_t bytes;
};

void remap_and_give_back(CUstream stream) {
  const Marked first(kThird);
  const Marked between(2 * kMiB);
  const Marked second(kThird - 4);
  INSIST(cuMemsetD32Async(first.address, 1, 1, stream));
  first.free();
  INSIST(cuMemFreeAsync(second.address, stream));
  INSIST(cuStreamSynchronize(stream));
  Marked(2 * kThird).free();

  CUarray array = nullptr;
  const CUDA_ARRAY_DESCRIPTOR shape{1024, 3072, CU_AD_FORMAT_FLOAT, 1};
  INSIST(cuArrayCreate(&array, &shape));
  INSIST(cuArrayDestroy(array));
  CUdeviceptr managed = 0;
  INSIST(cuMemAllocManaged(&managed, kThird, CU_MEM_ATTACH_GLOBAL));
  INSIST(cuMemFree(managed));
  between.free();
}

void free_during_capture(CUstream stream) {
  const Marked block(2000);
  CUgraph graph = nullptr;
  INSIST(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED));
  INSIST(cuMemFree(block.address));
  INSIST(cuStreamEndCapture(stream, &graph));
}

void share(const Marked& own, const CUipcMemHandle& foreign) {
  CUipcMemHandle handle{};
  INSIST(cuIpcGetMemHandle(&handle, own.address));
  CUdeviceptr import = 0;
  INSIST(cuIpcOpenMemHandle(&import, foreign, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
  uint32_t word = 0;
  INSIST(cuMemcpyDtoH(&word, import + 2 * kMiB, 4));
  require(word != 0, "the import shows other memory");
  INSIST(cuIpcCloseMemHandle(import));
}

void visit_from_peer(CUcontext owner) {
  const Marked block(3000);
  CUcontext peer = nullptr;
  INSIST(cuCtxCreate(&peer, nullptr, 0, 1));
  block.check();
  INSIST(cuCtxEnablePeerAccess(owner, 0));
  block.free();
  INSIST(cuCtxDestroy(peer));
}

void tour(const CUipcMemHandle& foreign) {
  CUcontext context = nullptr;
  CUstream stream = nullptr;
  size_t bytes = 0;
  INSIST(cuInit(0));
  INSIST(cuDevicePrimaryCtxRetain(&context, 0));
  INSIST(cuCtxSetCurrent(context));
  INSIST(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  const Marked kept(1000);
  INSIST(cuMemGetAddressRange(nullptr, &bytes, kept.address));
  require(bytes == kept.bytes, "a query gives the wrong size");

  remap_and_give_back(stream);
  free_during_capture(stream);
  share(kept, foreign);
  visit_from_peer(context);
  kept.check();
  INSIST(cuDevicePrimaryCtxRelease(0));
}

void require_nothing_left() {
  const CudasimLive live = cudasim_live();
  require(live.contexts + live.native_blocks == 0, "a context or a block of the driver's is left");
  require(live.handles + live.mappings == 0, "a chunk is left");
  require(live.events + live.streams == 0, "an event or a stream is left");
  require(live.reservations <= 1, "a reservation other than the pool's is left");
  require(descriptors("cudasim-memory").size() <= 1, "a chunk's descriptor is left");
}

struct Sweep {
  const char* name;
  Settings settings;
  CUresult error;
};
using EachCallFails = ShimTestWith<Sweep>;

TEST_P(EachCallFails, AndNothingIsLostOrLeaked) {
  set({"CUDASIM_DEVICES=26M,26M,26M", "CUDASIM_CONTEXT_BYTES=2M", "CUDASIM_QUERY_PROGRESS=1"});
  // On a card of its own, so that it takes no memory from the tour and is not asked for any.
  Puppet exporter;
  exporter.run("start", {2});
  const uint64_t block = exporter.run("allocate", {4 * kMiB});
  exporter.run("stamp", {block, 4 * kMiB, 1});
  exporter.run("export", {block});
  CUipcMemHandle foreign{};
  std::memcpy(&foreign, exporter.reply().data(), sizeof foreign);
  set(GetParam().settings);
  const size_t sockets = descriptors("socket:").size();

  // The keeper's calls are counted too, so the same number is not always the same call.
  unsigned nth = 0;
  for (int status = 0, failures = 0; status != kNoCallFailed && failures < 10;) {
    nth += kStride;
    status = in_forked_child([&] {
      cudasim_fail_once(nullptr, nth, GetParam().error);
      try {
        tour(foreign);
        require_nothing_left();
        require(descriptors("socket:").size() <= sockets + 2,
                "a socket other than the listener and the doorbell is left");
      } catch (const std::exception& error) {
        const char* failed = cudasim_last_fault();
        throw std::runtime_error(std::string(failed != nullptr ? failed : "nothing") + " failed, and then " +
                                 error.what());
      }
      return cudasim_faults_fired() > 0 ? 0 : kNoCallFailed;
    });
    if (status == 0 || status == kNoCallFailed) continue;
    ADD_FAILURE() << "call " << nth << ": status " << status;
    ++failures;
  }
  EXPECT_GT(nth, 200U);
}

INSTANTIATE_TEST_SUITE_P(
    , EachCallFails,
    testing::Values(Sweep{"Sync", {"HBMSHIM_POOL=8M", "HBMSHIM_ZERO=1"}, CUDA_ERROR_UNKNOWN},
                    Sweep{"Ordered", {"HBMSHIM_FREE=ordered"}, CUDA_ERROR_UNKNOWN},
                    Sweep{"ForLackOfMemory", {"HBMSHIM_POOL=8M"}, CUDA_ERROR_OUT_OF_MEMORY}),
    kByName);

}  // namespace
}  // namespace hbmshim::test

#undef INSIST
