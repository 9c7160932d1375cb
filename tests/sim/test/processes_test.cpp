// The simulator's environment, its life cycle, and what processes share.
#include <fcntl.h>
#include <unistd.h>

#include <csignal>

#include "tests/support/child_process.h"
#include "tests/support/cuda_test.h"

namespace hbmshim::test {
namespace {

struct Puppet : ChildProcess {
  explicit Puppet(const std::vector<std::string>& changes = {})
      : ChildProcess({PUPPET}, changes, Stderr::kCapture) {}
};

class SimSharedCard : public testing::Test {
 protected:
  void TearDown() override { unlink(file_.c_str()); }

  std::string file_ = testing::TempDir() + "cudasim-state-" + std::to_string(getpid());
  std::vector<std::string> environment_{"CUDASIM_DEVICES=4G", "CUDASIM_STATE=" + file_};
};

TEST_F(SimSharedCard, StoppedProcessKeepsItsMemoryAndKilledOneLosesIt) {
  Puppet first(environment_);
  Puppet second(environment_);
  ASSERT_EQ(first.ask("use 0"), "0");
  ASSERT_EQ(first.ask("allocate-gib 2"), "0");
  first.signal(SIGSTOP);
  ASSERT_EQ(second.ask("use 0"), "0");
  EXPECT_EQ(second.ask("allocate-gib 1"), "0");
  EXPECT_EQ(second.ask("allocate-gib 2"), std::to_string(CUDA_ERROR_OUT_OF_MEMORY));
  EXPECT_EQ(second.ask("nvml"), "4G 2");

  first.signal(SIGKILL);
  ASSERT_EQ(first.wait(), 128 + SIGKILL);
  EXPECT_EQ(second.ask("allocate-gib 2"), "0");
  EXPECT_EQ(second.ask("nvml"), "4G 1");

  Puppet heir_of_the_slot(environment_);
  ASSERT_EQ(heir_of_the_slot.ask("use 0"), "0");
}

TEST(SimDevices, VisibleDevicesReorderCudaButNotNvml) {
  const std::string cards = "CUDASIM_DEVICES=1G,2G,3G";
  EXPECT_EQ(Puppet({cards, "CUDA_VISIBLE_DEVICES"}).ask("devices"), "1G2G3G");
  EXPECT_EQ(Puppet({cards, "CUDA_VISIBLE_DEVICES=GPU-51d00001,7,0"}).ask("devices"), "2G");
  EXPECT_EQ(Puppet({cards, "CUDA_VISIBLE_DEVICES="}).ask("devices"), "error 100");

  Puppet reordered({cards, "CUDA_VISIBLE_DEVICES=2,0"});
  EXPECT_EQ(reordered.ask("devices"), "3G1G");
  ASSERT_EQ(reordered.ask("use 0"), "0");
  EXPECT_EQ(reordered.ask("nvml"), "1G 0");
  ASSERT_EQ(reordered.ask("use 1"), "0");
  EXPECT_EQ(reordered.ask("nvml"), "1G 1");
}

TEST(SimDevices, OldDriverRefusesNewerCalls) {
  Puppet puppet({"CUDASIM_DRIVER_VERSION=12020"});
  ASSERT_EQ(puppet.ask("use 0"), "0");
  EXPECT_EQ(puppet.ask("wait-for-context-event"), std::to_string(CUDA_ERROR_NOT_SUPPORTED));
}

TEST(SimLifeCycle, RefusesCallsInAForkedChildAndAfterExit) {
  Puppet puppet;
  ASSERT_EQ(puppet.ask("call-at-exit"), "0");
  ASSERT_EQ(puppet.ask("use 0"), "0");
  EXPECT_EQ(puppet.ask("fork"), std::to_string(CUDA_ERROR_NOT_INITIALIZED));
  puppet.close_input();
  EXPECT_EQ(puppet.read_line(), std::to_string(CUDA_ERROR_DEINITIALIZED));
  EXPECT_EQ(puppet.wait(), 0);
}

TEST(SimLifeCycle, AbortsIfACallIsInFlightAtExit) {
  Puppet puppet;
  ASSERT_EQ(puppet.ask("use 0"), "0");
  ASSERT_EQ(puppet.ask("leave-call-in-flight"), "1");
  puppet.close_input();
  EXPECT_EQ(puppet.wait(), 128 + SIGABRT);
}

TEST(SimLifeCycle, ExitWaitsForACallInFlightIfAsked) {
  Puppet puppet({"CUDASIM_EXIT_WAITS=1"});
  ASSERT_EQ(puppet.ask("use 0"), "0");
  ASSERT_EQ(puppet.ask("finish-call-slowly"), "1");
  puppet.close_input();
  EXPECT_EQ(puppet.wait(), 0);
}

using SimSharing = CudaTest;

TEST_F(SimSharing, IpcHandleOpensUntilTheBlockIsFreed) {
  CUdeviceptr block = 0;
  CUipcMemHandle handle{};
  ASSERT_CU(cuMemAlloc(&block, 4 * kMiB));
  ASSERT_CU(cuMemsetD32(block, 77, 1));
  ASSERT_CU(cuCtxSynchronize());
  ASSERT_CU(cuIpcGetMemHandle(&handle, block));
  std::string open = "open";
  for (const char byte : handle.reserved) open.append(" ").append(std::to_string(byte & 0xff));

  Puppet importer;
  ASSERT_EQ(importer.ask("use 0"), "0");
  EXPECT_EQ(importer.ask(open), "77");
  ASSERT_CU(cuMemFree(block));
  EXPECT_EQ(importer.ask(open), "error 1");
}

TEST_F(SimSharing, ExportedMemoryLivesUntilItsLastHolderEnds) {
  constexpr size_t kBytes = 2 * kMiB;
  const CUmemAllocationProp properties{CU_MEM_ALLOCATION_TYPE_PINNED,
                                       CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
                                       {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
  const CUmemAccessDesc access{properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  const auto free_bytes = [] {
    size_t bytes = 0;
    EXPECT_CU(cuMemGetInfo(&bytes, nullptr));
    return bytes;
  };
  const size_t before = free_bytes();
  CUmemGenericAllocationHandle handle = 0;
  CUdeviceptr address = 0;
  int descriptor = -1;
  ASSERT_CU(cuMemCreate(&handle, kBytes, &properties, 0));
  ASSERT_CU(cuMemAddressReserve(&address, kBytes, 0, 0, 0));
  ASSERT_CU(cuMemMap(address, kBytes, 0, handle, 0));
  ASSERT_CU(cuMemSetAccess(address, kBytes, &access, 1));
  ASSERT_CU(cuMemsetD32(address, 99, 1));
  ASSERT_CU(cuCtxSynchronize());
  ASSERT_CU(cuMemExportToShareableHandle(&descriptor, handle, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0));
  ASSERT_CU(cuMemUnmap(address, kBytes));
  ASSERT_CU(cuMemAddressFree(address, kBytes));
  ASSERT_CU(cuMemRelease(handle));

  fcntl(descriptor, F_SETFD, 0);
  Puppet importer;
  close(descriptor);
  ASSERT_EQ(importer.ask("use 0"), "0");
  EXPECT_EQ(importer.ask("import " + std::to_string(descriptor)), "99");
  EXPECT_EQ(free_bytes(), before - kBytes);
  importer.close_input();
  ASSERT_EQ(importer.wait(), 0);
  EXPECT_EQ(free_bytes(), before);
}

}  // namespace
}  // namespace hbmshim::test
