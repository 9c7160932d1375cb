// The kernel by which swap tells that a page has changed.
#include "shim/swap/digest.h"

#include <random>
#include <set>
#include <utility>

#include "tests/contract/contract.h"

namespace hbmshim::test {
namespace {

using swap::Digest;
using swap::kPageWords;
using Words = std::vector<uint32_t>;

class PageDigest : public Contract {
 protected:
  void SetUp() override {
    Contract::SetUp();
    CUlinkState state = nullptr;
    std::string source = swap::kDigestPtx;
    void* image = nullptr;
    size_t bytes = 0;
    ASSERT_CU(cuLinkCreate(0, nullptr, nullptr, &state));
    ASSERT_CU(cuLinkAddData(state, CU_JIT_INPUT_PTX, source.data(), source.size() + 1, "digest", 0, nullptr,
                            nullptr));
    ASSERT_CU(cuLinkComplete(state, &image, &bytes));
    ASSERT_CU(cuModuleLoadData(&module_, image));
    ASSERT_CU(cuLinkDestroy(state));
    ASSERT_CU(cuModuleGetFunction(&kernel_, module_, swap::kDigestKernel));
    page_ = scratch(kPageBytes);
    key_on_card_ = scratch(key_.size() * 4);
    list_ = scratch(sizeof page_);
    result_ = scratch(sizeof(Digest));
    ASSERT_CU(cuMemcpyHtoD(key_on_card_, key_.data(), key_.size() * 4));
    ASSERT_CU(cuMemcpyHtoD(list_, &page_, sizeof page_));
  }
  void TearDown() override {
    if (module_ != nullptr) {
      EXPECT_CU(cuModuleUnload(module_));
    }
    Contract::TearDown();
  }

  Words random_words(size_t count) {
    Words words(count);
    for (uint32_t& word : words) word = random_();
    return words;
  }

  Digest digest_of(const Words& page) {
    Digest digest;
    std::array<void*, 3> arguments = {&list_, &key_on_card_, &result_};
    EXPECT_CU(cuMemcpyHtoD(page_, page.data(), kPageBytes));
    EXPECT_CU(cuMemsetD8(result_, 0, sizeof digest));
    EXPECT_CU(
        cuLaunchKernel(kernel_, 1, 1, 1, swap::kDigestThreads, 1, 1, 0, nullptr, arguments.data(), nullptr));
    EXPECT_CU(cuMemcpyDtoH(&digest, result_, sizeof digest));
    return digest;
  }

  std::mt19937 random_{1};
  const Words key_ = random_words(swap::kKeyWords);

 private:
  CUmodule module_ = nullptr;
  CUfunction kernel_ = nullptr;
  CUdeviceptr page_ = 0;
  CUdeviceptr key_on_card_ = 0;
  CUdeviceptr list_ = 0;
  CUdeviceptr result_ = 0;
};

// The bound on collisions is proven for this formula.
TEST_F(PageDigest, IsNhWithAToeplitzKey) {
  const Words page = random_words(kPageWords);
  Digest expected{.bits = 0xffffffff};
  for (size_t j = 0; j < expected.sums.size(); ++j) {
    for (size_t i = 0; i < kPageWords; i += 2)
      expected.sums[j] += uint64_t{page[i] + key_[i + 2 * j]} * uint32_t{page[i + 1] + key_[i + 2 * j + 1]};
  }
  EXPECT_TRUE(digest_of(page) == expected);
}

TEST_F(PageDigest, ChangesWithOneBitAndWithExchangedWords) {
  Words page(kPageWords);
  EXPECT_TRUE(digest_of(page).is_zero());
  std::set<std::array<uint64_t, 4>> seen = {digest_of(page).sums};
  const auto expect_new = [&] {
    const Digest digest = digest_of(page);
    EXPECT_TRUE(seen.insert(digest.sums).second && !digest.is_zero());
  };
  for (const size_t word :
       {size_t{0}, size_t{1}, size_t{2}, size_t{3}, size_t{1023}, size_t{1024}, kPageWords - 1}) {
    for (const uint32_t bit : {0, 31}) {
      page[word] = 1U << bit;
      expect_new();
    }
    page[word] = 0;
  }
  page[0] = 11;
  for (const size_t other : {size_t{1}, size_t{2}, size_t{4}, size_t{1024}, kPageWords - 2}) {
    page[other] = 22;
    expect_new();
    std::swap(page[0], page[other]);
    expect_new();
    page[0] = std::exchange(page[other], 0);
  }
}

}  // namespace
}  // namespace hbmshim::test
