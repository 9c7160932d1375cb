// Legacy IPC on pool blocks, between this process and puppets.
#include <cuda.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <list>

#include "shim/sharing/ipc_protocol.h"
#include "tests/preload/support/shim_test.h"

namespace hbmshim::test {
namespace {

using Ipc = ShimTest;
using Handle = Puppet::Numbers;

constexpr size_t kShared = 5 * kMiB;
constexpr uint64_t kNobody = 65534;

template <typename Form>
Handle as_numbers(const Form& form) {
  Handle handle(sizeof form / sizeof(uint64_t));
  std::memcpy(handle.data(), &form, sizeof form);
  return handle;
}

sharing::IpcHandle fields_of(const Handle& handle) {
  sharing::IpcHandle fields;
  std::memcpy(static_cast<void*>(&fields), handle.data(), sizeof fields);
  return fields;
}

// Of a new block with stamp 1.
Handle export_new(size_t bytes = kShared) {
  const CUdeviceptr block = allocate(bytes);
  stamp(block, bytes, 1);
  return export_block(block);
}

Handle export_new(Puppet& exporter) {
  exporter.run("start");
  const uint64_t block = exporter.run("allocate", {kShared});
  exporter.run("stamp", {block, kShared, 1});
  exporter.run("export", {block});
  return exporter.reply();
}

bool can_read(Puppet& importer, const Handle& handle, size_t bytes = kShared) {
  const uint64_t import = importer.run("open", handle);
  const bool intact = importer.run("has_stamp", {import, bytes, 1}) != 0;
  importer.run("close", {import});
  return intact;
}

struct Importer : Puppet {
  explicit Importer(const Settings& settings = {}, uint64_t device = 0) : Puppet(settings) {
    run("start", {device});
  }
};

TEST_F(Ipc, SharesBlocksInsideAndAcrossChunksBothWays) {
  start({"CUDASIM_DEVICES=16G"});
  Importer importer;
  for (const size_t bytes : {size_t{1000}, size_t{1000}, 2 * kMiB, 7 * kMiB + 100, 64 * kMiB}) {
    const CUdeviceptr block = allocate(bytes);
    ASSERT_TRUE(in_pool(block));
    stamp(block, bytes, 1);
    const uint64_t import = importer.run("open", export_block(block));
    EXPECT_TRUE(importer.run("has_stamp", {import, bytes, 1})) << bytes;
    importer.run("stamp", {import, bytes, 2});
    EXPECT_TRUE(has_stamp(block, bytes, 2)) << bytes;
    importer.run("close", {import});
  }
  EXPECT_EQ(importer.run("mapped"), 0U);
  EXPECT_EQ(importer.run("reservations"), 0U);
}

TEST_F(Ipc, HundredsOfChunksNeedFewDescriptorsAndLeaveNone) {
  start();
  Importer importer;
  importer.run("allocate", {1});  // opens what stays open
  importer.run("limit_descriptors", {256});
  const rlimit limit{256, 256};
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &limit), 0);
  const Handle handle = export_new(700 * kMiB);
  let_keeper_run();  // it opens some for good
  const size_t exporter_had = descriptors().size();
  const uint64_t importer_had = importer.run("descriptors");

  const uint64_t import = importer.run("open", handle);
  EXPECT_TRUE(importer.run("has_stamp", {import, 700 * kMiB, 1}));
  // The library's threads open one now and then, for an instant.
  EXPECT_TRUE(eventually([&] { return descriptors().size() <= exporter_had; }));
  EXPECT_TRUE(eventually([&] { return importer.run("descriptors") <= importer_had + 1; }))
      << "the simulator keeps one for each exporter";
  importer.run("close", {import});
  EXPECT_TRUE(eventually([&] { return importer.run("descriptors") <= importer_had; }));
}

TEST_F(Ipc, ManyProcessesOpenAHandleManyTimes) {
  start();
  const Handle handle = export_new();
  std::list<Importer> importers(5);
  constexpr int kOpens = 20;
  for (Importer& importer : importers) {
    for (int i = 0; i < kOpens; ++i) importer.begin("open", handle);
  }
  for (Importer& importer : importers) {
    for (int i = 0; i < kOpens; ++i) ASSERT_CU(importer.finish());
    const uint64_t import = importer.reply().at(0);
    for (int i = 1; i < kOpens; ++i) importer.run("close", {import});
    EXPECT_TRUE(importer.run("has_stamp", {import, kShared, 1}));
    importer.run("close", {import});
    EXPECT_EQ(importer.run("mapped"), 0U);
    EXPECT_TRUE(can_read(importer, handle));
  }
}

