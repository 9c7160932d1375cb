// The one way in which sizes are written for people.
#include <gtest/gtest.h>

#include <limits>
#include <locale>

#include "shim/base/units.h"
#include "text/size.h"

namespace hbmshim {
namespace {

TEST(SizeText, IsExactBelowOneKiB) {
  EXPECT_EQ(size_text(0), "0 B");
  EXPECT_EQ(size_text(1), "1 B");
  EXPECT_EQ(size_text(512), "512 B");
  EXPECT_EQ(size_text(1023), "1023 B");
}

TEST(SizeText, HasOneDecimalInEachLargerUnit) {
  EXPECT_EQ(size_text(1024), "1.0 KiB");
  EXPECT_EQ(size_text(1536), "1.5 KiB");
  EXPECT_EQ(size_text(kMiB), "1.0 MiB");
  EXPECT_EQ(size_text(3 * kMiB), "3.0 MiB");
  EXPECT_EQ(size_text(512 * kMiB), "512.0 MiB");
  EXPECT_EQ(size_text(kGiB), "1.0 GiB");
  EXPECT_EQ(size_text(1536 * kMiB), "1.5 GiB");
  EXPECT_EQ(size_text(kGiB << 10), "1.0 TiB");
  EXPECT_EQ(size_text(kGiB << 20), "1.0 PiB");
  EXPECT_EQ(size_text(kGiB << 30), "1.0 EiB");
}

TEST(SizeText, RoundsToTheNearestTenthAndHalvesUp) {
  EXPECT_EQ(size_text(1279), "1.2 KiB");
  EXPECT_EQ(size_text(1280), "1.3 KiB");
  EXPECT_EQ(size_text(10 * kMiB - 1), "10.0 MiB");
}

TEST(SizeText, TakesTheNextUnitWhenRoundingReaches1024) {
  EXPECT_EQ(size_text(1023 * kMiB + kMiB * 94 / 100), "1023.9 MiB");
  EXPECT_EQ(size_text(1023 * kMiB + kMiB * 96 / 100), "1.0 GiB");
  EXPECT_EQ(size_text(kMiB - 52), "1023.9 KiB");
  EXPECT_EQ(size_text(kMiB - 51), "1.0 MiB");
  EXPECT_EQ(size_text((kGiB << 10) - 1), "1.0 TiB");
  EXPECT_EQ(size_text((kGiB << 30) - 1), "1.0 EiB");
}

TEST(SizeText, TakesTheLargestValue) {
  EXPECT_EQ(size_text(std::numeric_limits<std::uint64_t>::max()), "16.0 EiB");
}

TEST(MibFigure, RoundsToTheNearestWholeMiBAndHalvesUp) {
  EXPECT_EQ(mib_figure(0), "0");
  EXPECT_EQ(mib_figure(kMiB / 2 - 1), "0");
  EXPECT_EQ(mib_figure(kMiB / 2), "1");
  EXPECT_EQ(mib_figure(kMiB + kMiB / 2 - 1), "1");
  EXPECT_EQ(mib_figure(80 * kGiB), "81920");
  EXPECT_EQ(mib_figure(std::numeric_limits<std::uint64_t>::max()), "17592186044416");
}

TEST(SizeText, KeepsThePointInAnotherLocale) {
  struct Commas : std::numpunct<char> {
    char do_decimal_point() const override { return ','; }
    std::string do_grouping() const override { return "\3"; }
  };
  const std::locale earlier = std::locale::global(std::locale(std::locale::classic(), new Commas));
  EXPECT_EQ(size_text(1000 * kMiB + kMiB / 2), "1000.5 MiB");
  std::locale::global(earlier);
}

}  // namespace
}  // namespace hbmshim
