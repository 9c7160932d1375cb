// The beginning and the end of contexts and of the process.
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "tests/contract/contract.h"
#include "tests/contract/description.h"

namespace hbmshim::test {
namespace {

using Contexts = Contract;

CUdeviceptr painted_block(size_t bytes, uint8_t value) {
  CUdeviceptr block = 0;
  EXPECT_CU(cuMemAlloc(&block, bytes));
  paint(block, kSmall, value);
  EXPECT_TRUE(holds(block, kSmall, value));
  return block;
}

// Two such blocks never fit at once.
size_t most_of_the_card() {
  size_t total = 0;
  EXPECT_CU(cuDeviceTotalMem(&total, 0));
  return total / 100 * 55;
}

void expect_gone(CUdeviceptr block) {
  EXPECT_CU_EQ(ask(CU_POINTER_ATTRIBUTE_BUFFER_ID, block).result, CUDA_ERROR_INVALID_VALUE);
}

void expect_passes_in_fork(const std::function<void()>& body) {
  std::fflush(stdout);
  const pid_t child = fork();
  ASSERT_GE(child, 0);
  if (child == 0) {
    alarm(10);
    body();
    std::fflush(stdout);
    _exit(testing::Test::HasFailure() ? 1 : 0);
  }
  int status = -1;
  EXPECT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
}

TEST_F(Contexts, DestroyingOneFreesItsBlocksAndNoOthers) {
  const CUdeviceptr survivor = scratch(kSmall);
  paint(survivor, kSmall, 1);
  CUcontext context = nullptr;
  ASSERT_CU(cuCtxCreate(&context, nullptr, 0, 0));
  const CUdeviceptr small = painted_block(kSmall, 2);
  const CUdeviceptr large = painted_block(most_of_the_card(), 3);
  EXPECT_CU(cuMemFreeAsync(painted_block(kLarge, 4), nullptr));
  EXPECT_CU(cuCtxDestroy(context));

  expect_gone(small);
  expect_gone(large);
  EXPECT_CU_EQ(cuMemFree(small), CUDA_ERROR_INVALID_VALUE);
  EXPECT_CU(cuMemFree(painted_block(most_of_the_card(), 5)));
  EXPECT_TRUE(holds(survivor, kSmall, 1));
}

TEST_F(Contexts, AReleaseThatIsNotTheLastKeepsTheBlocks) {
  const CUdeviceptr block = scratch(kSmall);
  paint(block, kSmall, 1);
  EXPECT_EQ(enter_primary_context(), primary());
  EXPECT_CU(cuDevicePrimaryCtxRelease(0));
  expect_described(block, {block, kSmall, primary()});
  EXPECT_TRUE(holds(block, kSmall, 1));
}

TEST(Lifetime, TheLastReleaseFreesEverything) {
  if (delegated()) return;
  for (uint8_t round = 1; round <= 2; ++round) {
    enter_primary_context();
    const CUdeviceptr block = painted_block(most_of_the_card(), round);
    EXPECT_CU(cuDevicePrimaryCtxRelease(0));
    unsigned flags = 0;
    int active = 1;
    EXPECT_CU(cuDevicePrimaryCtxGetState(0, &flags, &active));
    EXPECT_EQ(active, 0);
    expect_gone(block);
  }
}

TEST(Lifetime, AResetFreesBlocksButNoRawMappings) {
  if (delegated()) return;
  CUcontext context = enter_primary_context();
  const RawMapping raw;
  paint(raw.address(), kSmall, 1);
  const CUdeviceptr small = painted_block(kSmall, 2);
  const CUdeviceptr large = painted_block(most_of_the_card(), 3);
  EXPECT_CU(cuDevicePrimaryCtxReset(0));

  CUdeviceptr block = 0;
  size_t free = 0;
  EXPECT_CU_EQ(cuMemAlloc(&block, kSmall), CUDA_ERROR_CONTEXT_IS_DESTROYED);
  EXPECT_CU_EQ(cuMemGetInfo(&free, nullptr), CUDA_ERROR_CONTEXT_IS_DESTROYED);
  expect_gone(small);
  expect_gone(large);

  EXPECT_EQ(enter_primary_context(), context);
  EXPECT_CU_EQ(cuMemFree(large + 1), CUDA_ERROR_INVALID_VALUE);
  block = painted_block(most_of_the_card(), 4);
  expect_described(block, {block, most_of_the_card(), context});
  EXPECT_CU(cuMemFree(block));
  EXPECT_TRUE(holds(raw.address(), kSmall, 1));
}

TEST(Lifetime, AStickyErrorReachesEveryLaterCall) {
  if (delegated()) return;
  constexpr CUresult kSticky = CUDA_ERROR_ILLEGAL_ADDRESS;
  CUcontext context = enter_primary_context();
  const CUdeviceptr first = painted_block(kSmall, 1);
  const CUdeviceptr second = painted_block(kSmall, 2);
  EXPECT_CU(Kernels().illegal_access(new_stream()));
  // A free that does not wait cannot know yet.
  EXPECT_CU_EQ(free_makes_host_wait() ? cuMemFree(first) : cuCtxSynchronize(), kSticky);

  CUdeviceptr block = 0;
  size_t bytes = 0;
  EXPECT_CU_EQ(cuMemFree(first), kSticky);
  EXPECT_CU_EQ(cuMemAlloc(&block, 1), kSticky);
  EXPECT_CU_EQ(cuMemGetInfo(&bytes, &bytes), kSticky);
  EXPECT_CU_EQ(cuMemGetAddressRange(nullptr, &bytes, second), kSticky);
  EXPECT_CU(ask(CU_POINTER_ATTRIBUTE_BUFFER_ID, second).result);
  EXPECT_CU(cuDevicePrimaryCtxReset(0));
  EXPECT_CU_EQ(cuDevicePrimaryCtxRetain(&context, 0), kSticky);
  EXPECT_CU_EQ(cuMemAlloc(&block, 1), CUDA_ERROR_CONTEXT_IS_DESTROYED);
}

TEST(Lifetime, BeforeInitNothingWorksAndAForkIsFree) {
  if (delegated()) return;
  CUdeviceptr block = 0;
  size_t bytes = 0;
  EXPECT_CU_EQ(cuMemAlloc(&block, 1), CUDA_ERROR_NOT_INITIALIZED);
  EXPECT_CU_EQ(cuMemAllocPitch(&block, &bytes, 1, 1, 4), CUDA_ERROR_NOT_INITIALIZED);
  EXPECT_CU_EQ(cuMemFree(0), CUDA_ERROR_NOT_INITIALIZED);
  EXPECT_CU_EQ(cuMemGetInfo(&bytes, &bytes), CUDA_ERROR_NOT_INITIALIZED);
  expect_passes_in_fork([] {
    enter_primary_context();
    EXPECT_CU(cuMemFree(painted_block(kLarge, 1)));
  });

  EXPECT_CU(cuInit(0));
  EXPECT_CU_EQ(cuMemAlloc(&block, 1), CUDA_ERROR_INVALID_CONTEXT);
  EXPECT_CU(cuMemFree(0));
  EXPECT_CU_EQ(cuMemFree(kWildAddress), CUDA_ERROR_INVALID_VALUE);
  const RawMapping raw;
  expect_described(raw.address(),
                   {raw.address(), RawMapping::kChunk, nullptr, Description::Kind::kRawMapping});
}

TEST(Lifetime, AForkAfterInitCanOnlyExec) {
  if (delegated()) return;
  enter_primary_context();
  const CUdeviceptr inherited = painted_block(kSmall, 1);
  expect_passes_in_fork([&] {
    CUdeviceptr block = 0;
    EXPECT_CU_EQ(cuMemAlloc(&block, 1), CUDA_ERROR_NOT_INITIALIZED);
    EXPECT_CU_EQ(cuMemFree(inherited), CUDA_ERROR_NOT_INITIALIZED);
    EXPECT_CU_EQ(cuInit(0), CUDA_ERROR_NOT_INITIALIZED);
  });
  expect_passes_in_fork([] {
    execl("/proc/self/exe", "contract_tests", "--gtest_filter=-*", "--gtest_list_tests", nullptr);
    ADD_FAILURE() << "exec failed";
  });
  EXPECT_TRUE(holds(inherited, kSmall, 1));
  EXPECT_CU(cuMemFree(inherited));
}

// The process ends right after its first allocations, while a pool is still being mapped.
TEST(Lifetime, ExitHandlersMayFree) {
  if (delegated()) return;
  static CUdeviceptr early = 0;
  static CUdeviceptr late = 0;
  // This one runs after any handler that the driver registers.
  std::atexit([] {
    const CUresult result = cuMemFree(early);
    if (result != CUDA_SUCCESS && result != CUDA_ERROR_DEINITIALIZED) _exit(101);
  });
  enter_primary_context();
  EXPECT_CU(cuMemAlloc(&early, kSmall));
  EXPECT_CU(cuMemAlloc(&late, kLarge));
  std::atexit([] {
    if (cuMemFree(late) != CUDA_SUCCESS) _exit(102);
  });
}

}  // namespace
}  // namespace hbmshim::test