TEST_F(Ipc, ExportedChunksStayPutUnderPressure) {
  start();
  Importer importer;
  const std::vector<CUdeviceptr> blocks = allocate_all(16 * kMiB);
  const CUdeviceptr shared = blocks[blocks.size() / 2];
  const Handle handle = export_block(shared);
  const uint64_t import = importer.run("open", handle);
  for (const CUdeviceptr block : blocks) {
    if (block != shared) MUST(cuMemFree(block));
  }
  const CUdeviceptr large = allocate(800 * kMiB);
  stamp(shared, 16 * kMiB, 1);
  stamp(large, 800 * kMiB, 2);
  ASSERT_CU(cuMemFree(large));
  importer.run("allocate", {800 * kMiB});

  EXPECT_TRUE(importer.run("has_stamp", {import, 16 * kMiB, 1}));
  importer.run("close", {import});
  EXPECT_TRUE(can_read(importer, handle, 16 * kMiB));
}

TEST_F(Ipc, AHandleGoesStaleWithItsBlock) {
  start();
  Importer importer;
  const CUdeviceptr block = allocate(kShared);
  const Handle stale = export_block(block);
  ASSERT_CU(cuMemFree(block));
  EXPECT_NE(importer.attempt("open", stale), CUDA_SUCCESS);

  const Handle fresh = export_new();
  ASSERT_EQ(fields_of(fresh).address, block);
  EXPECT_NE(importer.attempt("open", stale), CUDA_SUCCESS);
  EXPECT_TRUE(can_read(importer, fresh));
  ASSERT_CU(cuDevicePrimaryCtxReset(0));
  EXPECT_NE(importer.attempt("open", fresh), CUDA_SUCCESS);
}

TEST_F(Ipc, AHandleWithAnyByteChangedIsRefused) {
  start();
  Importer importer;
  const Handle handle = export_new();
  for (size_t byte = 0; byte < sizeof(CUipcMemHandle); ++byte) {
    Handle changed = handle;
    changed[byte / 8] ^= uint64_t{1} << (byte % 8 * 8);
    // A changed socket name is claimed first, so that the importer can reach nothing outside this test.
    const Descriptor claim(sharing::make_socket());
    if (const uint64_t server = fields_of(changed).server; server != fields_of(handle).server) {
      const sharing::SocketAddress name(server);
      ASSERT_EQ(bind(claim.get(), name.get(), name.length), 0);
    }
    EXPECT_NE(importer.attempt("open", changed), CUDA_SUCCESS) << "byte " << byte;
  }
  EXPECT_EQ(cudasim_calls("cuMemExportToShareableHandle"), 0U);
  EXPECT_EQ(importer.run("reservations"), 0U);
  EXPECT_TRUE(can_read(importer, handle));
}

TEST_F(Ipc, ABlockThatWasNeverExportedIsRefused) {
  start();
  Importer importer;
  sharing::IpcHandle guess = fields_of(export_new());
  guess.address = allocate(kShared);
  ++guess.id;
  EXPECT_NE(importer.attempt("open", as_numbers(guess)), CUDA_SUCCESS);
  EXPECT_EQ(export_block(guess.address), as_numbers(guess)) << "the guess was wrong, and so proves nothing";
}

TEST_F(Ipc, BothSidesRefuseAnotherUser) {
  Puppet exporter;
  const Handle handle = export_new(exporter);
  Importer importer;
  // A socket shows the user who made it, so only the side that changes sees a stranger.
  for (Puppet* side : std::initializer_list<Puppet*>{&importer, &exporter}) {
    if (geteuid() != 0 || side->attempt("become", {kNobody}) != CUDA_SUCCESS) GTEST_SKIP() << "needs root";
    EXPECT_NE(importer.attempt("open", handle), CUDA_SUCCESS);
    side->run("become", {0});
  }
  EXPECT_EQ(logged("another user"), 1U);
  EXPECT_EQ(exporter.run("chunks_exported"), 0U);
  EXPECT_TRUE(can_read(importer, handle));
}

