// A pool tells for each extent who else can reach its memory. It runs on the simulated driver.
#include <gtest/gtest.h>

#include "shim/driver/api.h"
#include "shim/pool/pool.h"

namespace hbmshim::pool {
namespace {

class ExtentPins : public testing::Test {
 protected:
  using Each = std::vector<int>;
  static constexpr std::uint64_t kChunk = 8 * kMiB;

  void SetUp() override {
    driver::resolve_api(driver::library(driver::Library::kCuda, driver::Load::kLoad));
    CUcontext context = nullptr;
    ASSERT_EQ(::cuInit(0), CUDA_SUCCESS);
    ASSERT_EQ(::cuDevicePrimaryCtxRetain(&context, 0), CUDA_SUCCESS);
    ASSERT_EQ(::cuCtxSetCurrent(context), CUDA_SUCCESS);
    std::string why_not;
    auto backing = Backing::reserve(0, {kGiB, kChunk, 512}, why_not);
    ASSERT_NE(backing, nullptr) << why_not;
    pool_.emplace(std::move(backing), no_quota_, Pool::Options{kGiB});
    // The two share the second of three chunks.
    front_ = pool_->map_and_allocate(3 * kChunk, this);
    pool_->release(pool_->retire(front_).value());
    ASSERT_EQ(pool_->allocate(kChunk + kChunk / 2, this), front_);
    back_ = pool_->allocate(kChunk + kChunk / 2, &back_);
    ASSERT_EQ(back_, front_ + kChunk + kChunk / 2);
  }

  Each pins(std::uint64_t chunks = 3) const {
    Each found;
    for (const Extent& extent : pool_->extents(front_, chunks * kChunk)) found.push_back(extent.pins);
    return found;
  }

  quota::DeviceQuota no_quota_;
  std::optional<Pool> pool_;
  CUdeviceptr front_ = 0;
  CUdeviceptr back_ = 0;
};

TEST_F(ExtentPins, AreThoseOfAllBlocksThatTouchIt) {
  EXPECT_EQ(pins(), (Each{0, 0, 0}));
  pool_->set_pin(front_, heap::kIpcExport, true);
  pool_->set_pin(back_, heap::kSyncMemops, true);
  EXPECT_EQ(pins(), (Each{heap::kIpcExport, heap::kIpcExport | heap::kSyncMemops, heap::kSyncMemops}));
  pool_->set_pin(back_, heap::kSyncMemops, false);
  EXPECT_EQ(pins(), (Each{heap::kIpcExport, heap::kIpcExport, 0}));
}

TEST_F(ExtentPins, LastUntilTheirBlockIsReleased) {
  pool_->set_pin(front_, heap::kDmaBuf, true);
  pool_->revive(pool_->retire(front_).value());
  const heap::Block block = pool_->retire(front_).value();
  EXPECT_EQ(pins(), (Each{heap::kDmaBuf, heap::kDmaBuf, 0}));
  pool_->release(block);
  EXPECT_EQ(pins(), (Each{0, 0, 0}));
}

TEST_F(ExtentPins, GoWithTheirBlocksContext) {
  pool_->set_pin(front_, heap::kIpcExport, true);
  pool_->set_pin(back_, heap::kDmaBuf, true);
  pool_->release_all_of(this);
  EXPECT_EQ(pins(), (Each{0, heap::kDmaBuf, heap::kDmaBuf}));
}

TEST_F(ExtentPins, IncludeTheSecondMappingOfAGrowableBuffer) {
  std::vector<heap::Block> taken;
  CUdeviceptr alias = 0;
  ASSERT_EQ(driver::cuMemAddressReserve(&alias, pool_->geometry().chunk_bytes, 0, 0, 0), CUDA_SUCCESS);
  ASSERT_EQ(pool_->take_whole_chunks(1, this, alias, taken), CUDA_SUCCESS);
  EXPECT_EQ(pins(4), (Each{0, 0, 0, heap::kSecondMapping}));
  EXPECT_EQ(pool_->return_whole_chunks(taken, false), CUDA_SUCCESS);
  EXPECT_EQ(pins(4), (Each{0, 0, 0, 0}));
}

}  // namespace
}  // namespace hbmshim::pool
