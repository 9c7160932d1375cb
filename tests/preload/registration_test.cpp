// Where nvidia-peermem or gdrcopy may register a block, it lies in one handle.
#include <random>

#include "tests/preload/support/shim_test.h"

namespace hbmshim::test {
namespace {

class Registration : public ShimTest {
 protected:
  // Of blocks of seeded sizes, some of which are freed again.
  static int count_refused() {
    std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed,cert-msc51-cpp): the same each time
    int refused = 0;
    for (int i = 0; i < 400; ++i) {
      const size_t bytes = 1 + random() % (size_t{1} << (12 + random() % 15));
      const CUdeviceptr block = allocate(bytes);
      refused += 1 - cudasim_can_register(block, bytes);
      if (random() % 2 == 0) MUST(cuMemFree(block));
    }
    return refused;
  }
};

TEST_F(Registration, WorksForEveryBlock) {
  start({"CUDASIM_DEVICES=16G", "HBMSHIM_POOL=auto", "HBMSHIM_RDMA=1"});
  EXPECT_EQ(count_refused(), 0);
  EXPECT_TRUE(in_pool(allocate(kMiB)));
  EXPECT_LT(settled_pool(), 256 * kMiB) << "nothing is mapped ahead for blocks that the driver serves";
}

TEST_F(Registration, FailsAcrossChunksIfTheUserRulesItOut) {
  start({"CUDASIM_DEVICES=16G", "HBMSHIM_RDMA=0"});
  EXPECT_GT(count_refused(), 0);
}

}  // namespace
}  // namespace hbmshim::test
