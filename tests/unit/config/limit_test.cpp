#include "shim/config/limit.h"

#include <gtest/gtest.h>

#include "tests/unit/config/environment_test.h"

namespace hbmshim::config {
namespace {

constexpr const char* kCard = "0a1b2c3d-4e5f-6071-8293-a4b5c6d7e8f9";
constexpr const char* kOtherCard = "ffffffff-4e5f-6071-8293-a4b5c6d7e8f9";

std::optional<std::uint64_t> limit_of(const std::string& text, int ordinal, const std::string& uuid = kCard) {
  const std::optional<Limit> limit = parse_limit(text);
  EXPECT_TRUE(limit) << text;
  return limit.value_or(Limit{}).bytes_for(ordinal, uuid, gibibytes(80));
}

TEST(Limits, ABareAmountIsForEveryDevice) {
  EXPECT_EQ(limit_of("20G", 3), gibibytes(20));
  EXPECT_EQ(limit_of("20G", -1), gibibytes(20));
  EXPECT_EQ(limit_of("25%", 0), gibibytes(20));
  EXPECT_EQ(limit_of("100 %", 0), gibibytes(80));
  EXPECT_EQ(limit_of("None", 0), std::nullopt);
}

TEST(Limits, OrdinalsNameTheirDevicesOnly) {
  EXPECT_EQ(limit_of("0=20G,1=8G", 0), gibibytes(20));
  EXPECT_EQ(limit_of("0 = 20 GiB , 1 = 10%", 1), gibibytes(8));
  EXPECT_EQ(limit_of("0=20G,1=8G", 2), std::nullopt);
  EXPECT_EQ(limit_of("0=20G,1=8G", -1), std::nullopt);
}

TEST(Limits, AUuidMatchesInAnySpelling) {
  for (const std::string prefix : {"GPU-", "mig-", ""}) {
    const std::string text = prefix + "0A1B2C3D-4E5F-6071-8293-A4B5C6D7E8F9=20G";
    EXPECT_EQ(parse_limit(text), (Limit{{{.uuid = kCard, .bytes = gibibytes(20)}}}));
    EXPECT_EQ(limit_of(text, -1, prefix + kCard), gibibytes(20));
    EXPECT_EQ(limit_of(text, 0, kOtherCard), std::nullopt);
  }
}

TEST(Limits, ANamedDeviceLeavesTheDefault) {
  for (const char* text : {"4G,1=50%", "1=50%,4G"}) {
    EXPECT_EQ(limit_of(text, 0), gibibytes(4));
    EXPECT_EQ(limit_of(text, 1), gibibytes(40));
  }
}

TEST(Limits, ADeviceNamedBothWaysGetsTheSmaller) {
  const std::string card = std::string("GPU-") + kCard;
  EXPECT_EQ(limit_of("0=2G," + card + "=3G", 0), gibibytes(2));
  EXPECT_EQ(limit_of("0=4G," + card + "=3G", 0), gibibytes(3));
}

TEST(Limits, MistakesAreRefused) {
  for (const char* text : {"",
                           "0",
                           "0G",
                           "0%",
                           "0=0",
                           "101%",
                           "0.5",
                           "7,5G",
                           "-1G",
                           "20GG",
                           "8G,4G",
                           "8G,",
                           ",8G",
                           "0=8G,,1=8G",
                           "0=8G,00=4G",
                           "0=8G 1=8G",
                           "0=",
                           "=8G",
                           "-1=8G",
                           "0=1=8G",
                           "0=none",
                           "none,8G",
                           "99999999999=8G",
                           "GPU-0a1b2c3d=8G",
                           "GPU-0=8G",
                           "GPU-0a1b2c3d-4e5f-6071-8293-a4b5c6d7e8fg=8G"}) {
    EXPECT_EQ(parse_limit(text), std::nullopt) << text;
  }
  EXPECT_EQ(parse_limit(std::string("GPU-") + kCard + "=1G,MIG-" + kCard + "=2G"), std::nullopt);
}

}  // namespace
}  // namespace hbmshim::config
