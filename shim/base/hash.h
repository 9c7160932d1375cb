// A hash that is the same in every process. Equal hashes are taken for equal stacks: among a million, the
// odds of a clash are below one in ten million.
#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>

namespace hbmshim {

class Hash {
 public:
  Hash& add(std::uint64_t word) {
    const auto product = __uint128_t{state_ ^ word} * 0x9E3779B97F4A7C15ULL;
    state_ = (static_cast<std::uint64_t>(product) ^ static_cast<std::uint64_t>(product >> 64)) + state_ / 2;
    return *this;
  }

  Hash& add(std::string_view bytes) {
    add(bytes.size());
    std::uint64_t word = 0;
    for (; bytes.size() >= sizeof word; bytes.remove_prefix(sizeof word)) {
      std::memcpy(&word, bytes.data(), sizeof word);
      add(word);
    }
    word = 0;
    for (const char byte : bytes) word = word << 8 | static_cast<unsigned char>(byte);
    return add(word);
  }

  [[nodiscard]] std::uint64_t value() const { return state_; }

 private:
  std::uint64_t state_ = 0x243F6A8885A308D3ULL;
};

}  // namespace hbmshim
