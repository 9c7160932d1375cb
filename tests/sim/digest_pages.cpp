#include "tests/sim/digest_pages.h"

#include <cstring>

#include "shim/swap/digest.h"
#include "tests/sim/memory.h"

namespace cudasim {
namespace {

using hbmshim::swap::Digest;
using hbmshim::swap::kPageWords;

// The tests' pages are mostly zero, so the share of a part of zeros is worked out only once.
constexpr size_t kPartWords = 1024;
constexpr std::array<uint32_t, kPartWords> kZeroPart{};

[[gnu::no_sanitize("address", "thread", "undefined")]] Digest digest_part(const uint32_t* words,
                                                                          const uint32_t* key) {
  Digest part;
  uint64_t* const sums = part.sums.data();
  for (size_t i = 0; i < kPartWords; i += 2) {
    for (size_t j = 0; j < 4; ++j)
      sums[j] += uint64_t{words[i] + key[i + 2 * j]} * uint32_t{words[i + 1] + key[i + 2 * j + 1]};
    part.bits |= words[i] | words[i + 1];
  }
  return part;
}

}  // namespace

Work digest_pages(CUdeviceptr pages, CUdeviceptr key, CUdeviceptr digests, size_t count) {
  const auto run = [=](const Context& context) {
    const MemoryView memory(context, Agent::kKernel);
    std::vector<uint32_t> key_words(hbmshim::swap::kKeyWords);
    memory.read(key, key_words.data(), key_words.size() * 4);
    std::vector<Digest> of_zeros;
    for (size_t at = 0; at < kPageWords; at += kPartWords)
      of_zeros.push_back(digest_part(kZeroPart.data(), &key_words[at]));

    std::vector<uint32_t> words(kPageWords);
    for (size_t i = 0; i < count; ++i) {
      CUdeviceptr page = 0;
      Digest digest;
      memory.read(pages + i * sizeof page, &page, sizeof page);
      memory.read(page, words.data(), words.size() * 4);
      memory.read(digests + i * sizeof digest, &digest, sizeof digest);
      for (size_t at = 0; at < kPageWords; at += kPartWords) {
        const bool is_zero = std::memcmp(&words[at], kZeroPart.data(), sizeof kZeroPart) == 0;
        const Digest part = is_zero ? of_zeros[at / kPartWords] : digest_part(&words[at], &key_words[at]);
        for (size_t j = 0; j < 4; ++j) digest.sums[j] += part.sums[j];
        digest.bits |= part.bits;
      }
      memory.write(digests + i * sizeof digest, &digest, sizeof digest);
    }
    return true;
  };
  return {run, {{digests, count * sizeof(Digest)}}};
}

}  // namespace cudasim
