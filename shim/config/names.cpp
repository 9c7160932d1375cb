#include "shim/config/names.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "shim/config/text.h"
#include "shim/config/values.h"

namespace hbmshim::config {
namespace {

std::string in_snake_case(std::string_view name) {
  std::string spelled(name);
  for (char& letter : spelled) letter = letter == '-' || letter == ' ' ? '_' : to_lower(letter);
  return spelled;
}

std::string as_key(std::string_view name) {
  consume(name, "--");
  const std::string spelled = in_snake_case(name);
  std::string_view key = spelled;
  consume(key, kVariablePrefix);
  return std::string(key);
}

std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t i = 1; i < row.size(); ++i) {
      const std::size_t replaced = diagonal + (letter == to[i - 1] ? 0 : 1);
      diagonal = row[i];
      row[i] = std::min({replaced, row[i] + 1, row[i - 1] + 1});
    }
  }
  return row.back();
}

// Smaller is nearer. A word too many or too few (pool_size, native) is as likely a slip as two wrong letters.
std::pair<std::size_t, std::size_t> remoteness(std::string_view typed, std::string_view key) {
  constexpr std::size_t kCostOfWord = 2;
  const std::size_t edits = edit_distance(typed, key);
  const bool one_holds_other =
      typed.find(key) != std::string_view::npos || key.find(typed) != std::string_view::npos;
  return {one_holds_other ? std::min(edits, kCostOfWord) : edits, edits};
}

// quota, gpu_memory or max_mem, but not trace_max or pool_memory.
bool is_other_name_of_limit(const std::vector<std::string_view>& words) {
  constexpr std::array<std::string_view, 13> kNames = {"quota",   "budget", "cap",    "ceiling", "max",
                                                       "maximum", "mem",    "memory", "maxmem",  "maxmemory",
                                                       "gpumem",  "vram",   "hbm"};
  constexpr std::array<std::string_view, 9> kFillers = {"gpu", "device", "cuda",     "size",   "bytes",
                                                        "mb",  "gb",     "fraction", "percent"};
  const auto is_name = [&](std::string_view word) { return std::ranges::count(kNames, word) > 0; };
  return std::ranges::any_of(words, is_name) && std::ranges::all_of(words, [&](std::string_view word) {
           return is_name(word) || std::ranges::count(kFillers, word) > 0 || parse_ordinal(word);
         });
}

}  // namespace

const SettingSpec* find_setting(std::string_view name) {
  const std::string key = as_key(name);
  for (const SettingSpec& setting : all_settings()) {
    if (setting.key() == key) return &setting;
  }
  return nullptr;
}

const SettingSpec& nearest_setting(std::string_view name) {
  const std::string typed = as_key(name);
  const auto settings = all_settings();
  return *std::min_element(settings.begin(), settings.end(), [&](const auto& left, const auto& right) {
    return remoteness(typed, left.key()) < remoteness(typed, right.key());
  });
}

bool resembles_limit(std::string_view name) {
  constexpr std::string_view kLimit = "limit";
  const std::string key = as_key(name.substr(0, name.find('[')));
  if (key.find(kLimit) != std::string::npos) return true;
  if (edit_distance(key, kLimit) <= 2) return nearest_setting(key).key() == kLimit;
  const std::vector<std::string_view> words = split_at('_', key);
  return std::ranges::any_of(words, [&](auto word) { return edit_distance(word, kLimit) <= 1; }) ||
         is_other_name_of_limit(words);
}

bool resembles_limit_variable(std::string_view name) {
  return edit_distance(in_snake_case(name), in_snake_case(kLimitVariable)) <= 2;
}

}  // namespace hbmshim::config
