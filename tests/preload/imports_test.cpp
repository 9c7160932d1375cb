// What an importer maps of the exporter's chunks, and for how long.
#include "tests/preload/support/shim_test.h"

namespace hbmshim::test {
namespace {

class Imports : public ShimTest {
 protected:
  static constexpr size_t kCard = 16 * kGiB;
  static constexpr size_t kSmall = 4 * kKiB;

  struct Shared {
    uint64_t block;
    uint64_t import;
  };

  void SetUp() override {
    ShimTest::SetUp();
    set({"CUDASIM_DEVICES=16G"});
    exporter_.emplace(Settings{"HBMSHIM_POOL=256M"}).run("start");
    importer_.emplace().run("start");
  }

  Shared share(size_t bytes, uint64_t seed) {
    const uint64_t block = exporter_->run("allocate", {bytes});
    exporter_->run("stamp", {block, bytes, seed});
    exporter_->run("export", {block});
    return {block, importer_->run("open", exporter_->reply())};
  }

  bool reads(const Shared& shared, size_t bytes, uint64_t seed) {
    return importer_->run("has_stamp", {shared.import, bytes, seed}) != 0;
  }

  std::optional<Puppet> exporter_;
  std::optional<Puppet> importer_;
};

TEST_F(Imports, OfOneChunkShareOneMappingUntilTheLastIsClosed) {
  std::vector<Shared> all(300);
  for (uint64_t i = 0; i < all.size(); ++i) all[i] = share(kSmall, i);
  EXPECT_EQ(exporter_->run("chunks_exported"), 1U);
  EXPECT_EQ(importer_->run("reservations"), 1U);

  for (uint64_t i = 0; i < all.size(); ++i) {
    EXPECT_TRUE(reads(all[i], kSmall, i));
    importer_->run("range", {all[i].import + 100});
    EXPECT_EQ(importer_->reply(), (Puppet::Numbers{all[i].import, kSmall}));
    importer_->run("close", {all[i].import});
    EXPECT_NE(importer_->attempt("range", {all[i].import}), CUDA_SUCCESS);
  }
  EXPECT_EQ(importer_->run("reserved"), 0U);
  EXPECT_EQ(importer_->run("mapped"), 0U);
}

TEST_F(Imports, OfSmallBlocksInAChunkThatIsMappedAskNobody) {
  share(kSmall, 1);
  const uint64_t block = exporter_->run("allocate", {kSmall});
  exporter_->run("stamp", {block, kSmall, 2});
  exporter_->run("export", {block});
  const Puppet::Numbers handle = exporter_->reply();
  for (const size_t word : {2, 3, 4, 6, 7}) {  // the secret, the chunk, the address and the size
    Puppet::Numbers changed = handle;
    changed[word] ^= uint64_t{1} << 40;
    EXPECT_CU_EQ(importer_->attempt("open", changed), CUDA_ERROR_INVALID_VALUE) << word;
  }
  exporter_->stop();
  EXPECT_TRUE(reads({block, importer_->run("open", handle)}, kSmall, 2));
}

// UCX closes the old one only when it meets the new one.
TEST_F(Imports, OfTwoBlocksAtOneAddressAreApart) {
  const Shared old = share(2 * kMiB, 1);
  exporter_->run("free", {old.block});
  const Shared fresh = share(2 * kMiB, 2);
  ASSERT_EQ(fresh.block, old.block);
  EXPECT_NE(fresh.import, old.import);
  importer_->run("close", {old.import});
  EXPECT_TRUE(reads(fresh, 2 * kMiB, 2));
}

TEST_F(Imports, ThatOutliveTheirBlocksLeaveTheCardAndCanStillBeRead) {
  const Shared stale = share(2 * kMiB, 1);
  ASSERT_GT(importer_->run("mapped"), 2 * kMiB);
  exporter_->run("free", {stale.block});

  start({"HBMSHIM_POOL=off"});
  const size_t all_but_contexts = kCard - 3 * 66 * kMiB;
  EXPECT_TRUE(eventually([&] { return try_allocate(all_but_contexts - 4 * kMiB) == CUDA_SUCCESS; }));
  EXPECT_EQ(importer_->run("mapped"), 2 * kMiB);
  EXPECT_EQ(importer_->run("mapped_on_host"), 2 * kMiB);
  EXPECT_TRUE(reads(stale, 2 * kMiB, 1));
  importer_->run("close", {stale.import});
  EXPECT_EQ(importer_->run("mapped"), 0U);
  EXPECT_EQ(importer_->run("reserved"), 0U);
}

}  // namespace
}  // namespace hbmshim::test
