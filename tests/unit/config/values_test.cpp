#include "shim/config/values.h"

#include <gtest/gtest.h>

#include <utility>
#include <vector>

#include <string>

namespace hbmshim::config {
namespace {

TEST(ParseSize, ReadsEverySpellingAsPowersOf1024) {
  for (const char* text : {"8G", "8g", "8GB", "8gb", "8Gi", "8GiB", "8 GiB", "8\u00a0GiB", "8192M",
                           "8388608k", "8589934592", "8589934592 B", "008G", "8.0G", "8.G", "0.0078125T"}) {
    EXPECT_EQ(parse_size(text), 8'589'934'592U) << text;
  }
}

TEST(ParseSize, ReadsFractionsExactlyAndRoundsDown) {
  EXPECT_EQ(parse_size("7.5G"), 8'053'063'680U);
  EXPECT_EQ(parse_size(".5K"), 512U);
  EXPECT_EQ(parse_size("0.1K"), 102U);
  EXPECT_EQ(parse_size("0." + std::string(100, '9') + "K"), 1023U);
}

TEST(ParseSize, CoversSixtyFourBitsAndNoMore) {
  EXPECT_EQ(parse_size("0"), 0U);
  EXPECT_EQ(parse_size("18446744073709551615"), UINT64_MAX);
  EXPECT_EQ(parse_size("16777215T"), 0xffff'ff00'0000'0000U);
  for (const char* text : {"18446744073709551616", "16777216T", "17179869184G", "99999999999999999999999G"}) {
    EXPECT_EQ(parse_size(text), std::nullopt) << text;
  }
}

TEST(ParseSize, RefusesWhatIsNotOneSize) {
  for (const char* text :
       {"",      "G",     ".",   ".G",   "-1", "-1G", "+1G", "nan",   "inf",  "1e9",    "0x10", "7,5G",
        "1,000", "1.000", "0.5", "1.5B", "8X", "8GG", "8iB", "8G 4G", "8 1G", "1.2.3G", "50%"}) {
    EXPECT_EQ(parse_size(text), std::nullopt) << text;
  }
}

TEST(ParsePercent, ReadsFromZeroToAHundred) {
  EXPECT_EQ(parse_percent("0%"), 0.0);
  EXPECT_EQ(parse_percent("12.5%"), 12.5);
  EXPECT_EQ(parse_percent("50 %"), 50.0);
  EXPECT_EQ(parse_percent("100.00%"), 100.0);
}

TEST(ParsePercent, RefusesTheRest) {
  for (const char* text : {"", "%", "50", "101%", "100.001%", "-1%", "nan%", "inf%", "1e1%", "12,5%", "50%%",
                           "18446744073709551617%"}) {
    EXPECT_EQ(parse_percent(text), std::nullopt) << text;
  }
}

TEST(ParseSwitch, ReadsTheUsualWordsOnly) {
  for (const char* text : {"1", "on", "True", "YES"}) EXPECT_EQ(parse_switch(text), true) << text;
  for (const char* text : {"0", "OFF", "false", "No"}) EXPECT_EQ(parse_switch(text), false) << text;
  for (const char* text : {"", "2", "-1", "10", "onn"}) EXPECT_EQ(parse_switch(text), std::nullopt) << text;
}

TEST(Duration, IsReadInEveryUnit) {
  const std::vector<std::pair<const char*, std::int64_t>> times = {
      {"0", 0},        {"30", 30'000},    {"30s", 30'000},     {"500 MS", 500}, {"0.25", 250},
      {"2m", 120'000}, {"2min", 120'000}, {"1.5h", 5'400'000}, {"0.1ms", 1},    {"10000h", 36'000'000'000},
  };
  for (const auto& [text, count] : times)
    EXPECT_EQ(parse_duration(text), std::chrono::milliseconds(count)) << text;
}

TEST(Duration, AnythingElseIsRefused) {
  for (const char* text : {"", "s", "-1", "1d", "1m30s", "1,5s", "10001h", "18446744073709551615h"}) {
    EXPECT_EQ(parse_duration(text), std::nullopt) << text;
  }
}

}  // namespace
}  // namespace hbmshim::config
