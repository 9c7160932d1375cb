// The digest by which a page is known: NH, the hash inside UMAC, four times over with a Toeplitz key.
//
// For word pairs (m[i], m[i+1]) with even i, sum j is the sum of (m[i] + k[i+2j]) * (m[i+1] + k[i+2j+1]),
// with 32-bit additions and 64-bit products. Two different pages have the same four sums for at most one key
// in 2^128 (Black, Halevi, Krawczyk, Krovetz and Rogaway, "UMAC", 1999, theorem 2). The key is random, and
// never leaves the process.
#pragma once

#include <array>
#include <compare>
#include <cstdint>

namespace hbmshim::swap {

inline constexpr std::size_t kPageWords = (std::size_t{2} << 20) / sizeof(std::uint32_t);
inline constexpr std::size_t kKeyWords = kPageWords + 8;

struct Digest {
  std::array<std::uint64_t, 4> sums{};
  std::uint64_t bits = 0;  // the OR of all words, so that a page of zeros is known for certain

  bool is_zero() const { return bits == 0; }
  auto operator<=>(const Digest&) const = default;
};

// digest_pages(const CUdeviceptr* pages, const uint32_t* key, Digest* digests), with one block for each page.
// The digests must be zero before. It is PTX, so that the library builds without nvcc.
inline constexpr const char* kDigestKernel = "digest_pages";
inline constexpr unsigned kDigestThreads = 256;
inline constexpr const char* kDigestPtx = R"(
.version 6.0
.target sm_52
.address_size 64
.visible .entry digest_pages(.param .u64 pages, .param .u64 key, .param .u64 digests)
{
  .reg .pred %more;
  .reg .u32 %n, %m<4>, %k<10>, %a, %b, %bits;
  .reg .u64 %block, %at, %page, %key, %end, %out, %s<4>;

  mov.u32 %n, %ctaid.x;
  cvt.u64.u32 %block, %n;
  ld.param.u64 %at, [pages];
  mad.lo.u64 %at, %block, 8, %at;
  ld.global.u64 %page, [%at];
  add.u64 %end, %page, 2097152;
  ld.param.u64 %key, [key];
  mov.u32 %n, %tid.x;
  mad.wide.u32 %page, %n, 16, %page;
  mad.wide.u32 %key, %n, 16, %key;
  mov.u64 %s0, 0;
  mov.u64 %s1, 0;
  mov.u64 %s2, 0;
  mov.u64 %s3, 0;
  mov.u32 %bits, 0;
next:
  ld.global.cs.v4.u32 {%m0, %m1, %m2, %m3}, [%page];
  ld.global.nc.v4.u32 {%k0, %k1, %k2, %k3}, [%key];
  ld.global.nc.v4.u32 {%k4, %k5, %k6, %k7}, [%key+16];
  ld.global.nc.v2.u32 {%k8, %k9}, [%key+32];
  add.u32 %a, %m0, %k0; add.u32 %b, %m1, %k1; mad.wide.u32 %s0, %a, %b, %s0;
  add.u32 %a, %m2, %k2; add.u32 %b, %m3, %k3; mad.wide.u32 %s0, %a, %b, %s0;
  add.u32 %a, %m0, %k2; add.u32 %b, %m1, %k3; mad.wide.u32 %s1, %a, %b, %s1;
  add.u32 %a, %m2, %k4; add.u32 %b, %m3, %k5; mad.wide.u32 %s1, %a, %b, %s1;
  add.u32 %a, %m0, %k4; add.u32 %b, %m1, %k5; mad.wide.u32 %s2, %a, %b, %s2;
  add.u32 %a, %m2, %k6; add.u32 %b, %m3, %k7; mad.wide.u32 %s2, %a, %b, %s2;
  add.u32 %a, %m0, %k6; add.u32 %b, %m1, %k7; mad.wide.u32 %s3, %a, %b, %s3;
  add.u32 %a, %m2, %k8; add.u32 %b, %m3, %k9; mad.wide.u32 %s3, %a, %b, %s3;
  or.b32 %a, %m0, %m1; or.b32 %b, %m2, %m3; or.b32 %a, %a, %b; or.b32 %bits, %bits, %a;
  add.u64 %page, %page, 4096;
  add.u64 %key, %key, 4096;
  setp.lt.u64 %more, %page, %end;
  @%more bra next;

  ld.param.u64 %out, [digests];
  mad.lo.u64 %out, %block, 40, %out;
  red.global.add.u64 [%out], %s0;
  red.global.add.u64 [%out+8], %s1;
  red.global.add.u64 [%out+16], %s2;
  red.global.add.u64 [%out+24], %s3;
  red.global.or.b32 [%out+32], %bits;
  ret;
}
)";

static_assert(sizeof(Digest) == 40 && kDigestThreads * 16 == 4096);

}  // namespace hbmshim::swap