TEST_F(Ipc, ADeadExporterGivesAnErrorEvenIfItsForkedChildLives) {
  Importer importer;
  for (const bool forks : {false, true}) {
    Puppet exporter;
    const Handle handle = export_new(exporter);
    if (forks) exporter.run("fork");
    EXPECT_TRUE(can_read(importer, handle));
    exporter.signal(SIGKILL);
    ASSERT_TRUE(exporter.wait());
    EXPECT_NE(importer.attempt("open", handle), CUDA_SUCCESS);
  }
  EXPECT_EQ(logged("does not answer"), 0U) << "it waited for the forked child";
}

TEST_F(Ipc, AStoppedExporterGivesAnErrorUntilItGoesOn) {
  Puppet exporter;
  const Handle handle = export_new(exporter);
  Importer importer;
  exporter.stop();
  EXPECT_NE(importer.attempt("open", handle), CUDA_SUCCESS);
  exporter.signal(SIGCONT);
  EXPECT_TRUE(can_read(importer, handle));
}

TEST_F(Ipc, StoppedImportersHoldUpNobody) {
  start();
  const Handle handle = export_new(100 * kMiB);
  const sharing::SocketAddress name(fields_of(handle).server);
  const Descriptor silent(sharing::make_socket());
  ASSERT_EQ(connect(silent.get(), name.get(), name.length), 0);
  Importer stopped;
  stopped.run("hang_in_import");
  stopped.begin("open", handle);
  ASSERT_TRUE(eventually([] { return cudasim_calls("cuMemExportToShareableHandle") > 0; }));
  stopped.stop();

  Importer importer;
  EXPECT_TRUE(can_read(importer, handle, 100 * kMiB));
  EXPECT_CU(cuMemFree(fields_of(handle).address));
}

TEST_F(Ipc, NativeHandlesOpenWithAndWithoutTheShim) {
  start({"HBMSHIM_NATIVE_ABOVE=4M"});
  Importer with;
  Importer without({kWithoutShim});
  const Handle native = export_new();
  EXPECT_TRUE(can_read(with, native));
  EXPECT_TRUE(can_read(without, native));
  EXPECT_NE(without.attempt("open", export_new(kMiB)), CUDA_SUCCESS);
}

TEST_F(Ipc, AnImporterNeedsNoPool) {
  start();
  Importer importer({"HBMSHIM_POOL=off"});
  EXPECT_TRUE(can_read(importer, export_new()));
}

TEST_F(Ipc, ImportsOnAnotherDeviceAndUnderAnotherNumber) {
  start({"CUDASIM_DEVICES=1G,1G"});
  const Handle handle = export_new();
  Importer on_peer({}, 1);
  Importer reordered({"CUDA_VISIBLE_DEVICES=1,0"}, 1);
  Importer without_peer_access({"CUDASIM_NO_PEER=1"}, 1);
  EXPECT_TRUE(can_read(on_peer, handle));
  EXPECT_TRUE(can_read(reordered, handle));
  EXPECT_CU_EQ(without_peer_access.attempt("open", handle), CUDA_ERROR_PEER_ACCESS_UNSUPPORTED);
  EXPECT_EQ(without_peer_access.run("reservations"), 0U);
}

TEST_F(Ipc, OneFailedCallDoesNotCostHostMemoryItsExport) {
  start({"HBMSHIM_SPILL=256M", "HBMSHIM_LIMIT=256M"});
  Importer importer({"HBMSHIM_LIMIT"});
  cudasim_fail_once("cuMemCreate", 1, CUDA_ERROR_UNKNOWN);
  const Handle handle = export_new(300 * kMiB);
  ASSERT_EQ(cudasim_faults_fired(), 1U);
  ASSERT_TRUE(cudasim_is_on_host(fields_of(handle).address + 299 * kMiB));
  EXPECT_TRUE(can_read(importer, handle, 300 * kMiB));
}

TEST_F(Ipc, ImportsEndWithTheirContext) {
  start();
  const Handle handle = export_new();
  Importer importer;
  importer.run("open", handle);
  importer.run("reset");
  EXPECT_EQ(importer.run("mapped"), 0U);
  importer.run("start");
  EXPECT_TRUE(can_read(importer, handle));
}

}  // namespace
}  // namespace hbmshim::test
